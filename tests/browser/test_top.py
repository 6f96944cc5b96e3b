"""The top of the page, and the bar of questions."""

import re

import pytest
from playwright.sync_api import expect

from sim import Attention, Decode, simulate
from sim.answers.advice import advice, fusion_behind

pytestmark = pytest.mark.browser

OPEN_VIEW = ".fa-tab[aria-selected=true]"


def expect_time(tab, time_us):
    expect(tab.page.locator(".fa-time")).to_have_text(f"{time_us:.2f} µs")


def test_the_top_gives_one_cause_and_each_piece_of_advice_gains_what_its_button_says(tab, app):
    result = simulate(Attention(s1=2048))
    fusing, smaller = advice(result).offers
    cause, rest = result.bottleneck.split(". ", 1)
    tab.open(f"{app}?s1=2048")
    expect(tab.page.locator(".fa-why summary b")).to_have_text(f"{cause}.")
    expect(tab.page.locator(".fa-why p", has_text=rest)).to_be_hidden()
    tab.page.locator(".fa-why .fa-link").click()
    expect(tab.page.locator(".fa-why p", has_text=rest)).to_be_visible()

    buttons = tab.page.locator(".fa-offer")
    expect(buttons).to_contain_text([f"−{fusing.gain:.1%} time a head unvalidated", f"−{smaller.gain:.1%} time"])
    buttons.last.click()
    expect_time(tab, smaller.time_us)
    expect(tab.page).to_have_url(re.compile("cube_s0"))
    tab.page.go_back()
    tab.page.locator(".fa-offer", has_text=f"−{fusing.gain:.1%}").click()
    expect_time(tab, fusing.time_us * fusion_behind(fusing, result).launches)
    expect(tab.page).to_have_url(re.compile("kernel=layer"))
    expect(tab.page.locator(".fa-message")).to_contain_text(f"{fusing.time_us:.2f} µs a head")
    for label, value in (("S0", "128"), ("S1", "2048")):
        expect(tab.page.get_by_label(label, exact=True)).to_have_value(value)

    tab.open(f"{app}?s0=2048&s1=2048&causal_mask=1")
    tab.page.locator(".fa-offer", has_text="longest blocks first").click()
    expect(tab.page.locator(OPEN_VIEW)).to_have_text("Blocks")
    expect(tab.page.locator(".fa-message")).to_contain_text("Edit the kernel")


def test_a_layer_with_idle_groups_opens_decode_on_its_problem(tab, app):
    tab.open(f"{app}?kernel=layer&heads=4&s0=1&s1=16384&ragged=1&pack_heads=1")
    tab.page.locator(".fa-offer", has_text="Split the keys").click()
    expect_time(tab, simulate(Decode(heads=4, s1=16384)).time_us)
    expect(tab.page).to_have_url(re.compile("kernel=decode"))
    tab.page.go_back()
    expect(tab.page.locator(".fa-offer", has_text="Split the keys")).to_be_visible()


def test_an_error_comes_first_and_leads_to_buffers_only_if_a_buffer_is_its_cause(tab, app):
    under, way = tab.page.locator(".fa-under"), tab.page.locator(".fa-way")
    tab.open(f"{app}?s1=1000&head_size=96")
    expect(under.locator("> *").first.locator(".fa-error").first).to_be_in_viewport(ratio=1)
    expect(under.locator(".fa-fix-caveats p", has_text="is not exact")).to_be_in_viewport(ratio=1)

    tab.open(f"{app}?chip=950DT_9571&qk_preload=2&fifo_mode=1")
    expect(under.locator(".fa-finding:not(.fa-remark):visible")).to_have_count(2)
    under.get_by_text("more findings").click()
    expect(under.locator(".fa-more-findings .fa-finding").first).to_be_visible()

    tab.open(f"{app}?chip=910A")
    expect(tab.page.locator(".fa-verdict")).to_have_text("rejected")
    expect(under.get_by_role("button", name="Fix")).to_be_visible()
    expect(way).to_have_count(0)
    expect(tab.page.locator(".fa-stage")).not_to_contain_text("Buffers")
    tab.open(f"{app}?s1=4096&tile_s1=1024&head_size=256")
    way.click()
    expect(tab.page.locator(OPEN_VIEW)).to_have_text("Buffers")
    tab.until("overflows", "model.get_length() > 0")


def test_a_question_leads_back_to_its_last_view_also_by_the_keyboard(tab, app):
    tab.open(f"{app}?tab=buffers")
    expect(tab.page.locator(".fa-question")).to_have_count(5)
    tab.page.get_by_role("button", name="Size a model").click()
    expect(tab.page).to_have_url(f"{app}?tab=lengths")
    tab.click("Why")
    expect(tab.page.locator(OPEN_VIEW)).to_have_text("Buffers")
    tab.page.locator(OPEN_VIEW).focus()
    for key in ("Shift+Tab", "Enter"):
        tab.page.keyboard.press(key)
    expect(tab.page.locator(OPEN_VIEW)).to_have_text("Stalls")
    expect(tab.page.locator(OPEN_VIEW)).to_be_focused()
