"""A run against its baseline: like parts, and a word where the work differs."""

import numpy as np
import pytest

from sim import Attention, Layer, Matmul, explain, record, simulate
from sim.answers.likeness import alike, other_work
from sim.formats.listings import parse_listing
from sim.frontends.listing.writer import full_listing
from tests.explorer.page import Page, words
from tests.explorer.test_own_kernel import MINIMAL, serve

LOOP = "range(self.cfg.block_rows // (2 * self.cfg.tile_rows))"
CAUSAL = Attention(s0=512, s1=512, causal_mask=True)
LAYER = Layer(heads=3, s0=256, s1=512, groups=2)


def titles(page):
    return [chart.title.text for chart in page.charts("Gantt")]


@pytest.mark.parametrize(
    ("config", "baseline", "said"),
    [
        (Attention(tile_s1=128), Attention(), ""),
        (CAUSAL.replace({"cube_s0": 64}), CAUSAL, ""),
        (Layer(), Attention(), ""),
        (Attention(s1=2048), Attention(), "S1 = 2048 against 1024"),
        (Attention(s0=512, s1=512), CAUSAL, "CAUSAL_MASK = off against on"),
        (Layer(heads=3), Attention(), "layer against attention, with 3 times the FLOPs"),
        (Matmul(m=256, n=256, k=256), Attention(), "matmul against attention, with 0.5 times the FLOPs"),
    ],
)
def test_work_differs_with_the_problem_and_not_with_the_tiling(config, baseline, said):
    assert other_work(simulate(config), simulate(baseline)) == (said and f"different work: {said}")


def test_a_listing_is_less_work_than_its_launch_and_is_set_against_its_own_block():
    launch, listing = simulate(CAUSAL), simulate(parse_listing("\n".join(full_listing(record(CAUSAL), 1))))
    assert other_work(listing, launch) == "different work: block 1 alone against a whole launch"
    assert alike(launch, listing).trace.block == 1


def test_a_kernel_with_no_problem_group_is_told_by_its_tensors(tmp_path):
    served = serve(tmp_path, MINIMAL.replace('"Problem"', '"Tiling"'))
    served.store.pin(served.store.setup)
    served.store.edit({"slots": 1})
    assert "different work" not in served.page.show("compare").text
    served.store.edit({"rows": 512})
    assert "different work: 1,048,576 bytes of inputs and outputs against 2,097,152" in served.page.text


def test_explain_says_when_the_work_differs():
    assert explain(Attention(s1=2048), baseline=Attention()).attribution.endswith("S1 = 2048 against 1024.")


def test_blocks_that_an_edit_reorders_are_matched_by_their_work(tmp_path):
    text = MINIMAL.replace(LOOP, "range(c.block // 2 + 1)").replace("range(cfg.rows // cfg.block_rows)", "range(4)")
    served = serve(tmp_path, text.replace("self.output(", "self.workspace(").partition("    def reference")[0])
    served.save("range(c.block // 2 + 1)", "range(2 - c.block // 2)")
    page = served.page.show("compare")
    assert [title.rpartition(", ")[2] for title in titles(page)] == ["block 0", "block 3"]
    before, after = (len(source.data["begin"]) for source in page.sources("work"))
    assert before == after
    assert "nearest match to block 3 is block 0" in page.text
    assert "nearest match to block 3 is block 0" in words(page.show("files").save("Save report"))


@pytest.mark.parametrize(
    ("changes", "block"), [({"qk_preload": 2}, 1), ({"cube_s0": 64}, 2), ({"s0": 1024, "s1": 1024}, 1)]
)
def test_the_baseline_follows_the_chosen_block(changes, block):
    assert alike(simulate(CAUSAL.replace(changes)), simulate(CAUSAL, block=1)).trace.block == block


def test_the_chosen_item_is_found_wherever_the_baseline_runs_it():
    result = simulate(LAYER, block=1, item=1)
    theirs = alike(simulate(LAYER.replace({"groups": 3})), result).trace
    assert (theirs.block, theirs.item) != (1, 1)
    assert theirs.program.items.lists[theirs.block][theirs.item] == result.trace.program.items.lists[1][1]


def test_under_another_tiling_an_item_is_matched_by_its_length():
    config = Layer(s0=1024, s1=1024, causal_mask=True, groups=1)
    baseline = simulate(config.replace({"cube_s0": 64}))
    ours, theirs = (items.end - items.start for items in (simulate(config).trace.items, baseline.trace.items))
    shortest, longest = (
        theirs[alike(baseline, simulate(config, item=int(item))).trace.item] for item in (ours.argmin(), ours.argmax())
    )
    assert shortest < np.median(theirs) < longest


def test_compare_shows_and_replays_the_chosen_item():
    page = Page(LAYER, "compare")
    page.store.pin(page.store.setup)
    page.store.load(LAYER.replace({"qk_preload": 2}), block=0, item=1)
    assert [title.endswith("item 1 (of 0 to 2) of block 0") for title in titles(page)] == [True, True]
    assert "The errors are those of the parts" in page.text
