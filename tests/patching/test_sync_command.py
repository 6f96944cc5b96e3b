"""`sync` and its patch, as a user meets them."""

import shutil
import subprocess
from pathlib import Path

import pytest

import sim
from sim.answers.patches import Patcher, files_to_patch
from sim.answers.shapes import Problem
from sim.program.sites import Frame
from sim.waits.changes import REMOVE, Change, Edit

KERNEL = """from sim.lang import Constants, Kernel, constant, fp32


class Copy(Constants):
    tiles: int = constant(1, "TILES", "", "Problem")
    again: bool = constant(False, "AGAIN", "", "Variant")


class Copier(Kernel[Copy]):
    def declare(self):
        self.blocks = range(1)
        self.x = self.input("x", 32 * self.cfg.tiles, 256, fp32); self.o = self.output("o", self.x.rows, 256, fp32)
        self.tile = self.buffers(1, "UB", "tile", 16, 256, fp32)[0]

    def vector(self, c):
        for t in range(self.cfg.tiles):
            top = 32 * t + 16 * c.half
            c.load(self.tile, self.x[top : top + 16])
            c.sync("MTE2", "V")
            c.barrier()  # spare
            c.exp(self.tile, self.tile)
            c.sync("V", "MTE3")
            c.store(self.o[top : top + 16], self.tile)
            c.sync("MTE3", "MTE2")  # for the next tile
        c.sync("MTE3", "V")  # for a variant
        if self.cfg.again:
            c.exp(self.tile, self.tile)
"""
CPP = """#include <pto/pto-inst.hpp>
using namespace pto;
#define LOAD(tile, from) TLOAD(tile, from); pipe_barrier(PIPE_ALL)
__global__ AICORE void twice(__gm__ float *x, __gm__ float *out) {
    using Global = GlobalTensor<float, Shape<1, 1, 1, 16, 256>, Stride<1, 1, 1, 256, 1>>;
    Tile<TileType::Vec, float, 16, 256> a, b;
    TASSIGN(a, 0); TASSIGN(b, 16384);
    Global from(x), first(out), second(out + 4096);
    LOAD(a, from);
    TLOAD(b, from);
    if (x) pipe_barrier(PIPE_ALL);
    TEXP(a, a);
    TSTORE(first, a);
    TSTORE(second, b);
}
"""
needs_patch = pytest.mark.skipif(not shutil.which("patch"), reason="there is no patch")


def line_of(words):
    return next(number for number, line in enumerate(KERNEL.splitlines(), 1) if words in line)


def apply(diff):
    subprocess.run(["patch", "-p1", "--fuzz=0"], input=diff.encode(), check=True, capture_output=True)


@pytest.fixture
def mine(command):
    (file := Path("mine.py")).write_text(KERNEL)
    return file


def test_each_line_has_its_status_and_a_longer_problem_counts(command, mine):
    (record,) = command("sync --kernel mine.py --json").records
    lines = {each.pop("site"): each for each in record["sync"]}
    spare, for_longer = (lines[f"mine.py:{line_of(words)}"] for words in ("spare", "next tile"))
    assert spare.keys() == {"status", "reason", "time_us"}
    assert (spare["status"], lines[f"mine.py:{line_of('c.store') - 1}"]["status"]) == ("removable", "needed")
    assert spare["time_us"] <= record["time_us"]
    assert for_longer["status"] == "needed"
    assert "TILES" in for_longer["reason"]
    assert f"mine.py:{line_of('spare')}" in command("sync --kernel mine.py").out


@needs_patch
def test_the_patch_is_alone_on_standard_output_and_holds_for_every_case(command, mine):
    Path("cases.csv").write_text("tiles,again\n1,0\n1,1\n")
    status, out, err = command("sync --kernel mine.py --cases cases.csv --patch")
    assert (status, mine.read_text()) == (0, KERNEL)
    assert out.startswith("--- a/mine.py\n+++ b/mine.py\n@@ ")
    assert all("AGAIN = on" in each and "TILES = 3" in each for each in (out, err))
    apply(out)
    for constants in ("tiles=5", "again=1"):
        assert command(f"check --kernel mine.py --set {constants}").status == 0


@needs_patch
def test_an_event_that_only_a_later_case_misses_is_added(command, mine):
    mine.write_text(KERNEL.replace('c.sync("MTE3", "MTE2")', "pass"))
    Path("cases.csv").write_text("tiles\n1\n4\n")
    status, out, _ = command("sync --kernel mine.py --cases cases.csv --patch")
    apply(out)
    assert (status, command("check --kernel mine.py --cases cases.csv").status) == (1, 0)


def test_a_change_that_fails_its_fresh_proof_is_left_out(mine):
    config = sim.load_kernel(mine)()
    result = sim.simulate(config)
    changes = [Change((Edit(REMOVE, Frame("mine.py", line_of(words))),), "") for words in ("spare", "next tile")]
    longer = Problem("two tiles", config.replace({"tiles": 2}), result.chip)
    patch = Patcher(result, [longer], files_to_patch(config, "python")).patch(changes, [], [])
    assert [line.split("# ")[-1] for line in patch.diff.splitlines() if line.startswith("- ")] == ["spare"]
    assert "for two tiles the patched copy has this" in patch.by_hand[0]


@needs_patch
def test_a_listing_with_a_mark_and_crlf_gets_its_missing_event(command, mine):
    lines = command("program --kernel mine.py --full").out.splitlines()
    Path("block.txt").write_bytes("\r\n".join(line for line in lines if " V MTE3 " not in line).encode("utf-8-sig"))
    status, out, _ = command("sync --listing block.txt --patch")
    apply(out)
    assert (status, command("check --listing block.txt").status) == (1, 0)


@needs_patch
def test_cpp_is_mended_and_what_lies_in_a_macro_is_described(command, compiler):
    (file := Path("twice.cpp")).write_text(CPP)
    flags = ("--kernel", file, "--call", "twice(x, out)", "--launch", "vector")
    (record,) = command("sync --patch --json", *flags).records
    apply(record["patch"]["diff"])
    assert (record["verdict"], command("check", *flags).status) == ("wrong", 0)
    assert "    LOAD(a, from);\n" in file.read_text()
    assert any("twice.cpp:9" in each and "macro" in each for each in record["patch"]["by_hand"])


def test_a_barrier_helper_in_a_header_loses_its_call_and_not_its_body(command, compiler):
    Path("drain.h").write_text("inline void Drain() { pipe_barrier(PIPE_ALL); }\n")
    text = CPP.replace("using namespace pto;", 'using namespace pto;\n#include "drain.h"')
    text = text.replace("    TSTORE(first, a);", "    Drain();\n    TEXP(b, b);\n    Drain();\n    TSTORE(first, a);")
    Path("twice.cpp").write_text(text)
    diff = command("sync --patch --kernel twice.cpp --launch vector --call", "twice(x, out)").out
    assert "\n-    Drain();\n" in diff
    assert "a/drain.h" not in diff


def test_a_kernel_that_hangs_gets_no_patch(command):
    status, out, err = command("sync --patch --s1 6144 --qk-preload 13")
    assert (status, out) == (1, "")
    assert "deadlock" in err


def test_cases_are_of_the_same_kernel():
    with pytest.raises(sim.InputError, match="configuration of attention"):
        sim.sync(sim.Attention(), cases=[sim.Layer()])
