import io
import json
import re
from urllib.parse import urlencode

import numpy as np
import pytest
from bokeh.embed import components
from bokeh.resources import Resources
from playwright.sync_api import expect

from explorer.charts.chart import Chart, CodeColours
from explorer.charts.gantt import Gantt
from explorer.charts.matrix import Matrix
from explorer.charts.time_axis import TimeAxis
from explorer.markup.glossary import TERMS
from explorer.palette import cause_colour, stage_colour
from explorer.report import report_html
from sim import Attention, Layer, simulate
from sim.analysis.stalls import frozen_waits, stalls
from sim.kernels.registry import CONFIGS
from sim.program.instructions import LANE_NAMES

pytestmark = pytest.mark.browser
FREEZES = {"s1": 6144, "qk_preload": 13}
# The text of every hover over every bar and point.
HOVERS = """() => [...Bokeh.documents[0].all_models].filter((tool) => tool.type == "HoverTool").flatMap((tool) => {
    const {replace_placeholders} = Bokeh.require("core/util/templating"), [{data_source, glyph}] = tool.renderers;
    const template = [tool.tooltips].flat(2).join(" "), rows = glyph.type == "Image" ? 0 : data_source.get_length();
    const text = (_, index) => replace_placeholders(template, data_source, index, tool.formatters, {index});
    return Array.from({length: rows}, text);
})"""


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


def colours_at(tab, chart, points):
    """As the canvas has them."""
    read = f"""((view) => {{
        const {{ctx, canvas}} = view.export("png", false), {{x_scale, y_scale}} = view.frame;
        const scale = canvas.width / view.bbox.width;
        return {json.dumps(points)}.map(([x, y]) =>
            [...ctx.getImageData(x_scale.compute(x) * scale, y_scale.compute(y) * scale, 1, 1).data]);
    }})(Bokeh.index.find_one(model))"""
    return ["#{:02X}{:02X}{:02X}".format(*pixel) for pixel in tab.model(chart, read)]


def open_gantt(tab, result, path):
    gantt = Gantt(axis := TimeAxis())
    gantt.show(result)
    axis.fit(gantt.length)
    open_alone(tab, gantt, path)
    return gantt


def add_file(tab, name, array):
    np.save(content := io.BytesIO(), array)
    tab.page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": content.getvalue()})


def test_each_code_is_painted_in_its_own_colour_however_many_there_are(tab, tmp_path):
    chart, palette = Chart(400), [f"#{10 * code:02X}6080" for code in range(20)]
    for count in range(1, len(palette) + 1):
        colours, source = CodeColours("x", palette[:count]), {"x": list(range(count))}
        chart.figure.rect("x", count, 1, 1, source=source, fill_color=colours.spec, line_color=None)
    open_alone(tab, chart, tmp_path / "codes.html")
    points = [(code, count) for count in range(1, len(palette) + 1) for code in range(count)]
    assert colours_at(tab, "Chart", points) == [palette[code] for code, _ in points]


def test_a_layers_bars_have_the_colours_of_their_stages_and_causes(tab, tmp_path):
    result = simulate(Layer())
    trace, gantt = result.trace, open_gantt(tab, result, tmp_path / "layer.html")
    stages, causes, idle = trace.program.stages, trace.launch.causes, stalls(trace)
    assert len(causes) in (9, 11)
    longest = [(idle.cause == code) * (idle.end - idle.begin) for code, _ in enumerate(causes)]
    bars = {
        cause_colour(cause, stages): idle.where([us.argmax()])
        for cause, us in zip(causes, longest, strict=True)
        if us.max() > 0.08
    }
    for code, stage in enumerate(stages):
        bars[stage_colour(stage, stages)] = trace.work.where([((trace.work.stage == code) * trace.work.alone).argmax()])
    bars = {colour: bar for colour, bar in bars.items() if len(colour) == 7}  # opaque
    assert len(bars) >= 9
    points = [(0.6 * bar.begin[0] + 0.4 * bar.end[0] - gantt.start, int(bar.lane[0])) for bar in bars.values()]
    assert colours_at(tab, "Gantt", points) == list(bars)


def test_the_launch_and_the_lanes_explain_themselves(tab, tmp_path):
    result = simulate(Attention())
    open_gantt(tab, result, tmp_path / "attention.html")
    launch = result.time_us - result.kernel_us
    assert tab.model("time", "model.end - model.start") == pytest.approx(result.time_us, abs=0.1)
    expect_hover(tab, "Gantt", -launch / 2, 2, re.compile(f"^launch, {launch:.2f} µs"))

    left, top = tab.point("Gantt", tab.model("time", "model.start"), LANE_NAMES.index("cube.MTE1"))
    tab.page.mouse.move(left - 30, top)
    expect(tab.page.locator(".bk-Figure")).to_have_attribute("title", f"MTE1: {TERMS['MTE1']}")


def test_no_hover_of_a_report_says_nan(tab, tmp_path):
    config = Attention(**FREEZES)  # whose waits, blocks and slots have no end
    (path := tmp_path / "report.html").write_text(report_html(simulate(config)), encoding="utf-8")
    tab.page.goto(path.as_uri())
    tab.page.wait_for_function("window.Bokeh?.documents[0]?.is_idle")
    said = tab.page.evaluate(HOVERS)
    assert len(said) > 500
    assert [text for text in said if re.search(r"NaN|Infinity|undefined|\?{3}", text)] == []


def test_a_deadlocks_wait_has_no_length(tab, app):
    trace = simulate(Attention(**FREEZES)).trace
    wait = min(frozen_waits(trace), key=trace.steps.begin.__getitem__)
    lane, middle = trace.steps.lane[wait], (trace.steps.begin[wait] + trace.window[1]) / 2 - trace.window[0]
    tab.open(f"{app}?{urlencode(FREEZES)}")
    tab.until("marks", "model.get_length() > 0")
    tab.settle()
    expect_hover(tab, "Gantt", middle, lane, re.compile("^idle for ever: "))
    tab.page.mouse.click(*tab.point("Gantt", middle, lane))
    inspector = tab.page.locator(".fa-inspector")
    expect(inspector).to_contain_text(f"{LANE_NAMES[lane]} waits for ever")
    expect(inspector).not_to_contain_text("µs from")

    last = trace.steps.lane[max(frozen_waits(trace), key=trace.steps.begin.__getitem__)]  # it begins at the freeze
    tab.settle()
    tab.page.mouse.click(*tab.point("Gantt", 1.2 * (trace.window[1] - trace.window[0]), last))
    expect(inspector).to_contain_text(f"{LANE_NAMES[last]} waits for ever")


def test_blocks_follows_from_one_kernel_to_another_and_back(tab, app):
    tab.open(f"{app}?tab=blocks&s0=512")
    tab.until("blocks", "model.get_length() === 4")
    for kernel, source, chart in (("layer", "items", "ItemMap"), ("attention", "blocks", "Overview")):
        tab.page.get_by_label("Kernel", exact=True).select_option(index=list(CONFIGS).index(kernel))
        tab.until(source, "model.get_length() > 0")
        tab.settle()
        assert tab.model(chart, "model.visible && model.x_range.start < 0")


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
    whole = f"model.x_range.start < 0 && Math.abs(model.x_range.end - {length}) < 1e-6"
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
