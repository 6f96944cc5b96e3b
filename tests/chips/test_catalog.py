import csv

import pytest

from sim.chips import Chip, featured, load_chip, preset, presets
from sim.chips.chip import ESTIMATE, INHERITED
from sim.support.errors import InputError

SPACES = ("L1", "L0A", "L0B", "L0C", "UB")
KIB_BY_ARCH = {
    1001: (1024, 64, 64, 256, 256),
    2002: (1024, 64, 64, 256, 256),
    2201: (512, 64, 64, 128, 192),
    3002: (1024, 64, 64, 128, 248),
    3003: (1024, 64, 64, 128, 118),
    3102: (512, 64, 64, 128, 256),
    3113: (512, 32, 32, 64, 120),
    3510: (512, 64, 64, 256, 248),
    5102: (1024, 64, 64, 256, 248),
}


def test_every_product_has_its_archs_sizes():
    sizes = {(chip.arch, tuple(chip.capacity(space) / 1024 for space in SPACES)) for chip in presets()}
    assert sizes == set(KIB_BY_ARCH.items())


@pytest.mark.parametrize(
    ("switch", "archs"), [("split", {2201, 3510}), ("direct_paths", {3510}), ("has_fma", {3510, 5102})]
)
def test_switches_by_arch(switch, archs):
    assert {chip.arch for chip in presets() if getattr(chip, switch)} == archs


@pytest.mark.parametrize("arch", KIB_BY_ARCH)
def test_an_arch_number_gives_a_featured_product_of_that_arch(arch):
    assert load_chip(arch).arch == arch
    assert preset(str(arch)).name in featured()


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("2201", "910B2"),
        ("ascend910b2", "910B2"),
        (" Ascend 910B4-1 ", "910B4-1"),
        ("ASCEND950pr_957B", "950PR_957b"),
        ("3101", "950PR_9589"),
        ("950", "950PR_9589"),
        ("Ascend910_9599", "950PR_9599"),
        ("kirin 9030", "Kirin9030"),
    ],
)
def test_spellings(spelling, name):
    assert load_chip(spelling).name == name


def test_plain_910b_is_the_first_generation():
    assert preset("Ascend910B").arch == 1001


def test_listed_names_load_as_themselves():
    names = [chip.name for chip in presets()] + featured()
    assert [preset(name).name for name in names] == names
    assert featured()[0] == "910B2"


@pytest.mark.parametrize(
    ("name", "message"),
    [("Ascend950PR9589", "Did you mean 950PR_9589"), ("H100", "lists the presets"), ("", "no chip ''")],
)
def test_unknown_names(name, message):
    with pytest.raises(InputError, match=message):
        load_chip(name)


def test_every_figure_has_a_source():
    assert all(chip.sources[name] for chip in presets() for name in Chip.figures())


def test_estimates_and_inherited_figures_are_marked():
    a2, a5 = preset("910B2"), preset("950")
    assert a2.marked(INHERITED) == []
    assert "hbm_gb_s" not in a2.marked(ESTIMATE)
    assert "hbm_gb_s" in preset("910B4").marked(ESTIMATE)
    assert {"mhz", "cube_cores"} <= set(preset("MC62").marked(ESTIMATE))
    assert "l0c_store_rate" in a5.marked(INHERITED)
    assert "vector_cycles" in a5.marked(ESTIMATE)
    assert all(getattr(a5, name) == getattr(a2, name) for name in a5.marked(INHERITED))
    assert (a5.l0b_rate, a5.move_cycles, a5.shared_flag_service) == (256, 30, False)


def test_every_part_of_arch_3510_has_its_published_rates_and_no_other_arch_has_a_late_event():
    rates = {(c.l1_load_rate, c.ub_store_rate, c.pool_rate, c.register_vectors) for c in presets() if c.arch == 3510}
    assert rates == {(100, 42, 3150, True)}
    assert {chip.arch for chip in presets() if chip.event_cycles or chip.register_vectors} == {3510}


def test_products_match_the_vendors_table(shared):
    with (shared / "data/soc_table.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        chip = preset(row["name"])
        # The matmul library's UB sizes for Kirin are below the platform files', and they win.
        names = {name for name in Chip.figures() if row.get(name)} - (set() if row["mhz"] else {"ub_bytes"})
        assert {name: getattr(chip, name) for name in names} == {name: int(row[name]) for name in names}
        assert chip.sources["cube_cores"].endswith(row["source"].partition(":")[2])
