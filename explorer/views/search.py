"""Tuning, and a map over any two constants."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import panel as pn

from explorer.charts.scatter import Point, Scatter
from explorer.charts.sweep_map import SweepMap
from explorer.markup.elements import heading, legend, microseconds, note, notes, table
from explorer.palette import BLUE, GREEN, ORANGE, VERDICTS
from explorer.state import Store
from explorer.views.view import View
from explorer.views.widgets import button, column, control, html, toolbar
from sim import Attention, InputError, Result
from sim.kernels.config import Config, spell_value
from sim.progress import Progress
from sim.search import sweep
from sim.search.tune import tune
from sim.search.tuning import Tuning

_SEARCHING = "Searching"
_MOST_VALUES, _MOST_POINTS = 16, 5000
_FIRST_AXES = {"attention": ("qk_preload", "cv_fifo_size"), "matmul": ("tile_m", "tile_n")}
_KINDS = {"ok": BLUE, "tied with the fastest": GREEN, "recommended": ORANGE}
_NOT_OK = {verdict: colour for verdict, colour in VERDICTS.items() if verdict != "ok"}
_KIB = 1024


class _Dot(NamedTuple):
    kind: int  # into _KINDS
    point: sweep.Point
    workspace_bytes: int
    time_us: float
    evidence: str

    def drawn(self) -> Point:
        workspace = max(self.workspace_bytes / _KIB, 1)  # the axis is logarithmic
        label = f"{self.point.config.describe()}: {self.time_us:.2f} µs, {self.evidence}"
        return Point(workspace, self.time_us, list(_KINDS.values())[self.kind], label)


class SearchView(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.map = SweepMap()
        self.trade_off = Scatter("Time against workspace", "workspace (KiB)", "time (µs)", tools="tap")
        self._cells: list[sweep.Point] = []
        self._dots: list[sweep.Point] = []
        self.map.source.selected.on_change("indices", self._opener(lambda: self._cells))
        self.trade_off.source.selected.on_change("indices", self._opener(lambda: self._dots))
        self._kernel, self._axes = "", (_Axis("Across", store), _Axis("Up", store))
        self._cancel = button("Cancel", lambda: store.jobs.cancel(_SEARCHING), disabled=True)
        store.jobs.param.watch(lambda event: self._cancel.param.update(disabled=_SEARCHING not in event.new), "running")
        self._tune = button("Tune this shape", self._start_tuning, primary=True)
        self._recommended: sweep.Point | None = None
        self._take = button("Load the recommended", lambda: store.load(*self._recommended or ()), visible=False)
        self._tuning = html()
        self._map_part = column(self.pane(self.map), html(legend(_NOT_OK, "Darker is faster. Not ok:")), visible=False)
        self._dots_part = column(self.pane(self.trade_off), html(legend(_KINDS)), visible=False)
        axes = [widget for axis in self._axes for widget in (axis.name, axis.values)]
        self.layout = column(
            toolbar(*axes, button("Map", self._start_map, primary=True), self._tune, self._cancel),
            html(note("Click a cell or a point to load it.")),
            self._map_part,
            self._tuning,
            self._take,
            self._dots_part,
        )

    def refresh(self, result: Result) -> None:
        config = result.config
        self._tune.visible = isinstance(config, Attention)
        if config.kernel != self._kernel:
            self._kernel = config.kernel
            for axis, name in zip(self._axes, _FIRST_AXES.get(config.kernel) or config.constants(), strict=False):
                axis.offer(config, name)

    def _opener(self, points: Callable[[], Sequence[sweep.Point]]) -> Callable[[str, Any, Any], None]:
        return lambda attr, old, new: self.store.load(*points()[new[0]]) if new else None

    def _start_map(self) -> None:
        config, chip = self.store.setup
        with self.store.guard():
            vary = {axis.name.value: axis.listed() for axis in self._axes}
            if len(vary) < 2:
                raise InputError("choose two different constants for the map")
            points = [sweep.Point(each, chip) for each in sweep.grid(config, vary)]
            labelled = {config.constants()[name].label: values for name, values in vary.items()}

            def work(progress: Progress) -> list[dict[str, Any]]:
                return list(sweep.sweep(points, progress=progress))

            self.store.jobs.start(_SEARCHING, work, lambda rows: self._show_map(labelled, points, rows))

    def _show_map(self, axes: dict[str, list[str]], points: list[sweep.Point], rows: list[dict[str, Any]]) -> None:
        self._cells, self.map.source.selected.indices = points, []
        self.map.show(axes, rows)
        evidence = " or ".join(sorted({row["evidence"] for row in rows if row["time_us"]}))
        self.map.figure.title.text = f"Time on {points[0].chip.name} (µs{', ' * bool(evidence)}{evidence})"
        self._map_part.visible, self._take.visible, self._tuning.object = True, False, ""
        self._show_trade_off(
            [
                _Dot(0, point, row["workspace_bytes"], row["time_us"], row["evidence"])
                for point, row in zip(points, rows, strict=True)
                if row["verdict"] == "ok"
            ]
        )

    def _start_tuning(self) -> None:
        config, chip = self.store.setup
        if isinstance(config, Attention):
            self.store.jobs.start(_SEARCHING, lambda progress: tune(config, chip, progress=progress), self._show_tuning)

    def _show_tuning(self, tuning: Tuning) -> None:
        names = list(dict.fromkeys(name for found in tuning.best for name in found.constants))
        rows = (
            (
                *(getattr(found.config, name) for name in names),
                microseconds(found.time_us),
                None if found.gain is None else f"{found.gain:.1%}",
                f"{found.workspace_bytes / _KIB:,.0f} KiB",
                found.evidence,
                "recommended" if found is tuning.recommended else "tied" * found.tied,
            )
            for found in tuning.best
        )
        labels = (tuning.config.constants()[name].label.removeprefix("CV_FIFO_CONS_") for name in names)
        best = table((*labels, "time", "gain", "workspace", "evidence", ""), rows)
        self._tuning.object = heading(f"Tuned: {tuning.config.describe()}") + notes(tuning.summary()) + best
        self._recommended = sweep.Point(tuning.recommended.config, tuning.chip) if tuning.recommended else None
        self._map_part.visible, self._take.visible = False, self._recommended is not None
        self._show_trade_off(
            [
                _Dot(
                    2 if each is tuning.recommended else each.tied,
                    sweep.Point(each.config, tuning.chip),
                    each.workspace_bytes,
                    each.time_us,
                    each.evidence,
                )
                for each in tuning.simulated[:_MOST_POINTS]
            ]
        )

    def _show_trade_off(self, dots: list[_Dot]) -> None:
        dots.sort(key=lambda dot: dot.kind)  # the last are drawn on top
        self._dots, self.trade_off.source.selected.indices = [dot.point for dot in dots], []
        self.trade_off.show([dot.drawn() for dot in dots])
        self._dots_part.visible = bool(dots)


class _Axis:
    """A constant, and the values to try."""

    def __init__(self, label: str, store: Store) -> None:
        self.name = control(pn.widgets.Select, label=label, width=140)
        self.values = control(pn.widgets.TextInput, label=f"{label}: values", width=160)
        self.name.param.watch(lambda _: self._suggest(store.setup.config), "value")

    def offer(self, config: Config, name: str) -> None:
        self.name.param.update(options={spec.label: key for key, spec in config.constants().items()}, value=name)

    def _suggest(self, config: Config) -> None:
        if (spec := config.constants().get(self.name.value)) is None:
            return
        value = getattr(config, self.name.value)
        if isinstance(value, bool | str):
            values: Sequence[object] = spec.choices or (False, True)
        else:
            nearby = {value // 4, value // 2, value, 2 * value, 4 * value} if value else {0, 1, 2}
            values = sorted(each for each in nearby if spec.minimum <= each <= spec.maximum)
        self.values.value = ", ".join(map(spell_value, values))

    def listed(self) -> list[str]:
        values: list[str] = self.values.value.replace(",", " ").split()
        if len(values) > _MOST_VALUES:
            raise InputError(f"a map takes up to {_MOST_VALUES} values a side; the sweep command takes more")
        return values
