"""The stand-in for the tile library: what each instruction computes, what it hides and what it refuses."""

import functools
from pathlib import Path

import numpy as np
import pytest

import sim
from sim.checker.orders import order_of
from sim.checker.schedules import Schedule
from sim.interpreter.interpreter import interpret
from sim.interpreter.memory import Memory
from sim.interpreter.tensors import Tensor
from sim.support.errors import InputError
from tests.cpp.instruction_cases import BOTH, CUBE, INPUTS, VECTOR, with_tiles

pytestmark = pytest.mark.usefixtures("compiler")

A2, A5 = "910B2", "950PR_9599"
SLOT = 64 * 64 * 8
LAUNCH = """
from sim import CppKernel
from sim.lang import Constants

class Nothing(Constants):
    pass

class Bench(CppKernel[Nothing]):
    source = "cases.cpp"

    def declare(self):
        self.input("in", {inputs}, {slot}, "uint8")
        self.output("out", {cases}, {slot}, "uint8")
        self.launch("kernel(in, out)")
"""
ALONE = {("", code): values for code, values in VECTOR.items()} | {(code, ""): values for code, values in CUBE.items()}
CASES = {A2: ALONE, A5: ALONE | BOTH}


def write(folder, cube, vector):
    (path := folder / "cases.cpp").write_text(
        f'#include "{Path(__file__).with_name("bench.hpp")}"\n'
        "__global__ AICORE void kernel(GM_ADDR in, GM_ADDR out) {\nnext_case(in, out, 0);\n"
        f"#ifdef __DAV_CUBE__\n{cube}\n#else\n{vector}\n#endif\n}}\n"
    )
    return path


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """All the cases of a chip in one kernel: its findings, and each case's bytes."""

    @functools.cache
    def run(chip):
        folder, parts = tmp_path_factory.mktemp("bench"), ([], [])
        for number, codes in enumerate(CASES[chip]):
            for core, code in enumerate(codes):
                if code:
                    only = "if (!get_subblockid())" * (not codes[0])
                    parts[core].append(f"{only} {{ next_case(in, out, {number}); {with_tiles(code)} sync(); }}")
                if all(codes):  # neither kind of core may be busy with another case
                    parts[core].insert(
                        -1, ("tell_vectors(); wait_flag_dev(1);", "tell_cube(); wait_flag_dev(0);")[core]
                    )
        write(folder, *map("\n".join, parts))
        (path := folder / "bench.py").write_text(LAUNCH.format(inputs=len(INPUTS), cases=len(CASES[chip]), slot=SLOT))
        config = sim.load_kernel(path)()
        program = sim.record(config, chip)
        given = np.stack([np.resize(each.view(np.uint8), SLOT) for each in INPUTS])
        tensors = {
            "in": Tensor("in", program.tensors["in"], given.__getitem__),
            "out": Tensor("out", program.tensors["out"]),
        }
        interpret(Memory(program, 0, tensors), order_of(program, 0, Schedule("as written")))
        return config, dict(zip(CASES[chip], tensors["out"].rows(), strict=True))

    return run


@pytest.mark.parametrize(
    ("chip", "case"),
    [pytest.param(chip, case, id=f"{chip} {''.join(case)[-70:]}") for chip in CASES for case in CASES[chip]],
)
def test_an_instruction_computes_what_numpy_does(bench, chip, case):
    expected = np.ravel(CASES[chip][case])
    found = bench(chip)[1][case][: expected.nbytes].view(expected.dtype)
    if expected.dtype.kind in "iu":
        np.testing.assert_array_equal(found, expected)
    else:
        step = {2: 1e-3, 4: 1e-5}[expected.itemsize]
        typical = np.median(np.abs(expected[np.isfinite(expected)]).astype(float))
        np.testing.assert_allclose(found.astype(float), expected.astype(float), step, step * typical)


@pytest.mark.parametrize("chip", CASES)
def test_the_cases_break_no_limit_and_have_no_race(bench, chip):
    messages = [each.message for each in sim.check(bench(chip)[0], chip).findings]
    assert [each for each in messages if not each.startswith("No block writes")] == []  # no case fills its slot


def check(folder, cube="", vector="", chip=A2):
    return sim.check(sim.load_kernel(write(folder, cube, vector), call="kernel(in, out)")(), chip)


# The compiler reports them all at once.
UNBUILDABLE = {
    "Vec<float, 16, 64, 17, 64> s": "valid region is larger",
    "Vec<float, 16, 12> s": "multiple of 32 bytes",
    "Nz<half, 24, 16> s": "whole fractals",
    "Nz<half, 16, 16> l; TileRight<half, 16, 16> r; TileAcc<float, 16, 16> s; TMATMUL(s, l, r)": "reads a Left",
    "TileLeft<half, 16, 16> l; TileRight<float, 16, 16> r; TileAcc<float, 16, 16> s; "
    "TMATMUL(s, l, r)": "a pair of half",
    "Vec<float> s; Any<half> from; TLOAD(s, from)": "TLOAD does not convert",
    "Vec<float> s; Any<float, Layout::DN> from; TLOAD(s, from)": "keeps the tensor's layout",
    "Vec<float, 4096, 8> s; Any<float> from; TLOAD(s, from)": "4095 rows",
    "Vec<float> s; Any<half> to; TSTORE(to, s)": "converts only from L0C",
    "Vec<float> s; Vec<half> r; TADD(s, s, r)": "TADD takes tiles of one type",
    "Column<float> s; TEXP(s, s)": "TEXP takes row-major",
    "Vec<half, 16, 16> s; Tile<TileType::Mat, half, 16, 16> r; TRESHAPE(s, r)": "within one space",
    "Vec<half> s; Vec<float> r; TRESHAPE(s, r)": "size in bytes",
    "Vec<half, 16, 16> s; Nz<half, 16, 16, 16, 16, TileType::Vec> r; TRESHAPE(s, r)": "box or unbox",
    "Vec<int32_t> s; TCI<decltype(s), int32_t, 0>(s, 0)": "one row",
    "Vec<float> s; TFILLPAD(s, s)": "pad value",
    "Vec<float> s; TASSIGN<190 * 1024>(s)": "past its buffer's end",
    "Vec<float, 16, 16> s; TileAcc<float, 16, 16> r; TMOV(s, r)": "only A5",
}


def test_what_the_library_would_not_compile_is_rejected_with_its_line(tmp_path):
    result = check(tmp_path, vector="\n".join(f"{{ {code}; }}" for code in UNBUILDABLE))
    assert result.verdict == "rejected"
    for line, words in enumerate(UNBUILDABLE.values(), 7):
        assert any(f"cases.cpp:{line}:" in each.message and words in each.message for each in result.findings), words


@pytest.mark.parametrize(
    ("cube", "vector", "words"),
    [
        ("", "auto to = place_for<float>(row); TSTORE(to, x)", "the tensor's shape disagree"),
        ("", "TADD(d, x, row)", "valid regions of an elementwise"),
        ("", "auto s = placed<Vec<float, 16, 64, -1, 64>>(17); TEXPANDS(s, 0)", "more valid rows"),
        ("auto l = placed<TileLeft<half, 32, 64, -1, 64>>(0); TMATMUL(c, l, b)", "", "1 to 4095"),
    ],
)
def test_the_librarys_assertions_at_run_time_reject(tmp_path, cube, vector, words):
    result = check(tmp_path, cube and with_tiles(cube), vector and with_tiles(vector))
    assert result.verdict == "rejected"
    assert words in result.findings[0].message


@pytest.mark.parametrize(
    ("code", "words"),
    [("Vec<float> s; TEXPANDS(s, 0)", "TASSIGN has given no address"), ("TSORT32(d, x, j)", "TSORT32")],
)
def test_what_cannot_be_followed_is_refused_by_name(tmp_path, code, words):
    with pytest.raises(InputError, match=rf"cases.cpp:7: cannot follow .*{words}"):
        check(tmp_path, vector=with_tiles(code))


@pytest.mark.parametrize(("cols", "chip", "rules"), [(64, A2, set()), (8, A2, {"race"}), (64, A5, {"race"})])
def test_a_wide_trowexpand_on_a2a3_makes_the_scalar_unit_wait_for_v(tmp_path, cols, chip, rules):
    code = f"auto o = placed<Vec<float, 16, {cols}>>(); slot += 4096 * get_subblockid(); auto to = place_for<float>(x)"
    unordered = "TEXP(x, x), TROWEXPAND(o, column), TSTORE(to, x)"
    result = check(tmp_path, vector=with_tiles(f"{code}; {unordered}"), chip=chip)
    assert {each.rule for each in result.findings} == rules


def test_padding_in_place_leaves_the_valid_part_to_others(tmp_path):
    code = (
        "auto s = loaded<Vec<float, 16, 64, 8, 32>>(X); Vec<float, 16, 64, 16, 64, PadValue::Zero> o; TRESHAPE(o, s);"
        "slot += 4096 * get_subblockid(); auto to = place_for<float>(s); TFILLPAD_INPLACE(o, s), TSTORE(to, s)"
    )
    assert check(tmp_path, vector=with_tiles(code)).verdict == "ok"


@pytest.mark.parametrize(("phase", "verdict"), [("Final", "ok"), ("Unspecified", "wrong")])
def test_final_phases_order_a_store_after_its_matmul(tmp_path, phase, verdict):
    code = f"auto to = place_for<float>(c); TMATMUL<AccPhase::{phase}>(c, a, b), TSTORE<STPhase::{phase}>(to, c)"
    assert check(tmp_path, cube=with_tiles(code)).verdict == verdict
