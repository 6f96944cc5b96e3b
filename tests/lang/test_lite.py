"""The vendor's teaching kernel, and a kernel's own default chip."""

import pytest

from explorer import Explorer
from explorer.cli import main
from sim import InputError, check, load_chip, load_kernel, simulate, verify
from sim.frontends import record
from sim.kernels.registry import STARTING_POINTS
from sim.program.spelling import listing
from sim.search.sweep import sweep
from tests.attention.shapes import rules

Lite = load_kernel(STARTING_POINTS["lite"])
VERSIONS = Lite.constants()["version"].choices


@pytest.mark.parametrize("tiles", [1, 2, 3, 5, 9])
@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_has_no_finding_and_verifies(version, tiles):
    result = verify(Lite(version=version, s0=384, s1=128 * tiles, groups=2), all_blocks=True)
    assert (list(result.findings), result.passed) == ([], True)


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


def test_limits():
    assert "--chip A5" in check(Lite(), "910B2").findings[0].message
    assert {check(Lite(**wrong)).verdict for wrong in ({"s0": 64}, {"s1": 200}, {"groups": 33})} == {"rejected"}
    assert Lite(version=3) == Lite(version="V3")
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
