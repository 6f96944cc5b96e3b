import json

import pytest
from playwright.sync_api import expect

from tests.layer.test_models import BARE

pytestmark = pytest.mark.browser


def test_from_another_kernel_a_model_leads_to_its_table_of_lengths(tab, app, tmp_path):
    (path := tmp_path / "config.json").write_text(json.dumps(BARE))
    tab.open(f"{app}?kernel=matmul&tab=lengths")
    tab.page.get_by_label("A model's config.json").set_input_files(path)
    expect(tab.page.get_by_text("CAUSAL_MASK = off").and_(tab.page.get_by_role("alert"))).to_be_visible()
    tab.enter("Constants for this model", "CAUSAL_MASK = off")
    expect(tab.page.get_by_label("KV_HEADS", exact=True)).to_have_value("12")

    tab.enter("Lengths", "1,500")
    expect(tab.page.get_by_text("write 1500 for one length, or 1, 500 for several")).to_be_visible()
    tab.enter("Lengths", "256,512")
    expect(tab.page.get_by_text("Read as 2 lengths: 256, 512.")).to_be_visible()
    tab.enter("Lengths", "128")
    tab.click("Tune each length")
    tab.page.locator("tr[data-key]").click()
    expect(tab.page.get_by_label("S1", exact=True)).to_have_value("128")
    expect(tab.page.locator("tr[data-key]")).to_have_count(1)
