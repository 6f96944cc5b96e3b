"""Files as each released format version wrote them. Add to them; never regenerate them."""

import json
import tomllib
from pathlib import Path

import pytest

from sim import Attention, Matmul, check, load_chip, read_listing, simulate, verify
from sim.formats.cases import parse_cases
from sim.formats.tiling import parse_tiling

FILES = Path(__file__).parent / "released"


def cases(name, revision="2026-08"):
    base = Attention(s0=512, revision=revision)
    return [(case.config, case.chip) for case in parse_cases((FILES / name).read_text("utf-8-sig"), base, name)]


def test_a_configuration_of_version_1():
    assert cases("configuration-1.json") == [(Attention(s1=4096, causal_mask=True), "910B3")]


def test_a_sweep_of_version_1():
    assert cases("sweep-1.csv") == [(Attention(tile_s1=128), "910B2"), (Attention(), "910B2")]


def test_a_configuration_and_a_sweep_of_version_2():
    march, august = Attention(), Attention(revision="2026-08")
    assert cases("configuration-2.json", "2026-03") == [(august.replace({"s1": 4096}), "910B3")]
    assert cases("sweep-2.csv") == cases("sweep-2.csv", "2026-03") == [(march, "910B2"), (august, "910B2")]


def test_only_a_file_that_is_not_ours_takes_the_selected_revision(command, tmp_path):
    (tmp_path / "plain.csv").write_text("s1,revision\n512,\n512,2026-03\n")
    line = command("check --json").records[0]
    del line["config"]["revision"]
    (tmp_path / "lines.json").write_text(json.dumps(line))

    def revisions(words, path):
        return [
            each["config"]["revision"]
            for each in command(f"{words[0]} --json --revision 2026-08", *words[1:], path).records
        ]

    assert revisions(["check", "--cases"], "plain.csv") == ["2026-08", "2026-03"]
    assert revisions(["check", "--cases"], "lines.json") == ["2026-03"]
    assert revisions(["compare"], FILES / "sweep-1.csv") == ["2026-03"] * 2


@pytest.mark.parametrize("cut", [0, 40, 300])
def test_a_sweep_of_version_1_is_kept_and_run_again(command, tmp_path, cut):
    whole = (FILES / "sweep-1.csv").read_bytes()
    (tmp_path / "rows.csv").write_bytes(half := whole[: len(whole) - cut])
    for name in ("rows.csv", "fresh.csv"):
        assert command(f"sweep --vary tile_s1=128,256,512 -o {name}").status == 0
    assert (tmp_path / "rows.csv").read_bytes() == (tmp_path / "fresh.csv").read_bytes()
    assert (tmp_path / "rows.csv.v1").read_bytes() == half


def test_a_sweep_of_version_1_is_no_part_of_a_grid_at_another_revision(refusal, tmp_path):
    (tmp_path / "rows.csv").write_bytes(whole := (FILES / "sweep-1.csv").read_bytes())
    assert "line 2 is not in this grid" in refusal("sweep --vary tile_s1=128,256 --revision 2026-08 -o rows.csv")
    assert (tmp_path / "rows.csv").read_bytes() == whole


def test_a_chip_of_version_1():
    chip = load_chip(FILES / "chip-1.toml")
    assert (chip.name, chip.mhz, chip.pool_rate, chip.ub_bytes) == ("My board", 1500, 3380, 196_608)


def test_a_layers_sweep_from_before_lengths_and_windows(command, tmp_path):
    (tmp_path / "rows.csv").write_bytes(whole := (FILES / "sweep-2-layer.csv").read_bytes())
    opened = command("check --json --cases rows.csv --kernel layer --window 64 --lengths 5,6").records
    kept = [[each["config"][name] for name in ("heads", "window", "lengths")] for each in opened]
    assert kept == [[1, 0, []], [2, 0, []]]
    assert "has 2 rows" in command("sweep --kernel layer --vary heads=1,2 -o rows.csv").out
    assert (tmp_path / "rows.csv.v2").read_bytes() == whole


def test_a_tiling_of_version_1():
    config = parse_tiling((FILES / "tiling-1.json").read_bytes(), Matmul(), "tiling-1.json")
    assert (config.tile_m, config.tile_n, config.tile_k, config.split_k) == (128, 256, 128, 2)


def test_a_listing_of_version_1():
    listing = read_listing(FILES / "listing-1.txt")
    assert (listing.origin.s1, listing.chip.name, listing.first_block) == (32, "910B2", 1)
    result = verify(listing)
    assert ({finding.rule for finding in result.findings}, result.passed) == ({"pipe-hazard"}, True)  # tiny tiles


def test_a_listing_of_version_2():
    listing = read_listing(FILES / "listing-2.txt")
    lines = [instruction for instruction, _ in listing.lines()]
    assert [each.scratch.buffer for each in lines if each.scratch] == ["spare"]
    assert {(each.flag, each.library) for each in lines if each.library} == {(12, "TSYNC_CVID")}
    assert check(listing).verdict == "ok"


def test_a_listing_of_version_3():
    listing = read_listing(FILES / "listing-3.txt")
    work = [instruction for instruction, _ in listing.lines() if instruction.dst]
    assert (listing.cores, listing.region("own").of_group) == ("vector", False)
    assert (work[0].scalar, work[2].modes, work[2].dst.dtype, work[-1].adds) == (
        -float("inf"),
        ("floor",),
        "int32",
        True,
    )
    assert check(listing).verdict == "ok"


def test_a_listing_of_version_4():
    result = simulate(read_listing(FILES / "listing-4.txt"))
    assert (result.verdict, result.hbm_bytes) == ("ok", 3072)


def test_a_chip_of_version_1_loses_as_much_of_hbm_as_its_arch_unless_its_rate_was_fitted(tmp_path):
    stated, usual = load_chip(FILES / "chip-1.toml"), load_chip("910B2")
    assert (stated.delivered_gb_s, stated.miss_overhead_bytes) == (usual.delivered_gb_s, usual.miss_overhead_bytes)
    text = (FILES / "chip-1.toml").read_text("utf-8")
    (path := tmp_path / "fitted.toml").write_text(text.replace('_s = "edited"', '_s = "fitted to your measurements"'))
    assert (load_chip(path).delivered_gb_s, load_chip(path).miss_overhead_bytes) == (1800, 0)


def test_an_a5_chip_of_version_1_takes_the_later_figures_from_its_arch(tmp_path):
    text = (FILES / "chip-1.toml").read_text("utf-8").replace("arch = 2201", "arch = 3510")
    (tmp_path / "a5.toml").write_text(text, "utf-8")
    chip = load_chip(tmp_path / "a5.toml")
    assert (chip.arch, chip.event_cycles, chip.register_vectors) == (3510, load_chip("A5").event_cycles, True)
    assert (chip.mhz, chip.l1_load_rate) == (1500, 128)

    figures = {name: value for name, value in tomllib.loads(text).items() if name == "name" or name in chip.values()}
    listing = (FILES / "listing-1.txt").read_text("utf-8").replace('{"name": "910B2"}', json.dumps(figures))
    (tmp_path / "a5.txt").write_text(listing, "utf-8")
    assert read_listing(tmp_path / "a5.txt").chip == chip
