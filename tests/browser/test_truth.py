"""What the page says stays true as the user goes on: caveats, comparisons and refusals."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.test_tools import saved
from tests.layer.test_models import BARE, PLAIN

pytestmark = pytest.mark.browser


def upload_model(tab, facts):
    file = {"name": "config.json", "mimeType": "", "buffer": json.dumps(facts).encode()}
    tab.page.get_by_label("A model's config.json").set_input_files(file)


def test_a_models_caveat_outlasts_a_change_and_a_reload_and_is_in_the_report(tab, app):
    tab.open(f"{app}?kernel=layer&s1=256&tab=files")
    upload_model(tab, BARE)
    expect(tab.page.get_by_text("give CAUSAL_MASK = on or CAUSAL_MASK = off")).to_be_visible()
    upload_model(tab, PLAIN | {"attn_logit_softcapping": 50})
    caveat = tab.page.get_by_text("Not modelled: logit soft-capping")
    expect(caveat).to_be_in_viewport()
    tab.enter("S1", 512)
    tab.page.wait_for_url(lambda url: "s1=512" in url)
    tab.open(tab.page.url)
    expect(caveat).to_be_in_viewport()
    assert "Not modelled: logit soft-capping" in saved(tab, "Save report")


def test_inexact_padding_is_in_view_beside_the_fix_and_after_it_and_reset_keeps_the_revision(tab, app):
    tab.open(f"{app}?s1=1000&revision=2026-08")
    caveat = tab.page.get_by_text("with zeros is not exact")
    expect(caveat).to_be_in_viewport(ratio=1)
    tab.page.get_by_role("button", name="Fix:").click()
    expect(tab.page.locator(".fa-verdict")).to_have_text("ok")
    expect(caveat).to_be_in_viewport(ratio=1)
    tab.click("Reset constants")
    expect(tab.page).to_have_url(f"{app}?revision=2026-08")
    expect(caveat).to_have_count(0)


def test_compare_follows_the_chosen_item_and_says_that_the_work_differs(tab, app):
    layer = "kernel=layer&heads=3&s0=256&groups=2"
    baseline = "&".join(f"baseline.{each}" for each in layer.split("&"))
    tab.open(f"{app}?{layer}&s1=512&{baseline}&block=0&item=1&tab=compare")
    for place in (".fa-change", ".fa-cards"):
        expect(tab.page.locator(place)).to_contain_text("different work: S1 = 512 against 1024")
    expect(tab.page.locator(".fa-legend").first).to_be_visible()  # it is shown while the page still loads
    tab.page.wait_for_function("""[...Bokeh.documents[0].all_models].filter(
        (model) => model.name == "Gantt" && model.title.text.endsWith("item 1 (of 0 to 2) of block 0")).length == 2""")
