"""A C++ kernel whose blocks sum atomically, meet, and then all use the sum."""

import pytest

import sim

SOURCE = """#include <pto/pto-inst.hpp>
using namespace pto;
using Row = GlobalTensor<float, Shape<1, 1, 1, 1, 64>, Stride<1, 1, 1, 64, 1>>;
using RowTile = Tile<TileType::Vec, float, 1, 64>;

__global__ AICORE void centre(__gm__ float *x, __gm__ float *total, __gm__ float *out)
{
    RowTile own, sum;
    TASSIGN(own, 0);
    TASSIGN(sum, 256);
    Row from(x + 64 * get_block_idx()), shared(total), to(out + 64 * get_block_idx());
    TLOAD(own, from);
    pipe_barrier(PIPE_ALL);
    TSTORE<RowTile, Row, AtomicType::AtomicAdd>(shared, own);
    SYNCALL();
    TLOAD(sum, shared);
    pipe_barrier(PIPE_ALL);
    TSUB(own, own, sum);
    pipe_barrier(PIPE_ALL);
    TSTORE(to, own);
}
"""
LAUNCH = """from sim import CppKernel
from sim.lang import Constants, constant, fp32


class Centre(Constants):
    rows: int = constant(6, "ROWS", "One for each block.", "Problem")


class Launch(CppKernel[Centre]):
    source = "centre.cpp"

    def declare(self):
        self.input("x", self.cfg.rows, 64, fp32)
        self.output("out", self.cfg.rows, 64, fp32)
        self.launch("centre(x, total, out)", blocks=self.cfg.rows)

    def reference(self, rows, inputs):
        return inputs["x"][rows] - inputs["x"].sum(axis=0)
"""


@pytest.fixture
def centre(tmp_path, compiler):
    def load(old="", new="", **constants):
        assert old in SOURCE
        (tmp_path / "centre.cpp").write_text(SOURCE.replace(old, new))
        (tmp_path / "launch.py").write_text(LAUNCH)
        return sim.load_kernel(tmp_path / "launch.py")(**constants)

    return load


def test_it_is_proved_replayed_and_timed_on_the_vector_cores(centre):
    config = centre(rows=48)
    verified, result = sim.verify(config), sim.simulate(config)
    assert (verified.verdict, verified.findings, verified.passed) == ("ok", [], True)
    assert len(set(result.trace.launch.blocks.group.tolist())) == 48
    assert result.trace.launch.blocks.end.min() > result.trace.launch.blocks.start.max()
    assert any("all-core barrier" in note for note in result.notes)


@pytest.mark.parametrize(
    ("old", "new", "rule", "lines"),
    [
        ("SYNCALL();", "pipe_barrier(PIPE_ALL);", "race-between-blocks", {14, 16}),
        ("AtomicType::AtomicAdd", "AtomicType::AtomicNone", "race-between-blocks", {14}),
        ("SYNCALL();", "if (get_block_idx() < 5) SYNCALL();", "deadlock", {15}),
        ("TSUB(own, own, sum);", "TSUB(own, own, sum); own.SetValue(0, 1.0f);", "race", {18}),
        ("TSUB(own, own, sum);", "TADD(own, own, sum);", "replay-failed", {20}),
    ],
)
def test_each_slip_is_found_at_its_lines(centre, old, new, rule, lines):
    errors = [each for each in sim.check(centre(old, new)).findings if each.severity == "error"]
    assert (rule, {f"centre.cpp:{line}" for line in lines}) in [
        (each.rule, {line.site for line in each.instructions}) for each in errors
    ]


def test_more_blocks_than_cores_cannot_meet(centre):
    result = sim.simulate(centre(rows=49))
    assert result.verdict == "deadlock"
    assert "only 48 run at once" in result.findings[0].message


def test_neighbours_race_also_in_a_launch_that_is_too_long_to_record(tmp_path, compiler):
    body = """RowTile tile;
        TASSIGN(tile, 0);
        Row to(out + 56 * get_block_idx());
        for (int turn = 0; turn < 9000; ++turn) pipe_barrier(PIPE_V);
        TSTORE(to, tile);"""
    head = SOURCE.partition("__global__")[0]
    (tmp_path / "long.cpp").write_text(f"{head}__global__ AICORE void long_one(__gm__ float *out) {{ {body} }}")
    result = sim.check(sim.load_kernel(tmp_path / "long.cpp", call="long_one(out)", blocks=4000)())
    assert "too long to list" in result.to_dict()["not_checked"][0]
    assert [(each.rule, each.other_block) for each in result.findings if each.severity == "error"] == [
        ("race-between-blocks", 1)
    ]
