import json

import pytest
from playwright.sync_api import expect

from tests.layer.test_models import BARE

pytestmark = pytest.mark.browser


def test_a_model_that_needs_flags_gets_a_box_for_them(tab, app, tmp_path):
    (path := tmp_path / "config.json").write_text(json.dumps(BARE))
    tab.open(f"{app}?kernel=layer&tab=search")
    tab.page.get_by_label("A model's config.json").set_input_files(path)
    expect(tab.page.get_by_text("give --causal-mask or --no-causal-mask")).to_be_visible()
    tab.enter("Flags for this model", "--no-causal-mask")
    expect(tab.page.get_by_label("KV_HEADS", exact=True)).to_have_value("12")
