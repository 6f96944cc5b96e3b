"""Builds are cached, no edit is missed, and both compilers give one recording."""

import os
import shutil
from pathlib import Path

import pytest

from sim.frontends.cpp.source import Source
from sim.support.errors import InputError
from tests.cpp.building import ROWS, record, with_row

pytestmark = pytest.mark.usefixtures("compiler")
FILLS = with_row("TEXPANDS(row, float(N));", '#include "outer.h"')


def number(recording):
    (fill,) = recording(None).stream(0, 1)
    return fill.scalar


def test_an_edit_to_any_header_is_seen_and_an_old_version_is_not_compiled_again(tmp_path, monkeypatch):
    folder, log, wrapper = tmp_path / "naïve folder", tmp_path / "log", tmp_path / "compiler"
    for each in (folder, first := tmp_path / "first", second := tmp_path / "second"):
        each.mkdir()
    real = os.environ.get("CXX") or shutil.which("g++") or "clang++"
    wrapper.write_text(f'#!/bin/sh\necho "$@" >> {log}\nexec {real} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("CXX", str(wrapper))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (folder / "outer.h").write_text("#include <inner.h>\n")

    def answer(where, value):
        (where / "inner.h").write_text(f"constexpr int N = {value};\n")
        os.utime(where / "inner.h", (0, 0))
        log.write_text("")
        return number(record(folder, FILLS, include_dirs=[first, second])), " -c " in log.read_text()

    assert [answer(second, 1), answer(second, 2), answer(second, 1)] == [(1, True), (2, True), (1, False)]
    assert answer(first, 3) == (3, True)  # a new file that hides the old
    source = Source(str(folder / "kernel.cpp"), (), (str(first), str(second)))
    assert set(map(Path, source.files())) == {folder / "kernel.cpp", folder / "outer.h", first / "inner.h"}


def test_a_failed_build_has_read_the_header_at_fault(tmp_path):
    (tmp_path / "outer.h").write_text("\n#error not yet\n")
    with pytest.raises(InputError, match=r"outer\.h:2: error: .*not yet"):
        record(tmp_path, FILLS)(None)
    assert str(tmp_path / "outer.h") in Source(str(tmp_path / "kernel.cpp")).files()


def test_a_define_may_have_the_name_of_a_templates_parameter(tmp_path):
    (tmp_path / "outer.h").write_text("")
    assert number(record(tmp_path, FILLS, defines=["N=(T + Rows)", "T=4", "Rows"])) == 5


def test_a_file_may_have_a_mark_and_crlf_and_comments_in_any_encoding(tmp_path):
    (tmp_path / "outer.h").write_bytes("// 每个核的行数\r\nconstexpr int N = 6;\r\n".encode("gbk"))
    recording = record(tmp_path, "\ufeff" + FILLS.replace("\n", "\r\n"))
    assert number(recording) == 6
    ((_, (frame,)),) = recording(None).lines()
    assert "TEXPANDS" in recording(None).sources[frame.path].splitlines()[frame.line - 1]


def test_a_call_takes_the_files_names_and_makes_buffers_of_the_rest(tmp_path):
    text = f"""{ROWS}
#include <math.h>
#include <runtime/rt_ffts.h>
#include <pto/npu/a2a3/TLoad.hpp>
#define ONE 1
constexpr int kTwo = 2;
namespace {{ constexpr int kEight = 8; }}
enum {{ FOUR = 4 }};
namespace mine {{
template <int N> __global__ [aicore] void kernel(GM_ADDR a, __gm__ float *b, int count) {{
    Row row; Far from((float *)a), to(b);
    float gamma = 1;
    TASSIGN(row, 0); TLOAD(row, from); TMULS(row, row, float(N + count)); TSTORE(to, row);
}}
}}
__global__ void warm() {{ pipe_barrier(PIPE_ALL); }}
#define LAUNCH(blocks, ...) mine::kernel<(16 > 1) * 16><<<blocks, nullptr, stream>>>(__VA_ARGS__)
extern "C" void call(void *stream, uint8_t *a, float *b, int one, int two, int four, int eight) {{
    const char *words = "a<<<b>>>(c)";
    warm<<<24>>>();
    if (one) return LAUNCH(two, a, b, one + two + four + eight); else warm<<<1>>>();
}}
int main() {{ return 1; }}
"""
    program = record(tmp_path, text, "call(stream, gamma, (float *)y1 + 64, ONE, kTwo, FOUR, kEight)")(None)
    assert (program.blocks, [each.scalar for each in program.stream(1, 1)]) == (2, [None, 31, None])
    assert {name: (each.given, each.nbytes) for name, each in program.tensors.items()} == {
        "gamma": (True, 256),
        "y1": (False, 512),
    }


def test_a_kernel_may_exist_for_one_kind_of_core_alone(tmp_path):
    text = f"#ifdef __DAV_VEC__\n{with_row('TEXPANDS(row, 1.0f);')}#endif\n"
    assert record(tmp_path, text)(None).cores == "vector"
    strict = text.replace("#endif", "#else\n#error not here\n#endif")
    with pytest.raises(InputError, match=r"not here \(in the build for the cube"):
        record(tmp_path, strict)(None)
    assert number(record(tmp_path, strict, cores="vector")) == 1


def test_both_compilers_give_the_same_program(tmp_path, monkeypatch):
    if not all(map(shutil.which, ["g++", "clang++"])) and os.environ.get("REQUIRE_COMPILER") != "1":
        pytest.skip("it takes both compilers")
    example = Path(__file__).parents[2] / "sim/kernels/attention/example.cpp"
    call = "LaunchTFA<256, 128, 1024, 128>(f, q, k, v, p, a, b, c, o, d, qk, pv, nullptr, stream)"
    programs = []
    for name in ("g++", "clang++"):
        monkeypatch.setenv("CXX", name)
        programs.append(record(tmp_path, example.read_text(), call)(None))
    one, other = programs
    assert one.instruction_count > 1000
    assert (one.templates, one.regions, one.tensors) == (other.templates, other.regions, other.tensors)
    assert one.arguments.tolist() == other.arguments.tolist()
