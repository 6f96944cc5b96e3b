import pytest
from playwright.sync_api import expect

from sim import Layer, simulate
from tests.browser.test_charts import drawn, until_true
from tests.layer.test_models import LLAMA

pytestmark = pytest.mark.browser


def test_a_click_on_an_item_opens_it_and_the_link_keeps_it(tab, app):
    items = simulate(Layer(heads=3, s0=256, s1=512, groups=2)).trace.items
    (start,), (end,) = (times[(items.block == 1) & (items.number == 2)] for times in (items.start, items.end))
    tab.open(f"{app}?kernel=layer&heads=3&s0=256&s1=512&groups=2&tab=blocks")
    tab.until("items", "model.get_length() == 6")
    assert tab.model("items", "Array.from(model.data.colour)") == [0, 1, 2] * 2
    drawn(tab, "ItemMap")

    field = tab.page.get_by_label("Item (0–2)")

    def click():
        if "tab=blocks" in tab.page.url and tab.model("ItemMap", "!!(model && Bokeh.index.find_one(model))"):
            tab.page.mouse.click(*tab.point("ItemMap", (start + end) / 2, 1))

    until_true(tab, click, lambda: expect(field).to_have_value("2", timeout=3000))
    tab.page.wait_for_url(lambda url: url.endswith("block=1&item=2"))
    tab.open(tab.page.url)
    expect(field).to_have_value("2")
    tab.until("work", "model.get_length() > 0")


def test_an_uploaded_model_is_tuned_at_typed_lengths(tab, app):
    tab.open(f"{app}?kernel=layer&tab=lengths")
    tab.page.get_by_label("A model's config.json").set_input_files(LLAMA)
    expect(tab.page.get_by_label("KV_HEADS", exact=True)).to_have_value("8")
    tab.enter("Lengths", "20 1x128")
    tab.click("Tune each length")
    expect(tab.page.get_by_text("no public source builds it").first).to_be_visible()
    assert tab.model("LengthChart", "model.renderers[0].data_source.data.x") == [20, 128]
