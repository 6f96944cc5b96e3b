"""Files as each released format version wrote them. Add to them; never regenerate them."""

from pathlib import Path

from sim import Attention, Matmul, load_chip, read_listing, verify
from sim.accuracy.gemm import gemm_rows
from sim.board import compare as board_compare
from sim.board import fit as board_fit
from sim.formats.cases import parse_cases
from sim.formats.tiling import parse_tiling
from sim.search import compare as search_compare
from sim.search import fit as search_fit

FILES = Path(__file__).parent / "released"


def cases(name):
    return [
        (case.config, case.chip) for case in parse_cases((FILES / name).read_text("utf-8-sig"), Attention(s0=512), name)
    ]


def test_a_configuration_of_version_1():
    assert cases("configuration-1.json") == [(Attention(s1=4096, causal_mask=True), "910B3")]


def test_a_sweep_of_version_1():
    assert cases("sweep-1.csv") == [(Attention(tile_s1=128), "910B2"), (Attention(), "910B2")]


def test_a_chip_of_version_1():
    chip = load_chip(FILES / "chip-1.toml")
    assert (chip.name, chip.mhz, chip.pool_rate, chip.ub_bytes) == ("My board", 1500, 3380, 196_608)


def test_a_tiling_of_version_1():
    config = parse_tiling((FILES / "tiling-1.json").read_bytes(), Matmul(), "tiling-1.json")
    assert (config.tile_m, config.tile_n, config.tile_k, config.split_k) == (128, 256, 128, 2)


def test_a_listing_of_version_1():
    listing = read_listing(FILES / "listing-1.txt")
    assert (listing.origin.s1, listing.chip.name, listing.program.first_block) == (32, "910B2", 1)
    result = verify(listing)
    assert (result.verdict, result.passed) == ("ok", True)


def test_the_import_paths_of_release_1():
    assert (search_compare.compare, search_fit.fit) == (board_compare.compare, board_fit.fit)
    assert {type(row.config) for row in gemm_rows()} == {Matmul}
