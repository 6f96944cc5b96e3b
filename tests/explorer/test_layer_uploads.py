import json

from sim import Layer
from tests.explorer.page import Page
from tests.layer.test_models import BARE, PLAIN

MODEL, FLAGS = "A model's config.json", "Flags for this model"


def test_lengths_under_an_unknown_title_are_refused():
    page = Page(Layer(s0=256), "search")
    assert "column 'input_len'" in page.upload("Or a CSV of lengths", {"lengths.csv": "batch,input_len\n1,512\n"})
    assert not page.table("of peak")


def test_the_flags_that_a_model_needs_can_be_typed_and_do_not_outlast_it():
    page = Page(Layer(), "files")
    assert "--no-causal-mask" in page.upload(MODEL, {"config.json": json.dumps(BARE)})
    assert page.store.setup.config == Layer()

    page.enter(FLAGS, "causal")
    assert "expected flags" in page.widget(FLAGS).error
    page.enter(FLAGS, "--no-causal-mask --kv-heads=4")
    assert page.store.setup.config == Layer(heads=12, kv_heads=4, head_size=64)
    assert page.widget(MODEL).refusal["cause"] == ""

    assert page.upload(MODEL, {"config.json": json.dumps(PLAIN)}) == ""
    config = page.store.setup.config
    assert (config.kv_heads, config.causal_mask, page.widget(FLAGS)) == (8, True, None)
