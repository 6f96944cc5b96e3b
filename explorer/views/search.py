"""Tuning, and a map over any two constants."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import panel as pn
from bokeh.models import ColumnDataSource

from explorer.charts.scatter import Point, Scatter
from explorer.charts.sweep_map import SweepMap
from explorer.markup.elements import evidence_words, heading, legend, note, notes
from explorer.markup.tuning import WINNER, offered, tuning_markup
from explorer.palette import CHOSEN, NEUTRAL, PALE_NEUTRAL, VERDICTS
from explorer.state import Store
from explorer.updates import updating
from explorer.views.answer import Answer
from explorer.views.clickable import Clickable
from explorer.views.field import Field
from explorer.views.view import View
from explorer.views.widgets import button, cancel_button, column, control, html, on_edit, toolbar
from sim import InputError, Result
from sim.lang.config import Config, Constant, spell_value
from sim.offers.search import Search
from sim.search import sweep
from sim.search.ranking import Tuning
from sim.search.tune import tune
from sim.support.progress import Progress

_MOST_VALUES, _MOST_POINTS = 16, 5000
_KINDS = {"ok": PALE_NEUTRAL, "tied with the fastest": NEUTRAL, WINNER: CHOSEN}
_NOT_OK = {verdict: colour for verdict, colour in VERDICTS.items() if verdict != "ok"}
_KIB = 1024
_PURPOSE = "Tuning keeps the problem and the chip, and looks for the fastest constants that are ok."


class _Map(NamedTuple):
    axes: dict[str, list[str]]  # the values, under the constant's label
    points: list[sweep.Point]
    rows: list[dict[str, Any]]


class _Dot(NamedTuple):
    kind: int  # into _KINDS
    config: Config
    workspace_bytes: int
    time_us: float
    evidence: str

    def drawn(self) -> Point:
        workspace = max(self.workspace_bytes / _KIB, 1)  # the axis is logarithmic
        label = f"{self.config.describe()}: {self.time_us:.2f} µs, {evidence_words(self.evidence)}"
        kind, colour = list(_KINDS.items())[self.kind]
        return Point(workspace, self.time_us, colour, label, 16 if kind == WINNER else 9)


class SearchView(View):
    """An answer stands only while the constants that it did not vary do, so loading a point changes no others."""

    needs_constants = True

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.map = SweepMap()
        self.trade_off = Scatter("Time against workspace", "workspace (KiB)", "time (µs)", tools="tap")
        self._cells: list[Config] = []
        self._dots: list[Config] = []
        self._listed: dict[str, Config] = {}  # by the key of a row or a button
        self._load_on_tap(self.map.source, lambda: self._cells)
        self._load_on_tap(self.trade_off.source, lambda: self._dots)
        self.mapped = Answer(store, "Mapping", self._map_question, self._show_map, _outdated("map", "Map"))
        self._searched: Sequence[str] = ()  # the constants that tuning varies
        self.tuned = Answer(
            store,
            "Tuning",
            lambda: self._setup_without(self._searched),
            self._show_tuning,
            _outdated("tuning", "Tune this shape"),
        )
        self._kind: type[Config] | None = None
        self.axes = [_Axis(label, store, self.mapped.review) for label in ("Across", "Up")]
        self._tune = button("Tune this shape", self._start_tuning, primary=True)
        self._tuning = Clickable(lambda key: store.load(self._listed[key]) if key in self._listed else None)
        self._map_part = column(
            self.pane(self.map),
            html(legend(_NOT_OK, "Click a cell to load it. Darker is faster. Not ok:")),
            visible=False,
        )
        self._dots_part = column(
            html(heading("What was tried")),
            self.pane(self.trade_off),
            html(legend(_KINDS, "Click a point to load it.")),
            visible=False,
        )
        axes = [widget for axis in self.axes for widget in (axis.name, axis.values)]
        self._hint = html(note(_PURPOSE))
        self._mapping = column(html(heading("Or map two constants")), toolbar(*axes, button("Map", self._start_map)))
        self.layout = column(
            toolbar(self._tune, cancel_button(store, self.mapped, self.tuned)),
            self._hint,
            self.tuned.status,
            self._tuning,
            self._mapping,
            self.mapped.status,
            self._map_part,
            self._dots_part,
        )
        store.param.watch(self._follow_kernel, "setup")
        self._follow_kernel()

    def refresh(self, result: Result) -> None:
        """A search starts only on a click."""
        why_not = ["A map needs two constants."] * (len(_mappable(result.config)) < 2)
        try:
            grid = Search.of(result.config, result.chip).grid()
            grid.check()
        except InputError as error:
            self._tune.disabled = True
            why_not.append(f"{error}.")
        else:
            self._searched, self._tune.disabled = grid.names, False
        caveats = [f"Where a point is ok, {result.caveat}."] * bool(result.caveat)
        self._hint.object = notes([*[_PURPOSE] * (not self._tune.disabled), *why_not, *caveats])
        self.tuned.review()

    def _follow_kernel(self, *_: object) -> None:
        config = self.store.setup.config
        if type(config) is self._kind:
            return
        specs, before, self._kind = config.constants(), self._kind, type(config)
        self._tune.disabled = True  # until the result shows what there is to search
        self._mapping.visible = len(_mappable(config)) > 1
        if before and before.kernel == config.kernel and before.constants() == specs:
            return  # another version: the axes stay
        self._drop()
        names = filter(_mappable(config).__contains__, Search.kind_for(config).map_axes(config))
        for axis, name in zip(self.axes, names, strict=False):
            axis.offer(name)

    def _drop(self) -> None:
        self.mapped.drop()
        self.tuned.drop()

    def _setup_without(self, varied: Collection[str]) -> object:
        config, chip = self.store.setup
        return type(config), {name: value for name, value in config.as_dict().items() if name not in varied}, chip

    def _map_question(self) -> object:
        axes = [(axis.name.value, axis.listed) for axis in self.axes]
        return axes, self._setup_without(dict(axes))

    def _load_on_tap(self, source: ColumnDataSource, configs: Callable[[], Sequence[Config]]) -> None:
        def tapped(attr: str, old: Sequence[int], new: Sequence[int]) -> None:
            if not len(new):
                return
            with updating():
                source.selected.indices = []  # or a second click would change nothing
                if (topmost := max(new)) < len(configs()):
                    self.store.load(configs()[topmost])

        source.selected.on_change("indices", tapped)

    def _start_map(self) -> None:
        config, chip = self.store.setup
        if any(axis.values.error for axis in self.axes):
            return
        vary = {axis.name.value: axis.listed for axis in self.axes}

        def work(progress: Progress) -> _Map:
            if len(vary) < 2:
                raise InputError("choose two different constants for the map")
            points = [sweep.Point(each, chip) for each in sweep.grid(config, vary)]
            labelled = {config.constants()[name].label: values for name, values in vary.items()}
            return _Map(labelled, points, list(sweep.sweep(points, progress=progress)))

        self._drop()
        self.mapped.ask(work)

    def _show_map(self, found: _Map | None) -> None:
        axes, points, rows = found or _Map({}, [], [])
        self._cells, self._map_part.visible = [point.config for point in points], found is not None
        if found:
            self.map.show(axes, rows)
            evidence = " or ".join(sorted({evidence_words(row["evidence"]) for row in rows if row["time_us"]}))
            self.map.figure.title.text = f"Time on {points[0].chip.name} (µs{', ' * bool(evidence)}{evidence})"
        self._show_trade_off(
            [
                _Dot(0, config, row["workspace_bytes"], row["time_us"], row["evidence"])
                for config, row in zip(self._cells, rows, strict=True)
                if row["verdict"] == "ok"
            ]
        )

    def _start_tuning(self) -> None:
        config, chip = self.store.setup
        self._drop()
        self.tuned.ask(lambda progress: tune(config, chip, progress=progress))

    def _show_tuning(self, tuning: Tuning | None) -> None:
        if tuning is None:
            self._listed, self._tuning.object = {}, ""
            self._show_trade_off([])
            return
        self._listed, self._tuning.object = offered(tuning), tuning_markup(tuning)
        self._show_trade_off(
            [
                _Dot(
                    2 if each is tuning.recommended else each.tied,
                    each.config,
                    each.workspace_bytes,
                    each.time_us,
                    evidence_words(each.evidence),
                )
                for each in tuning.simulated[:_MOST_POINTS]
            ]
        )

    def _show_trade_off(self, dots: list[_Dot]) -> None:
        dots.sort(key=lambda dot: (dot.kind, -dot.time_us))  # the last are drawn on top, and take the click
        self._dots = [dot.config for dot in dots]
        self.trade_off.show([dot.drawn() for dot in dots])
        self._dots_part.visible = bool(dots)


def _outdated(what: str, button_label: str) -> str:
    return f"The {what} was for other settings. Click “{button_label}” for these."


class _Axis:
    """A constant, and the values to try."""

    def __init__(self, label: str, store: Store, changed: Callable[[], object]) -> None:
        self._store, self._changed = store, changed
        self.listed: list[str] = []
        self.name = control(pn.widgets.Select, label=label, width=140)
        self.values = Field(f"{label}: values", self._read, width=160)
        self._set_name = on_edit(self.name, lambda _: self._suggest())

    def offer(self, name: str) -> None:
        self._set_name(name, options={spec.label: key for key, spec in _mappable(self._store.setup.config).items()})
        self._suggest()

    def _suggest(self) -> None:
        config = self._store.setup.config
        spec, value = config.constants()[self.name.value], getattr(config, self.name.value)
        if isinstance(value, bool):
            values: Sequence[object] = (False, True)
        elif isinstance(value, str):
            first = max(0, min(spec.choices.index(value), len(spec.choices) - _MOST_VALUES))
            values = spec.choices[first : first + _MOST_VALUES]
        else:
            nearby = {value // 4, value // 2, value, 2 * value, 4 * value} if value else {0, 1, 2}
            values = sorted(each for each in nearby if spec.minimum <= each <= spec.maximum)
        self.values.put(", ".join(map(spell_value, values)))
        self._read(self.values.text)

    def _read(self, text: str) -> None:
        spec = self._store.setup.config.constants()[self.name.value]
        values = list(dict.fromkeys(spec.parse(spec.label, word) for word in text.replace(",", " ").split()))
        if not values:
            raise InputError(f"give at least one value of {spec.label}")
        if len(values) > _MOST_VALUES:
            raise InputError(f"a map takes up to {_MOST_VALUES} values a side; the command line takes more")
        self.listed = list(map(spell_value, values))
        self._changed()


def _mappable(config: Config) -> dict[str, Constant]:
    return {name: spec for name, spec in config.constants().items() if not spec.is_list}
