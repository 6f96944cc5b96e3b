import json

import pytest

from explorer.links import Link, Setup, parameters, read_parameters
from sim import Attention, Decode, InputError, Layer, Matmul
from sim.formats.models import model_of, parse_lengths
from tests.explorer.page import Page
from tests.layer.test_models import BARE, LATENT, PLAIN

MODEL, FLAGS = "A model's config.json", "Constants for this model"


@pytest.mark.parametrize("text", ["1,500", "512, 1,500, 3000", "512x8,192", "1,024", "32,768", "100,000", "262,144"])
def test_a_comma_that_may_group_thousands_is_refused(text):
    with pytest.raises(InputError, match="is ambiguous: write"):
        parse_lengths(text, Layer())


def test_commas_that_cannot_group_thousands_part_lengths():
    assert [each.s1 for each in parse_lengths("1, 500 256,512,1024; 128,256,512 256,512 64,128", Layer())] == [
        *(1, 500, 256, 512, 1024, 128, 256, 512, 256, 512, 64, 128)
    ]


def test_any_kernel_stands_for_a_layer_with_its_problem():
    assert model_of(Attention(head_size=64, causal_mask=True, tile_s1=128)).layer == Layer(
        s0=Attention().s0, s1=Attention().s1, head_size=64, causal_mask=True
    )
    assert model_of(Matmul()).layer == Layer()


def test_lengths_under_an_unknown_title_are_refused():
    page = Page(Layer(s0=256), "lengths")
    assert "column 'input_len'" in page.upload("Or a CSV of lengths", {"lengths.csv": "batch,input_len\n1,512\n"})
    assert not page.table("of peak")


def test_the_constants_that_a_model_needs_can_be_typed_and_do_not_outlast_it():
    page = Page(Layer(), "files")
    assert "CAUSAL_MASK = off" in page.upload(MODEL, {"config.json": json.dumps(BARE)})
    assert page.store.setup.config == Layer()

    page.enter(FLAGS, "causal")
    assert "expected constants" in page.widget(FLAGS).error
    page.enter(FLAGS, "CAUSAL_MASK = off, kv_heads=4")
    assert page.store.setup.config == Layer(heads=12, kv_heads=4, head_size=64)
    assert page.widget(MODEL).refusal["cause"] == ""

    assert page.upload(MODEL, {"config.json": json.dumps(PLAIN)}) == ""
    config = page.store.setup.config
    assert (config.kv_heads, config.causal_mask, page.widget(FLAGS)) == (8, True, None)


def test_a_latent_models_table_decodes_absorbed_and_outlasts_loading_its_rows():
    page = Page(Layer(), "lengths")
    page.upload(MODEL, {"config.json": json.dumps(PLAIN | LATENT | {"kv_lora_rank": 512})})
    page.enter("Lengths", "16, 1x256")
    page.click("Tune each length")
    for kernel, head_size in (("decode", 576), ("layer", 192)):
        page.click(kernel)
        assert (page.store.setup.config.kernel, page.store.setup.config.head_size) == (kernel, head_size)
        assert [row["kernel"] for row in page.table("of peak")] == ["layer", "decode"]


def test_lengths_in_the_sidebar_stand_in_for_the_batch_and_reach_a_link():
    page = Page(Decode())
    page.enter("LENGTHS", "100, 200")
    assert "See LENGTHS" in page.widget("BATCH").shown["fixed"]
    start = Setup(Layer(), page.store.setup.chip)
    link = parameters(Link(page.store.setup), start)
    assert link == {"kernel": "decode", "lengths": "100,200"}
    assert read_parameters(link, start, ["timeline"]) == (Link(page.store.setup), [])
    page.enter("LENGTHS", "")
    assert (page.store.setup.config, page.widget("BATCH").shown["fixed"]) == (Decode(), "")
