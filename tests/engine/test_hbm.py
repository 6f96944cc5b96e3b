"""What HBM delivers, and the inputs that come from it."""

import pytest

from sim import InputError, check, explain, load_chip, read_listing, simulate
from sim.kernels.minimal.minimal import Exp
from sim.lang import Constants, Kernel, constant, fp16
from sim.program.instructions import LANE_NAMES
from tests.explorer.page import Page

WARM = load_chip("910B2").edited({"starts_warm": True})
TILE, WIDTH = 32768, 1024  # elements


class Stream(Constants):
    tiles: int = 32  # of each vector core
    cols: int = 128
    passes: int = 1
    percent: int = constant(100, "PERCENT", "Of x, that comes from HBM.", minimum=0)
    stores: bool = False


class Streaming(Kernel[Stream]):
    """Only moves tiles, each of some columns of a wider matrix."""

    def declare(self):
        cfg, self.blocks = self.cfg, range(self.groups)
        rows = 2 * self.groups * cfg.tiles * TILE // WIDTH
        if cfg.stores:
            self.x = self.workspace("x", rows, WIDTH, fp16)
        else:
            self.x = self.input("x", rows, WIDTH, fp16, from_hbm=cfg.percent / 100)
        self.slot = self.buffer("UB", "slot", TILE // cfg.cols, cfg.cols, fp16)

    def vector(self, c):
        cfg, across = self.cfg, WIDTH // self.cfg.cols
        if cfg.stores:
            c.fill(self.slot, 0)
            c.sync("V", "MTE3")
        for tile in [*range(cfg.tiles)] * cfg.passes:
            top = (2 * c.block + c.half) * (cfg.tiles * TILE // WIDTH) + tile // across * self.slot.rows
            part = self.x.part(self.slot.rows, cfg.cols, top, tile % across * cfg.cols)
            c.store(part, self.slot) if cfg.stores else c.load(self.slot, part)
            c.barrier()


def size(result):
    return result.trace.program.tensors["x"].nbytes


def gb_s(result):
    return result.hbm_bytes / result.kernel_us / 1000


@pytest.mark.parametrize(("percent", "passes"), [(100, 1), (100, 3), (25, 2), (0, 1)])
def test_a_cache_comes_from_hbm_once_unless_the_start_is_warm(percent, passes):
    config = Stream(tiles=8, percent=percent, passes=passes)
    served, warm, cold = (simulate(config, chip) for chip in ("910B2", WARM, WARM.started(False, "a test")))
    assert served.hbm_bytes == pytest.approx(size(served) * percent / 100, rel=0.01)
    assert (warm.hbm_bytes, cold.hbm_bytes) == (0, pytest.approx(size(served), rel=0.01))
    assert (served.time_us > warm.time_us) == (served.caches == ["x"]) == (percent > 0)


def test_a_warm_cache_that_outgrows_l2_still_comes_from_hbm():
    result = simulate(Stream(tiles=8), WARM.edited({"l2_bytes": 2**24}))
    assert result.hbm_bytes == pytest.approx(size(result), rel=0.01)


def test_a_share_past_the_whole_is_refused():
    with pytest.raises(InputError, match=r"from_hbm is True, False or a share from 0 to 1, not 1\.5"):
        check(Stream(percent=150))


@pytest.mark.parametrize(
    ("chip", "cols", "on_boards"), [("910B2", 128, 960), ("910B2", 256, 1210), ("950PR_9579", 128, 1340)]
)
def test_reads_reach_what_boards_reach(chip, cols, on_boards):
    assert gb_s(simulate(Stream(cols=cols), chip)) == pytest.approx(on_boards, rel=0.05)


def test_stores_end_in_l2_until_it_is_full_and_then_wait_for_hbm():
    config, chip = Stream(stores=True), load_chip("910B2")
    roomy, without = simulate(config, chip), simulate(config, chip.edited({"l2_bytes": 0}))
    assert (roomy.verdict, roomy.hbm_bytes, without.hbm_bytes) == ("ok", 0, size(without))
    assert 0.9 * chip.delivered_gb_s < gb_s(without) <= chip.delivered_gb_s


def test_exp_keeps_its_loads_busy_as_on_a_910c():
    """There, 2²⁶ values take 347 µs, with the loads busy for 316 and the stores for 126. No figure is fitted to it."""
    result = simulate(Exp(rows=2**16, cols=1024, block_rows=128, tile_rows=8), "910_9382")
    busy = dict(zip(LANE_NAMES, result.trace.launch.busy.mean(axis=0), strict=True))
    assert result.time_us == pytest.approx(347, rel=0.05)
    assert busy["vec0.MTE2"] == pytest.approx(316, rel=0.1)
    assert busy["vec0.MTE3"] < busy["vec0.MTE2"] / 2


def test_nothing_beats_hbm_and_the_explanation_blames_it():
    result = explain(Stream())
    bounds = {each.kind: each.time_us for each in result.floor.bounds}
    assert bounds["hbm"] - result.chip.launch_us == pytest.approx(size(result) / 1e6, rel=0.02)  # 1,000 GB/s
    assert result.time_us >= result.floor_us > bounds["hbm"] > 2 * bounds["l2"]
    assert "HBM bandwidth" in result.bottleneck
    assert [each.resource for each in result.doublings if each.time_us < bounds["hbm"] - 3] == ["HBM bandwidth"]


def test_the_flag_starts_warm_and_the_notes_say_which_it_is(command, refusal):
    served, warm = (command("run --json --kernel decode", *flags).records[0] for flags in ([], ["--warm"]))
    assert (served["hbm_bytes"] > 0, warm["hbm_bytes"]) == (True, 0)
    assert "comes from HBM, as in a served model" in " ".join(served["notes"])
    assert "starts in L2 if it fits" in " ".join(warm["notes"])
    assert "not allowed with" in refusal("run --warm --cold")
    assert command("run --json --warm").records == command("run --json").records  # attention has no cache


def test_a_listing_keeps_the_cache(command, tmp_path):
    text = command("program --full --kernel layer --heads 1 --kv-heads 1 --s0 128 --s1 512").out
    (path := tmp_path / "listing.txt").write_text(text, "utf-8")
    assert "#: format_version 4" in text
    assert simulate(read_listing(path)).hbm_bytes == pytest.approx(2 * 384 * 128 * 2, rel=0.01)
    for wrong in ("1.5", "NaN", '"all"'):
        path.write_text(text.replace('"from_hbm": 0.75', f'"from_hbm": {wrong}'), "utf-8")
        with pytest.raises(InputError, match="from_hbm must be a share from 0 to 1"):
            read_listing(path)


def test_the_page_offers_a_warm_start_to_a_kernel_with_a_cache():
    assert Page(Exp()).widget("Warm cache") is None
    page = Page(Stream(tiles=8))
    assert "“Warm cache” starts with it in L2" in page.text
    page.enter("Warm cache", True)
    assert (page.store.result.hbm_bytes, page.store.setup.chip.name) == (0, "910B2 edited")
    page.enter("Warm cache", False)
    assert (page.store.result.hbm_bytes > 0, page.store.setup.chip) == (True, load_chip("910B2"))
