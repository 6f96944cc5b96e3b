"""One HTML file with the verdict and every chart, which needs no server and no network."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jinja2
from bokeh.document import Document
from bokeh.embed import components
from bokeh.resources import Resources
from markupsafe import Markup

from explorer.bundle import asset_text, version
from explorer.charts.breakdown import Breakdown
from explorer.charts.buffer_map import BufferMap
from explorer.charts.causes import Causes, Change, WhatIfs
from explorer.charts.chart import Chart
from explorer.charts.gantt import Gantt
from explorer.charts.items import ITEMS_HINT, ItemMap
from explorer.charts.line_bars import LineBars
from explorer.charts.numerics import SERIES_LEGEND, NumericsCharts, telling_place
from explorer.charts.overview import Overview
from explorer.charts.player import standalone
from explorer.charts.roofline import RooflineChart
from explorer.charts.slot_lives import SlotLives
from explorer.charts.tile_map import TileMap
from explorer.charts.time_axis import TIME_LABEL, TimeAxis
from explorer.charts.tracks import FifoTrack, TrafficTrack
from explorer.inputs import Inputs
from explorer.markup import line_tables, summary, tables
from explorer.markup.chip_figures import chip_figures
from explorer.markup.comparing import pairing, why_different
from explorer.markup.elements import legend, note, tag
from explorer.markup.source import source_pane
from explorer.palette import DARK, LIGHT
from explorer.replays import Replays
from explorer.study import studied
from sim import InputError, Result, Verification
from sim.analysis.breakdown import difference
from sim.analysis.place import place_of
from sim.answers.advice import quick_advice
from sim.answers.likeness import alike
from sim.answers.what_ifs import what_ifs
from sim.chips import presets
from sim.engine.trace import Trace
from sim.offers.facts import Facts

_SINGLE_BARS = 20_000  # a report cannot load more detail later, so it starts with more
_LETTER_PIXELS = 8

Row = Markup | list[Chart]


class _Section(NamedTuple):
    title: str
    rows: list[Row]


class _Replay(NamedTuple):
    outcome: Verification | None
    why_not: Markup = Markup()


def report_html(
    result: Result,
    baseline: Result | None = None,
    title: str | None = None,
    dark: bool = False,
    *,
    inputs: Inputs | None = None,
    replays: Replays | None = None,
    caveats: Sequence[str] = (),
    is_chosen: bool = False,
) -> str:
    """The replays come first, since one that fails changes the verdict. `replays` learns of that.

    With `is_chosen` they are of the block or item in the timeline.
    """
    inputs, replays = inputs or Inputs(), replays or Replays()
    baseline = baseline and alike(baseline, result)
    replay, before = _replay(replays, result, inputs, is_chosen), _Replay(None)
    if baseline and replay.outcome:
        before = _replay(replays, baseline, inputs, is_chosen, "the baseline")
    result, baseline = replays.judged(result), baseline and replays.judged(baseline)
    sections = list(_sections(result, baseline, inputs, replay, before))
    charts = [chart for section in sections for row in section.rows if isinstance(row, list) for chart in row]
    document = Document()  # or Bokeh would consult the current one, which on a server may be a closed tab's
    with document.models.freeze():
        for chart in charts:
            document.add_root(chart.painted(DARK if dark else LIGHT))
    script, divs = components([chart.figure for chart in charts])
    template: jinja2.Template = jinja2.Template(asset_text("report.html"), autoescape=True)
    return template.render(
        title=title or _title(result),
        theme="fa-dark" if dark else "",
        style=Markup("".join(asset_text(f"{name}.css") for name in ("theme", "content", "source"))),
        source_script=Markup(asset_text("source.js")),
        bokeh=[Markup(source) for source in Resources(mode="inline", components=["bokeh"], log_level="warn").js_raw],
        script=Markup(script),
        caveats=caveats,
        headline=summary.headline(result, baseline),
        explanation=summary.explanation(result, quick_advice(result)),
        findings=summary.findings(result) + summary.remarks(result.notes) + summary.proof(result),
        fix=summary.fix_sentence(result),
        sections=sections,
        placed={chart: Markup(div) for chart, div in zip(charts, divs, strict=True)},
        caveat=Facts.kind_for(result.config).caveat,
        version=version(),
    )


def _title(result: Result) -> str:
    config = result.config
    return ", ".join(
        filter(None, [config.kernel * (not config.is_builtin), config.describe(), f"chip {result.chip.name}"])
    )


def _sections(
    result: Result, baseline: Result | None, inputs: Inputs, replay: _Replay, before: _Replay
) -> Iterator[_Section]:
    if result.trace:
        yield _Section(f"Timeline of {place_of(result.trace)}", _timeline(result, result.trace))
    yield _Section("Source", _source(result))
    if result.breakdown and result.trace:
        causes, doublings, found = Causes(), WhatIfs(), what_ifs(result)
        causes.show(result.breakdown, result.trace.program.stages)
        doublings.show(found)
        yield _Section("Where the time goes", [[causes, doublings], summary.what_if(found)])
    if result.pipes:
        breakdown, roofline = Breakdown(), RooflineChart()
        breakdown.show(result)
        roofline.show(result)
        yield _Section("Stalls", [legend(breakdown.legend), [breakdown], [roofline] * roofline.figure.visible])
    if result.trace and result.trace.items:
        items = ItemMap()
        items.show(result.trace)
        yield _Section("Blocks", [[items], note(ITEMS_HINT + " They are sampled." * items.is_sampled)])
    elif result.trace:
        overview, tiles = Overview(), TileMap()
        overview.show(result.trace)
        tiles.show(result)
        yield _Section("Blocks", [[overview], legend(overview.legend), [tiles] * tiles.figure.visible])
    yield _Section("Buffers", _buffers(result))
    yield _Section("Numerical results", _numerics(replay.outcome, inputs) if replay.outcome else [replay.why_not])
    if baseline:
        errors = (before.outcome, replay.outcome) if before.outcome and replay.outcome else None
        compared = tables.comparison(baseline, result, errors, inputs)
        yield _Section(
            "Against the baseline",
            [*_attribution(baseline, result), *_side_by_side(baseline, result), compared, before.why_not],
        )
    yield _Section(f"Constants, on {result.chip.name}", [summary.constants(result), summary.facts(result)])
    for chip in dict.fromkeys(shown.chip for shown in (result, baseline) if shown and shown.chip not in presets()):
        yield _Section(f"The {'' if chip == result.chip else 'baseline’s '}chip, {chip.name}", [chip_figures(chip)])


def _replay(replays: Replays, result: Result, inputs: Inputs, is_chosen: bool, whose: str = "this run") -> _Replay:
    try:
        return _Replay(replays.run_as_shown(result, inputs, is_chosen))
    except InputError as error:
        return _Replay(None, note(f"No replay of {whose} on the inputs ({inputs}): {error}."))


def _timeline(result: Result, trace: Trace) -> list[Row]:
    axis = TimeAxis()
    gantt, fifos, traffic = Gantt(axis, singles=_SINGLE_BARS), FifoTrack(axis), TrafficTrack(axis)
    gantt.show(result)
    fifos.show(trace)
    traffic.show(trace)
    axis.fit(gantt.length or 1)
    fifos.figure.xaxis.axis_label = gantt.time_label
    # Bokeh lines up only the charts of one layout, and a FIFO's name may be long.
    letters = max(map(len, fifos.figure.yaxis[0].major_label_overrides.values()), default=0)
    for chart in (gantt, fifos, traffic):
        chart.figure.min_border_left = max(chart.figure.min_border_left, _LETTER_PIXELS * letters)
    return [tables.gantt_legend(trace), [gantt], standalone(gantt, axis), [fifos], [traffic], tables.traffic_legend()]


def _source(result: Result) -> list[Row]:
    study = studied(result)
    beside = line_tables.floor_and_waste(study), line_tables.dearest_lines(study), line_tables.dearest_callers(study)
    rows: list[Row] = [tag("div", "fa-source", source_pane(study)), *beside]
    if not result.trace:
        return rows
    gantt = Gantt(axis := TimeAxis(), 190)
    gantt.figure.name, gantt.work.name = "Lines", "work of lines"  # the timeline's keep their names
    bars = LineBars(gantt, axis)
    gantt.show(result)
    axis.fit(gantt.length or 1)
    bars.show(study.sources)
    bars.work_without_python(_SINGLE_BARS)
    return [[gantt], *rows]


def _buffers(result: Result) -> list[Row]:
    axis = TimeAxis()
    buffers, lives = BufferMap(), SlotLives(axis, singles=_SINGLE_BARS)
    buffers.show(result)
    lives.show(result.trace)
    axis.fit(lives.length or 1)
    return [[buffers], [lives] * lives.figure.visible, tables.lives_legend(lives.legend), tables.buffer_table(result)]


def _numerics(verification: Verification, inputs: Inputs) -> list[Row]:
    rows: list[Row] = [tables.replay_table(verification, inputs), tables.output_modes(verification, inputs.seed)]
    if verification.replay:
        charts = NumericsCharts()
        charts.show(verification)
        rows.append(charts.whole)
        if place := telling_place(verification):
            charts.show_tile(verification, place.stage, place.tile)
            charts.show_row(verification, place.row)
            rows += [charts.by_tile, legend(SERIES_LEGEND), list(charts.tile)]
    return rows


def _attribution(baseline: Result, result: Result) -> list[Row]:
    if not (result.breakdown and baseline.breakdown and result.trace):
        return []
    chart = Change()
    chart.show(difference(result.breakdown, baseline.breakdown), result.trace.program.stages)
    return [why_different(result, baseline), [chart]]


def _side_by_side(baseline: Result, result: Result) -> list[Row]:
    axis = TimeAxis()
    charts = Gantt(axis, singles=_SINGLE_BARS), Gantt(axis, singles=_SINGLE_BARS, x_label=TIME_LABEL)
    for chart, shown, title in zip(charts, (baseline, result), tables.compared_titles(baseline, result), strict=True):
        chart.show(shown)
        chart.figure.title.text = title
    axis.fit(max(chart.length for chart in charts) or 1)
    timelines: list[Row] = [[chart] for chart in charts if chart.trace]
    return [pairing(baseline, result), *timelines]
