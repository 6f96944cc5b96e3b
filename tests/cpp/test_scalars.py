"""What the scalar unit reads and writes is recorded, and no recording rests on data that it does not have."""

import numpy as np
import pytest

from sim.program.program import GlobalTensor
from sim.support.errors import InputError
from tests.cpp.building import line_of, record, with_row

pytestmark = pytest.mark.usefixtures("compiler")
LENGTHS = {"out": np.array([2, 5, 3, 0, 0, 0, 0, 0], np.int32)}


def test_accesses_are_recorded_however_they_are_spelt(tmp_path):
    body = """
        row.SetValue(3, 1.5f);
        ((__ubuf__ uint16_t *)1024)[1] = 7;
        reinterpret_cast<__ubuf__ int *>(2048)[0] = ((Halves)1024)[1] + 1;
        out[2] = row.GetValue(3);
        __builtin_memset(out + 8, 0, 4);
    """
    program = record(tmp_path, with_row(body, "using Halves = __ubuf__ uint16_t *;"))(None)
    bits = int(np.float32(1.5).view(np.uint32))
    assert [(each.op, each.dst.space, each.dst.address, each.scalar) for each in program.stream(0, 1)] == [
        ("scalar_write", "UB", 12, bits),
        ("scalar_write", "UB", 1026, 7),
        ("scalar_read", "UB", 1026, None),
        ("scalar_write", "UB", 2048, 8),
        ("scalar_read", "UB", 12, None),
        ("scalar_write", "out", 8, bits),
        ("scalar_write", "out", 32, 0),
    ]


@pytest.mark.parametrize(
    "count",
    ["((__gm__ int *)out)[get_block_idx()]", "(TLOAD(near, table), near.GetValue(get_block_idx()))"],
)
def test_a_table_steers_the_kernel_also_by_way_of_ub(tmp_path, count):
    body = f"""
        Tile<TileType::Vec, int, 1, 8> near;
        TASSIGN(near, 4096);
        GlobalTensor<int, Shape<1, 1, 1, 1, 8>, Stride<1, 1, 1, 8, 1>> table((__gm__ int *)out);
        for (int n = {count}; n; --n) TEXP(row, row);
    """
    program = record(tmp_path, with_row(body), blocks=3, tables=LENGTHS)(None)
    assert [sum(each.op == "exp" for each in program.stream(block, 1)) for block in range(3)] == [2, 5, 3]


@pytest.mark.parametrize(
    ("line", "more", "words"),
    [
        ("for (int n = *(int *)out; n > 0; --n) TEXP(row, row);", {}, "scalar read of out, which nobody supplied"),
        ("int n = 8 / *(int *)out;", {}, "scalar read of out, which nobody supplied"),
        ("int n = ((int *)out)[8];", {"tables": LENGTHS}, "outside the table out"),
        ("TSTORE(to, row);", {"tables": LENGTHS}, "a write to out, which is a table"),
        (
            "TMULS(row, row, *out);",
            {"tensors": {"out": GlobalTensor("input", 1, 64, "float32", 64)}},
            "which nobody supplied",
        ),
        ("if (row.GetValue(0) > 100) TEXP(row, row);", {}, "a branch on computed data"),
        ("if (row.GetValue(0) < -1e6f) TEXP(row, row);", {}, "a branch on computed data"),
        ("if (((int *)row.data())[0] == 4242) TEXP(row, row);", {}, "a branch on computed data"),
        ("if (row.GetValue(0) != row.GetValue(1)) TEXP(row, row);", {}, "a branch on computed data"),
        ("Far at(x + ((int *)row.data())[0]); TLOAD(row, at);", {}, "a branch on computed data"),
        ("int n = 8 / ((int *)row.data())[0];", {}, "a branch on computed data"),
    ],
)
def test_what_depends_on_unknown_data_is_refused(tmp_path, line, more, words):
    text = with_row(f"row.SetValue(0, 1);\nTLOAD(row, from);\n{line} // here")
    with pytest.raises(InputError, match=words) as caught:
        record(tmp_path, text, cores="vector", **more)(None)
    assert str(caught.value).startswith(line_of(tmp_path, "// here"))


def test_a_failure_that_no_data_would_prevent_is_told_as_itself(tmp_path):
    recording = record(tmp_path, with_row("float a = row.GetValue(0); assert(x == out);", "#include <assert.h>"))
    assert [rule for rule, _ in recording.failures] == ["assertion"]


def test_computed_data_may_be_a_number_of_an_instruction(tmp_path):
    program = record(tmp_path, with_row("TLOAD(row, from); TMULS(row, row, row.GetValue(0) / row.GetValue(1));"))(None)
    assert [each.op for each in program.stream(0, 1)] == ["load", "scalar_read", "scalar_read", "muls"]
