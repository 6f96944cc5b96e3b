"""A caveat stays as long as its cause: on the page, in its link and in a report."""

import json
from urllib.parse import parse_qsl

from explorer.caveats import MODEL, of_model
from explorer.cli import main
from explorer.links import Setup, edited_chip
from explorer.state import Store
from explorer.views.saved_report import page_report
from explorer.views.window import Window
from sim import Attention, Layer, Matmul
from sim.chips import preset
from sim.formats.models import parse_model
from tests.explorer.page import Page, words
from tests.layer.test_models import PLAIN

CHIP, TABS = preset("910B2"), {"timeline": "Timeline"}
CAPPED = json.dumps(PLAIN | {"attn_logit_softcapping": 50})


def opened(config, query=""):
    store = Store(Setup(config, CHIP))
    window = Window(store, TABS)
    window.visit(dict(parse_qsl(query.removeprefix("?"), keep_blank_values=True)))
    return store, window


def load_model(store, text):
    case = parse_model(text.encode(), Layer(s1=256), "config.json")
    store.keep(of_model(case.config, case.notes), MODEL)
    store.load(case.config)


def shown(store):
    return " ".join(store.caveats_of(store.setup.config))


def test_a_models_caveat_outlasts_lengths_and_links_but_not_the_model():
    store, window = opened(Attention())
    load_model(store, CAPPED)
    store.edit({"s1": 512, "qk_preload": 2})
    assert "Not modelled: logit soft-capping" in shown(store)
    again, _ = opened(Attention(), window.address["query"])
    assert (again.caveats, again.message) == (store.caveats, "")

    heads = store.setup.config.heads
    store.edit({"heads": heads * 2})
    assert (shown(store), "caveat" in window.address["query"]) == ("", False)
    store.edit({"heads": heads})
    assert "soft-capping" in shown(store)
    load_model(store, json.dumps(PLAIN))
    assert "soft-capping" not in shown(store)


def test_what_padding_changes_comes_with_the_fix_and_stays_after_it():
    store, _ = opened(Attention(s1=1000))
    assert "is not exact" in " ".join(store.fix_caveats)
    assert not any("Padding" in note for note in store.notes)
    store.edit(store.fix.changes)
    store.edit({"qk_preload": 2})
    assert store.result.verdict == "ok"
    assert shown(store).startswith("In place of S1 = 1000: ")
    assert "is not exact" in words(page_report(store))
    store.edit({"s1": 2048})
    assert shown(store) == ""


def test_a_fix_keeps_the_caveats_of_the_model_that_it_pads():
    store, _ = opened(Attention())
    load_model(store, json.dumps(PLAIN | {"attn_logit_softcapping": 50, "head_dim": 72}))
    store.edit(store.fix.changes)
    assert (store.setup.config.head_size, "soft-capping" in shown(store)) == (80, True)


def test_a_caveat_from_a_link_stays_text():
    store, _ = opened(Attention(s1=256), "caveat.model.1=<script>alert(1)</script>")
    assert "&lt;script&gt;alert(1)" in page_report(store)


def test_the_commands_report_has_a_models_caveats(tmp_path):
    (tmp_path / "config.json").write_text(CAPPED)
    assert main(["report", "--model", str(tmp_path / "config.json"), "--s1=256", "-o", str(tmp_path / "r.html")]) == 0
    assert "Not modelled: logit soft-capping" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_a_report_has_the_figures_of_edited_chips():
    store, _ = opened(Attention(s1=512))
    store.pin(Setup(store.setup.config, edited_chip(preset("910B3"), {"launch_us": 7.25})))
    store.load(chip=edited_chip(CHIP, {"mhz": 1234}))
    report = words(page_report(store))
    assert f"mhz1234 MHz{CHIP.mhz:g} MHz" in report
    assert "The baseline’s chip, 910B3 edited" in report
    assert "launch_us7.25 µs" in report


def test_reset_keeps_the_revision():
    store, _ = opened(Attention(revision="2026-08", s1=2048))
    store.reset_constants()
    assert store.setup.config == Attention(revision="2026-08")


def test_fields_that_a_tiling_froze_are_named_until_they_are_automatic_again():
    page = Page(start := Matmul(m=256, n=256, k=256), "files")
    assert page.upload("Load a tiling", {"tiling.json": page.save("Save tiling JSON")}) == ""
    page.store.edit({"tile_m": 64})
    assert "no longer follow the tile" in page.text
    page.store.load(start)
    assert "no longer follow the tile" not in page.text
