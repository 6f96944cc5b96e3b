import io

import numpy as np
import pytest
from bokeh.embed import components
from bokeh.resources import Resources
from playwright.sync_api import expect

from explorer.charts.matrix import Matrix
from sim import Attention, simulate

pytestmark = pytest.mark.browser


def drawn(tab, chart):
    tab.until(chart, "Bokeh.index.find_one(model)?.has_finished()")


def until_true(tab, act, holds):
    """A chart may still move under the pointer while the page is laid out, so an action is repeated."""
    for _ in range(60):
        act()
        try:
            return holds()
        except AssertionError:
            continue
    return holds()


def expect_hover(tab, chart, x, y, text):
    def hover():
        tab.page.mouse.move(0, 0)
        tab.page.mouse.move(*tab.point(chart, x, y))

    tooltip = tab.page.locator(".bk-tooltip-content:visible").first
    until_true(tab, hover, lambda: expect(tooltip).to_have_text(text, timeout=500))


def open_alone(tab, chart, path):
    """With Bokeh's core alone: once Panel is imported, `file_html` would link its scripts too."""
    (bokeh, *_), (script, div) = Resources(mode="inline", components=["bokeh"]).js_raw, components(chart.painted())
    head = f'<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,"><script>{bokeh}</script>'
    path.write_text(head + div + script, encoding="utf-8")
    tab.page.goto(path.as_uri())
    tab.page.wait_for_function("window.Bokeh?.documents[0]?.is_idle")


def add_file(tab, name, array):
    np.save(content := io.BytesIO(), array)
    tab.page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": content.getvalue()})


def test_a_matrix_hover_gives_the_cell_under_the_pointer_as_it_is(tab, tmp_path):
    values, matrix = np.array([[17.91, -np.inf], [np.nan, np.inf], [-3, 0.5]]), Matrix()
    matrix.show("Scores", values, scale_like=np.array([0, 11.04]), masks=True)
    open_alone(tab, matrix, tmp_path / "small.html")
    for (row, column), said in np.ndenumerate([["17.91", "masked"], ["NaN", "infinity"], ["-3", "0.5"]]):
        expect_hover(tab, "Matrix", column + 0.9, row + 0.9, f"row {row}, column {column}: {said}")


def test_a_shrunk_matrix_names_the_cells_that_a_pixel_stands_for(tab, tmp_path):
    values, matrix = np.zeros((2, 601)), Matrix()
    values[1, 301], values[0, 600], values[0, 30] = 7, 2, -np.inf
    matrix.show("Output", values)
    open_alone(tab, matrix, tmp_path / "large.html")
    expect_hover(tab, "Matrix", 301.5, 1.5, "row 1, columns 300–302: largest 7")
    expect_hover(tab, "Matrix", 600.3, 0.5, "row 0, column 600: largest 2")
    expect_hover(tab, "Matrix", 31.5, 0.5, "row 0, columns 30–32: −infinity")


def test_a_drag_zooms_the_wheel_scrolls_and_reset_returns_to_the_current_run(tab, app):
    tab.open(app)
    tab.show("Stalls")
    tab.until("breakdown", "model.get_length() > 0")
    tab.enter("S1", 4096)
    length = simulate(Attention(s1=4096)).kernel_us
    whole = f"model.x_range.start === 0 && Math.abs(model.x_range.end - {length}) < 1e-6"
    tab.until("Breakdown", whole)
    expect(tab.page.get_by_text("no such chip was measured")).to_be_visible()  # the what-ifs move the chart
    tab.settle()
    drawn(tab, "Breakdown")

    def drag():
        tab.page.mouse.move(*tab.point("Breakdown", 0.3 * length, 3))
        tab.page.mouse.down()
        tab.page.mouse.move(*tab.point("Breakdown", 0.6 * length, 5), steps=3)
        tab.page.mouse.up()

    drag()
    tab.until("Breakdown", f"model.x_range.span < {length / 2}")
    # Its own button: that of a chart which the pointer has just left is still fading out.
    chart = tab.page.evaluate_handle("Bokeh.index.find_one(Bokeh.documents[0].get_model_by_name('Breakdown')).el")
    chart.as_element().query_selector(".bk-tool-icon-reset").click()
    tab.until("Breakdown", whole)

    tab.page.mouse.move(*tab.point("Breakdown", length / 2, 5))
    top = "Bokeh.index.find_one(model).el.getBoundingClientRect().top"
    before = tab.model("Breakdown", top)
    tab.page.mouse.wheel(0, 200)
    tab.until("Breakdown", f"{top} < {before}")
    assert tab.model("Breakdown", whole)


def test_tensors_come_one_at_a_time_and_errors_leave_with_their_cause(tab, app):
    tab.open(f"{app}?s0=32&cube_s0=32&s1=512&head_size=32&qk_preload=2")
    tab.show("Numerics")
    outcome, random = tab.page.locator(".fa-table", has_text="replay"), np.random.default_rng(0)
    expect(outcome).to_contain_text("pattern normal, seed 0")
    tab.enter("Row", 32)
    expect(tab.page.get_by_label("Row", exact=True)).to_have_attribute("aria-invalid", "true")
    expect(tab.page.locator(".fa-field .fa-message")).to_have_text("row must be at most 31")

    add_file(tab, "q.npy", random.normal(size=(32, 32)))
    expect(tab.page.get_by_text("Your files: q.npy. Still missing: kt.bin")).to_be_visible()
    expect(outcome).to_have_count(0)
    add_file(tab, "v.npy", random.normal(size=(512, 32)))
    expect(tab.page.get_by_text("Your files: q.npy, v.npy.")).to_be_visible()
    add_file(tab, "k.npy", random.normal(size=(512, 32)))
    expect(outcome).to_contain_text("your files: q.npy, k.npy, v.npy")

    tab.enter("S1", 1024)
    error = tab.page.get_by_text("k.npy has the wrong size")
    expect(error).to_be_visible()
    expect(outcome).to_have_count(0)
    tab.click("Forget the files")
    expect(outcome).to_contain_text("pattern normal")
    expect(error).to_have_count(0)


def test_blocks_buffers_and_compare_give_their_figures(tab, app):
    result = simulate(Attention(s0=512, causal_mask=True))
    start, end = result.trace.launch.blocks.start[3], result.trace.launch.blocks.end[3]
    tab.open(f"{app}?s0=512&causal_mask=1")
    tab.click("Pin as baseline")
    tab.show("Compare")
    expect(tab.page.locator(".fa-columns")).to_contain_text(f"global traffic{sum(result.gm_bytes.values()):,} B")

    tab.show("Blocks")
    tab.until("longest", "model.data.group[0] === 3")
    drawn(tab, "Overview")
    said = f"block 3 on group 3: {end - start:.2f} µs, from {start:.2f} to {end:.2f}"
    expect_hover(tab, "Overview", (start + end) / 2, 3, said)

    tab.show("Buffers")
    tab.until("lives", "model.get_length() > 20")
    drawn(tab, "SlotLives")
    begin, end, top = (tab.model("lives", f"model.data.{name}[0]") for name in ("begin", "end", "top"))
    said = f"L1: Q, slot 0: tile 0, live from {begin:.3f} to {end:.3f} µs"
    expect_hover(tab, "SlotLives", (begin + end) / 2, top + 5, said)
    tab.enter("HEAD_SIZE", 256)
    tab.until("overflows", "model.data.text.some((text) => text.startsWith('UB overflows by'))")
    tab.until("SlotLives", "!model.visible")
