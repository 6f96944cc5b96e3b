"""The vendor's teaching kernel, and a kernel's own default chip."""

import random

import pytest

from explorer import Explorer
from explorer.cli import main
from sim import InputError, check, load_chip, load_kernel, simulate, verify
from sim.analysis.accesses import stays
from sim.frontends import record
from sim.kernels.registry import STARTING_POINTS
from sim.program.spelling import listing
from sim.search.sweep import sweep
from tests.attention.shapes import rules

Lite = load_kernel(STARTING_POINTS["lite"])
VERSIONS = ("v0", "v1", "v2", "v3", "v4", "v5", "v8")
STEPS = tuple(f"v{number:02}" for number in range(13))


@pytest.mark.parametrize("tiles", [1, 2, 5, 9])
@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_has_no_finding_and_verifies(version, tiles):
    result = verify(Lite(version=version, s0=384, s1=128 * tiles, groups=2), all_blocks=True)
    assert (list(result.findings), result.passed) == ([], True)


@pytest.mark.parametrize("version", STEPS)
def test_each_step_verifies_with_the_mask_over_laps_of_one_to_seven_tiles(version):
    result = verify(Lite(version=version, s0=896, s1=896, causal_mask=True, groups=2), all_blocks=True)
    assert (list(result.findings), result.passed) == ([], True)


@pytest.mark.parametrize("seed", range(12))
def test_any_shape_mask_look_ahead_and_l0c_verify(seed):
    draw = random.Random(seed)
    config = Lite(s0=128 * draw.randint(1, 5), s1=128 * draw.randint(1, 7), causal_mask=seed % 3 > 0, groups=seed % 4)
    rolling = {"version": draw.choice(["v8", *STEPS[7:]]), "look_ahead": 1 + seed % 5, "l0c_slots": draw.randint(1, 4)}
    result = verify(config.replace(rolling if seed < 8 else {"version": draw.choice(VERSIONS)}), all_blocks=True)
    assert (list(result.findings), result.passed) == ([], True)


def test_a_mask_that_is_one_key_off_fails(edited):
    config = edited("lite", "SIDE, first_row, dtype", "SIDE, first_row + 1, dtype")(causal_mask=True)
    assert rules(check(config)) == {"replay-failed"}


def test_the_constants_turn_one_step_into_another():
    def time(version, **constants):
        return simulate(Lite(version=version, s0=128, s1=4096, **constants)).time_us

    assert time("v10", look_ahead=4, l0c_slots=4) == time("v11") < time("v10", l0c_slots=4)
    assert time("v12", look_ahead=2, l0c_slots=2, unfused=True) == time("v07")
    assert time("v11", l0c_slots=1) > time("v11")


def test_each_version_is_faster_than_the_last():
    times = [simulate(Lite(version=version, s0=128, s1=4096)).time_us for version in VERSIONS]
    assert times == sorted(set(times), reverse=True)


@pytest.mark.parametrize(
    ("version", "wait"),
    [
        ("v1", 'c.barrier("ALL")'),
        ("v2", "c.wait(self.tile_done)"),
        ("v3", 'c.sync("FIX", "S")'),
        ("v4", 'c.sync("MTE2", "MTE1", s)'),
        ("v8", "c.wait(self.k_free[t])"),
        ("v02", 'c.sync("MTE2", "MTE1", 2)'),
        ("v04", "c.wait(self.accumulator_free[0])"),
    ],
)
def test_its_waits_are_needed(edited, version, wait):
    assert "race" in rules(check(edited("lite", wait, "pass")(version=version)))


def test_v0_takes_its_rows_lap_by_lap_and_the_others_block_by_block():
    for version, blocks, loads_of_q in (("v0", 2, 3), ("v1", 5, 1)):
        config = Lite(version=version, s0=640, s1=128, groups=2)
        program = record(config, load_chip("A5"))
        loads = sum(line.split()[:1] == ["load"] for line in map(str.strip, listing(program, 0)))
        assert (program.blocks, loads) == (blocks, loads_of_q * (8 if version == "v0" else 4))


def test_a_fifo_tells_the_tiles_of_one_lap_from_those_of_the_next():
    trace = simulate(Lite(version="v10", s0=768, s1=768, causal_mask=True, groups=2), block=1).trace
    for ring in trace.program.rings.values():
        held = stays(trace, ring)
        assert held.tile.tolist() == [*range(2), *range(4), *range(6)]
        assert (held.end[: -ring.region.slots] <= held.begin[ring.region.slots :] + 1e-9).all()


def test_limits():
    assert "--chip A5" in check(Lite(), "910B2").findings[0].message
    assert {check(Lite(**wrong)).verdict for wrong in ({"s0": 64}, {"s1": 200}, {"groups": 33})} == {"rejected"}
    assert "whose tiles roll" in check(Lite(version="v06", look_ahead=3)).findings[0].message
    assert "L0C" in check(Lite(version="v12", l0c_slots=5)).findings[0].message
    assert Lite(version=3) == Lite(version="V3") != Lite(version="v03")
    with pytest.raises(InputError, match="one of v0"):
        Lite(version=6)


def test_a_kernel_names_its_default_chip(tmp_path, capsys):
    config, a5 = Lite(s0=128, s1=128), load_chip("A5")
    assert {run(config).chip for run in (check, simulate, verify)} | {Explorer(config).result.chip} == {a5}
    assert [row["verdict"] for row in sweep([config])] == ["ok"]
    path = str(tmp_path / "mine.py")
    main(["new", path, "--from", "lite"])
    for flags, status, chip in (([], 0, a5.name), (["--chip", "910B2"], 1, "910B2")):
        capsys.readouterr()
        assert main(["verify", "--kernel", path, "--set", "version=v3", "--json", *flags]) == status
        assert chip in capsys.readouterr().out


def test_v8_with_the_vector_functions_of_v5_verifies_and_lies_between_the_two():
    unfused = Lite(version="v8", unfused=True, s0=128, s1=2048)
    assert verify(unfused).passed
    times = [simulate(unfused.replace(each)).time_us for each in ({"unfused": False}, {}, {"version": "v5"})]
    assert times == sorted(set(times))
