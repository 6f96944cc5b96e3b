"""A C++ file that cannot be recorded gets one line, which names the cause and the place."""

import pytest

from sim.support.errors import InputError, PastLimit
from tests.cpp.building import ROWS, line_of, record, with_row

pytestmark = pytest.mark.usefixtures("compiler")


def refusal(recording, kind=InputError):
    with pytest.raises(kind) as caught:
        recording(None)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("int a = ;", "error: expected"),
        ("TLOAD(row);", "error: no matching function"),
        ("vadd(row.data(), row.data(), row.data(), 1, 1, 1, 1, 8, 8, 8);", "cannot follow the raw intrinsic vadd"),
        ("copy_gm_to_ubuf(row.data(), x, 0, 1, 8, 0, 0);", "cannot follow the raw intrinsic copy_gm_to_ubuf"),
        ("AscendC::LocalTensor<float> local;", "cannot follow Ascend C"),
        ("__VEC_SCOPE__ { RegTensor<float> a; }", "cannot follow register code"),
        ("TSORT32(row, row, row);", "cannot follow the instruction TSORT32"),
        ("void elsewhere(); elsewhere();", "cannot follow elsewhere(), which is declared but has no body"),
        ("*(volatile int *)8 = 1;", "the kernel crashes"),
        ("TLOAD(row, from); int a = 7 / get_block_idx();", "divides by zero, in block 0"),
        ("Far nowhere(nullptr); TLOAD(row, nowhere);", "none of the call's buffers"),
        ("for (volatile int a = 0; a == 0;) {}", "Does its loop end?"),
        ("for (;;) pipe_barrier(PIPE_V);", "Does its loop end?"),
        ("for (int a = 0;; ++a) TEXPANDS(row, float(a));", "distinct instructions"),
    ],
)
def test_a_fault_is_told_with_its_line(tmp_path, line, words):
    message = refusal(record(tmp_path, with_row(f"TLOAD(row, from);\n{line} // here"), cores="vector"))
    assert message.startswith(line_of(tmp_path, "// here") + ": ")
    assert words in message


def test_endless_recursion_and_greed_for_memory_are_stopped(tmp_path, monkeypatch):
    assert "recurses without end" in refusal(record(tmp_path, with_row("down();", "void down() { down(); }")))
    monkeypatch.setattr("sim.frontends.cpp.running.MAX_BYTES", 2**26)
    greedy = with_row("for (int n = 0; n < 400000; ++n) *new char[4000] = 1;")
    assert "of memory" in refusal(record(tmp_path, greedy, cores="vector"))


def test_a_failed_assertion_has_its_words_and_the_users_line(tmp_path):
    text = with_row(
        "Tile<TileType::Vec, float, 3, 3> odd; // library\nsized<3>();",
        'template <int N> void sized() {\nstatic_assert(N % 2 == 0, "N must be even");\n}',
    )
    recording = record(tmp_path, text)
    failures = dict(recording.failures)
    assert failures["static-assert"] == f"{line_of(tmp_path, 'be even')}: static assertion failed: N must be even"
    assert failures["library-assert"].startswith(line_of(tmp_path, "// library"))
    assert refusal(recording) in failures.values()


def test_an_assertion_may_fail_as_the_kernel_runs(tmp_path):
    text = with_row("TLOAD(row, from);\nassert(get_block_idx() < 5);", "#include <assert.h>")
    assert record(tmp_path, text, blocks=5).failures == []
    ((_, message),) = record(tmp_path, text, blocks=9).failures
    assert message == f"{line_of(tmp_path, 'assert(')}: assertion failed: get_block_idx() < 5"


LAUNCHERS = """
__global__ void warm() {}
void nothing() {}
void twice(float *x) { kernel<<<1, nullptr, nullptr>>>(x, x); kernel<<<2, nullptr, nullptr>>>(x, x); }
void unlaunched(float *x) { pipe_barrier(PIPE_V); }
"""


@pytest.mark.parametrize(
    ("call", "more", "words"),
    [
        ("kernel", {}, "a call looks like"),
        ("colonel(x, out)", {}, "has no function colonel"),
        ("kernel(x)", {}, "the call: error:"),
        ("warm()", {}, "issues no instruction"),
        ("nothing()", {}, "launches no kernel"),
        ("twice(x)", {}, "cannot follow 2 launches"),
        ("twice(x)", {"blocks": 2}, "its own launch gives the number"),
        ("unlaunched(x)", {}, "outside any launch"),
    ],
)
def test_a_call_must_make_one_launch(tmp_path, call, more, words):
    assert words in refusal(record(tmp_path, with_row("TLOAD(row, from);") + LAUNCHERS, call, **more))


def test_a_missing_header_or_compiler_says_what_to_do(tmp_path, monkeypatch):
    message = refusal(record(tmp_path, f'#include "absent.h"\n{with_row("")}'))
    assert message.startswith("kernel.cpp:1: ")
    assert "absent.h" in message
    assert "-I" in message
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    assert "apt install g++" in refusal(record(tmp_path, ROWS + "// __global__"))


def test_a_launch_past_the_limit_gives_excerpts_only(tmp_path):
    body = "for (int n = 0; n < 1000; ++n) { Far own(x + 64 * get_block_idx()); TLOAD(row, own); }"
    recording = record(tmp_path, with_row(body), blocks=60000)
    assert "60,000,000 instructions" in refusal(recording, PastLimit)
    assert recording.lengths([7, 59999]) == [1000, 1000]
    program = recording({12345: None})
    assert program.instruction_count == 1000
    assert {load.sources[0].address for load in program.stream(12345, 1)} == {12345 * 256}
