"""The time with perfect synchronisation, and the bounds below it."""

import random
import re
from pathlib import Path

import pytest

import sim
from sim.answers.floor import floor_of
from sim.kernels.loading import starting_text
from sim.lang.core import Core
from sim.lang.memory import operands
from sim.program.instructions import Instruction, Operand, barrier, set_flag, wait_flag
from sim.program.operations import cycles
from tests.checker.programs import Editor, program_of
from tests.checker.test_meetings import READY, get, launch, meet, put
from tests.engine.test_hand_built import CHIP as PLAIN_CHIP
from tests.instructions import hand_on, load, mmad, store, vector

KERNELS = Path(sim.__file__).parent / "kernels"
ALL = barrier("ALL")
CHIP = PLAIN_CHIP.edited({"launch_us": 0})
SUM = Operand("L0C", 0, 16, 64, "float32", 16, "NZ")


def rows(space, first, count):
    """A row takes one cycle to load."""
    return Operand(space, 256 * first, count, 64, "float32", 64)


def fetch(first, count, source="x"):
    return load(rows("UB", first, count), rows(source, 0, count))


def double(first, count):
    return vector("muls", rows("UB", first, count), rows("UB", first, count), scalar=2)


def times(program, chip=CHIP):
    """The kernel's own, and at the floor."""
    result = sim.simulate(program, chip)
    return result.kernel_us, floor_of(result).time_us


def drained(*instructions):
    return [each for instruction in instructions for each in (instruction, ALL)]


def test_a_read_waits_for_the_write_and_for_nothing_else():
    assert times(program_of(vec0=drained(fetch(0, 4), fetch(4, 8), double(0, 4)))) == (16, 12)
    assert times(program_of(vec0=drained(fetch(0, 4), fetch(4, 8), double(4, 4)))) == (16, 16)


def test_a_buffer_is_not_reused_before_its_reader_has_ended():
    assert times(program_of(vec0=drained(fetch(0, 4), double(0, 4), fetch(0, 8)))) == (16, 16)
    assert times(program_of(vec0=drained(fetch(0, 4), double(0, 4), fetch(4, 8)))) == (16, 12)


def test_cores_wait_for_each_others_data_but_not_for_the_flag_service():
    chip, saved = CHIP.edited({"flag_delivery_cycles": 100}), store(rows("ring", 0, 16), SUM)
    cube = [saved, set_flag("FIX", 0)]
    reading, apart = (program_of(cube, [wait_flag("", 0), fetch(0, 1, source)]) for source in ("ring", "x"))
    assert times(reading, chip) == (117, 17)
    assert times(apart, chip) == (117, 16)


def test_what_the_scalar_unit_reads_holds_all_that_it_issues_later():
    def reading(row):
        read = Instruction("scalar_read", "", rows("UB", row, 1)._replace(cols=1))
        return program_of(vec0=drained(fetch(0, 2), fetch(2, 6), read, double(0, 2)))

    assert times(reading(2)) == (10, 10)
    assert times(reading(0)) == (10, 8)


def test_a_store_still_overlaps_its_mmad_under_the_unit_flag():
    left, right = Operand("L0A", 0, 16, 16, "float16", 16, "ZZ"), Operand("L0B", 0, 16, 64, "float16", 64, "ZN")
    cube = [mmad(SUM, left, right, True, True), ALL, store(rows("y", 0, 16), SUM)]  # 32 cycles and 16
    assert times(program_of(cube, unit_flag=True)) == (48, 34)
    assert times(program_of(cube)) == (48, 48)


@pytest.mark.parametrize("seed", range(12))
def test_it_is_the_longest_chain_of_conflicts_and_of_each_pipes_order(seed):
    draw = random.Random(seed)

    def instruction():
        count = draw.randint(1, 4)
        near, other, far = (rows(space, draw.randrange(13), count) for space in ("UB", "UB", "y"))
        return draw.choice([load(near, far), store(far, near), vector("exp", near, other)])

    def meets(ours, theirs):
        return any(
            a.space == b.space and a.address < b.address + b.nbytes and b.address < a.address + a.nbytes
            for a in ours
            for b in theirs
        )

    work, ends = [instruction() for _ in range(40)], []
    for own in work:
        before = [
            end
            for other, end in zip(work, ends, strict=False)
            if other.pipe == own.pipe or meets(own.writes, other.operands) or meets(own.sources, other.writes)
        ]
        ends.append(max(before, default=0) + cycles(own, CHIP))
    assert times(program_of(vec0=drained(*work)))[1] == pytest.approx(max(ends))


def test_an_all_core_barrier_counts_only_where_data_crosses_it():
    def lines(reads, meeting):
        # Only the last block is slow to store, and only the first is slow after its load.
        slow = [*drained(*[fetch(8, 8)] * 4)]
        return launch(lambda b: [*slow * (b == 3), *READY, put(b), ALL, *meeting, get(reads(b)), ALL, *slow * (b == 0)])

    alone, met, crossed = (
        times(lines(reads, meeting))
        for reads, meeting in ((lambda b: b, []), (lambda b: b, meet()), (lambda b: 3 - b, meet()))
    )
    assert met[0] == crossed[0] > 1.9 * alone[0]
    assert met[1] == pytest.approx(alone[1])
    assert crossed[1] == pytest.approx(crossed[0])


def test_a_race_is_timed_as_listed_and_never_above_its_own_time():
    padding = drained(double(8, 8), double(8, 8))
    raced = [fetch(0, 4), double(0, 4), ALL, *hand_on("V", "MTE2"), fetch(4, 4), ALL, *padding]
    assert times(program_of(vec0=[*padding, *raced]))[1] == 16 + 4 + 16
    assert times(program_of(vec0=[fetch(0, 4), double(0, 4)])) == (4, 4)


def assert_only_the_time_rises(plain, padded, within=1e-9):
    before, after = floor_of(plain), floor_of(padded)
    assert plain.verdict == padded.verdict == "ok"
    assert padded.time_us > 1.001 * plain.time_us
    assert after.time_us == pytest.approx(before.time_us, rel=within)
    assert [b.time_us for b in after.bounds] == pytest.approx([b.time_us for b in before.bounds], rel=within)
    assert max(bound.time_us for bound in before.bounds) < before.time_us < plain.time_us


def with_needless_waits(monkeypatch, how):
    """Every load waits for all pipes, or for the arithmetic before it."""
    plain = Core.load

    def padded(c, dst, source):
        c.barrier() if how == "barriers" else c.sync("V" if operands([dst])[0].space == "UB" else "M", "MTE2", 7)
        plain(c, dst, source)

    monkeypatch.setattr(Core, "load", padded)


def loaded(tmp_path, name, folder):
    """A copy, so that nothing recorded from another is at hand."""
    (tmp_path / folder).mkdir()
    (copy := tmp_path / folder / f"{name}.py").write_bytes(starting_text(name))
    return sim.load_kernel(copy)


CAUSAL = {"s0": 1024, "s1": 1024, "causal_mask": True}
CASES = [
    ("minimal", {}, "910B2"),
    ("lite", {"version": "v5"}, "950"),
    ("attention", CAUSAL, "910B2"),
    ("attention", {}, "950"),
    ("layer", {**CAUSAL, "heads": 8, "kv_heads": 2}, "910B2"),
    ("layer", {"s0": 128, "s1": 8192}, "950"),
    ("matmul", {}, "910B2"),
]


@pytest.mark.thorough(one_in=3)
@pytest.mark.parametrize("how", ["barriers", "events"])
@pytest.mark.parametrize(("name", "constants", "chip"), CASES)
def test_needless_waits_leave_the_floor_of_a_python_kernel(tmp_path, monkeypatch, name, constants, chip, how):
    def simulated(folder):
        kind = sim.Matmul if name == "matmul" else loaded(tmp_path, name, folder)
        return sim.simulate(sim.record(kind(**constants), chip))

    plain = simulated("plain")
    with_needless_waits(monkeypatch, how)
    assert_only_the_time_rises(plain, simulated("padded"))


def test_needless_waits_leave_the_floor_of_a_cpp_kernel(tmp_path, compiler):
    text = (KERNELS / "attention" / "example.cpp").read_text()
    waits = "pipe_barrier(PIPE_ALL); set_flag(PIPE_MTE2, PIPE_S, EVENT_ID7); wait_flag(PIPE_MTE2, PIPE_S, EVENT_ID7);"
    results = []
    for name, own in ("plain.cpp", text), ("padded.cpp", re.sub(r"(?m)^ +TLOAD\(.*;", rf"{{{waits} \g<0>}}", text)):
        (tmp_path / name).write_text(own)
        results.append(sim.simulate(sim.load_kernel(tmp_path / name)(**CAUSAL)))
    assert_only_the_time_rises(*results)


def test_needless_barriers_leave_the_floor_of_a_listing():
    plain, padded = Editor(sim.Attention()), Editor(sim.Attention())
    for core, lines in padded.cores.items():
        padded.cores[core] = [new for line in lines for new in ["barrier ALL"] * line.startswith("load") + [line]]
    assert_only_the_time_rises(sim.simulate(plain.listing), sim.simulate(padded.listing))


@pytest.mark.parametrize(
    "config", [sim.Attention(s0=24576, s1=4096), sim.Layer(heads=32, kv_heads=8, **CAUSAL)], ids=["blocks", "items"]
)
def test_a_sample_gives_the_floor_of_the_whole_launch(monkeypatch, config):
    monkeypatch.setattr("sim.steady.plan.LEAST_INSTRUCTIONS", 0)
    monkeypatch.setattr("sim.steady.plan.SAMPLE_INSTRUCTIONS", 50_000)
    sampled, exact = sim.simulate(config), sim.simulate(config, exact=True)
    assert sampled.shortcut
    assert floor_of(sampled).time_us == pytest.approx(floor_of(exact).time_us, rel=0.02)
    assert floor_of(sampled).time_us < sampled.time_us


def test_the_bounds_are_work_and_bytes_over_their_rates():
    chip = CHIP.edited({"pool_rate": 1024, "hbm_gb_s": 1})
    result = sim.simulate(program_of(vec0=drained(fetch(0, 8), double(0, 8), double(0, 8))), chip)
    found = [(bound.name, bound.time_us) for bound in floor_of(result).bounds]
    assert found == [("vec0.V", 16), ("L2", 2), ("HBM", 0)]


def test_explain_gives_them(command):
    (found,) = command("explain --kernel matmul --cold --json").records
    bounds, launch_us = found["bounds"], found["time_us"] - found["kernel_us"]
    assert launch_us < max(bounds["pipe_us"], bounds["l2_us"], bounds["hbm_us"]) < found["floor_us"] < found["time_us"]
    chip = sim.load_chip(found["config"]["chip"])
    bare = found["hbm_bytes"] / (1000 * chip.hbm_gb_s * chip.hbm_efficiency)
    assert bounds["hbm_us"] - launch_us == pytest.approx(bare * (1 + chip.miss_overhead_bytes / 512), rel=1e-3)
    assert found["hbm_bytes"]


def test_a_hang_has_no_floor():
    found = sim.explain(program_of(vec0=[wait_flag("", 0)]))
    assert (found.verdict, found.to_dict()["floor_us"], found.bounds) == ("deadlock", None, None)


@pytest.mark.parametrize("blocks", [30, 48, 96])
def test_tiny_blocks_are_limited_by_their_dispatch_and_not_by_imbalance(blocks):
    result = sim.simulate(launch(lambda b: [fetch(0, 1)], blocks, groups=48), CHIP.edited({"dispatch_cycles": 10}))
    assert result.bottleneck.startswith("Limited by the blocks' dispatch for")
