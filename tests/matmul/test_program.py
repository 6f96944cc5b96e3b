"""What the modes and the tiling's fields do to the instructions and to the time."""

import csv

import pytest

from sim import Matmul, check, load_chip, record, simulate
from sim.board.gemm import gemm_rows
from sim.offers.facts import Facts
from sim.offers.forms import Forms
from sim.program.spelling import listing

CHIP = load_chip("910B2")
TWO_TILES = Matmul(m=256, n=256, k=512, cores=1)


def lines(config, block=0):
    return list(listing(record(config, CHIP), block))


def loads(config, tensor):
    return [
        i.sources[0].stored_shape
        for i in record(config, CHIP).stream(0, 0)
        if i.op == "load" and i.sources[0].space == tensor
    ]


def test_one_mmad_in_full():
    stream = lines(Matmul(m=20, n=30, k=40))
    assert stream[8:23] == [
        "wait MTE1 MTE2 0",
        "load L1@0:20x40 x@0",
        "set MTE2 MTE1 0",
        "wait MTE1 MTE2 2",
        "load L1@131072:40x30 y@0",
        "set MTE2 MTE1 2",
        "wait MTE2 MTE1 0",
        "wait M MTE1 0",
        "extract L0A@0:20x40 L1@0",
        "set MTE1 MTE2 0",
        "wait MTE2 MTE1 2",
        "extract L0B@0:40x30 L1@131072",
        "set MTE1 MTE2 2",
        "set MTE1 M 0",
        "wait MTE1 M 0",
    ]


@pytest.mark.parametrize(
    ("changes", "of_x", "of_y"),
    [
        ({"mode": "norm"}, [(128, 64)] * 16, [(256, 64)] * 16),
        ({"mode": "norm", "depth_b1": 8}, [(128, 64)] * 16, [(256, 64)] * 8),
        ({"mode": "basic-block", "m": 200, "k": 500}, [(128, 64)] * 16, [(256, 64)] * 16),
        ({"mode": "ib-share"}, [(128, 64)] * 16, [(256, 64)] * 8),
        ({"mode": "mdl"}, [(128, 256)] * 4, [(256, 256)] * 4),
        ({"mode": "mdl", "step_ka": 8}, [(128, 512)] * 2, [(256, 256)] * 4),
        ({"mode": "mdl", "step_kb": 8, "depth_b1": 8}, [(128, 256)] * 4, [(256, 512)]),
    ],
    ids=str,
)
def test_each_mode_has_its_own_transfers(changes, of_x, of_y):
    config = TWO_TILES.replace(changes)
    assert (loads(config, "x"), loads(config, "y")) == (of_x, of_y)


OTHER_VALUES = {
    **{"tile_m": 64, "tile_n": 128, "tile_k": 128, "process_m": 64, "process_n": 128, "process_k": 32},
    **{"split_k": 2, "swizzle_dir": 1, "swizzle_count": 2, "shuffle_k": 1, "workspace_reuse": False},
    **{"workspace_buffers": 1, "p_tiles": 1, "ub_max_bits": 2**18},
}


@pytest.mark.parametrize("name", [name for name in Forms.kind_for(Matmul).tiling_struct.fields if name != "tiling_key"])
def test_every_field_of_the_tiling_changes_the_instructions(name):
    config = Matmul(m=512, n=768, k=512, cores=2, epilogue="add")
    assert lines(config.replace({name: OTHER_VALUES[name]}), 1) != lines(config, 1)


@pytest.mark.parametrize("slower", [{"l0_ping_pong": False}, {"depth_a1": 4, "depth_b1": 4}, {"unit_flag": "off"}])
def test_overlap_saves_time(slower):
    config = TWO_TILES.replace({"unit_flag": "on"})
    assert simulate(config.replace(slower)).time_us > simulate(config).time_us


def test_slow_hbm_costs_time_and_l2_hides_it():
    config, slow = Matmul(m=2048, n=2048), CHIP.edited({"hbm_gb_s": 400})
    chips = CHIP, slow, slow.edited({"starts_cold": True}), slow.edited({"l2_bytes": 0})
    fast, warm, cold, uncached = (simulate(config, chip).time_us for chip in chips)
    assert fast == warm < cold < uncached


def test_a_slow_epilogue_holds_up_the_cube():
    result = simulate(Matmul(m=2048, n=256, k=16, cores=1, epilogue="gelu", workspace_buffers=3))
    assert result.rings["workspace"]["peak"] > 1
    assert result.pipes["cube.FIX"].idle_us["FIFO credit"] > result.kernel_us / 10
    assert result.workspace_bytes == 3 * 128 * 256 * 2


@pytest.mark.parametrize("changes", [{"workspace_reuse": False}, {"workspace_buffers": 32}])
def test_no_flag_counts_past_15(changes):
    config = Matmul(m=16 * 70, n=16, k=16, tile_m=16, cores=1, epilogue="add", **changes)
    assert check(config).findings == []


@pytest.mark.parametrize(
    "changes", [{"mode": "norm", "depth_a1": 6, "depth_b1": 3}, {"mode": "ib-share"}, {"depth_a1": 12}]
)
def test_each_slot_of_l1_has_an_event_of_its_own(changes):
    assert check(TWO_TILES.replace(changes)).findings == []


def test_split_k_reduces_after_every_slice_is_stored():
    result = simulate(Matmul(m=128, n=256, k=8192, split_k=8))
    blocks = result.trace.launch.blocks
    assert blocks.start[8:].min() >= blocks.end[:8].max()
    assert result.time_us < simulate(Matmul(m=128, n=256, k=8192)).time_us


def test_the_published_timings_are_met():
    runs = [(row, simulate(row.config, row.chip)) for row in gemm_rows()]
    assert sum(abs(result.time_us / row.measured_us - 1) for row, result in runs) / len(runs) <= 0.15
    assert {result.evidence for _, result in runs} == {"measured"}
    norm, mdl = ([result.time_us for row, result in runs if row.config.mode == mode] for mode in ("norm", "mdl"))
    assert min(norm) > 1.5 * max(mdl)


def test_the_shipped_timings_are_the_published_ones(shared):
    with (shared / "data" / "gemm_timings.csv").open(encoding="utf-8") as file:
        rows = [
            r
            for r in csv.DictReader(file)
            if (r["dtype"], r["cores_used"], r["metric"]) == ("fp16", "24", "task_duration")
        ]
    assert [row.measured_us for row in gemm_rows()] == [float(row["time_us"]) for row in rows]


def test_evidence_is_measured_only_near_the_published_runs():
    large, measured_chip = Matmul(m=8192, n=8192, k=8192), load_chip("910B1")
    assert Facts.of(large, measured_chip).evidence() == "measured"
    assert Facts.of(large, CHIP).evidence() == "unvalidated"
    for changes in ({"k": 1024}, {"split_k": 2}, {"mode": "basic-block"}, {"cores": 20}, {"tile_n": 128}):
        assert Facts.of(large.replace(changes), measured_chip).evidence() == "extrapolated"
