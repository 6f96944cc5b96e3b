"""Several chips side by side, and a chip to edit."""

import functools
from collections.abc import Callable
from typing import Any

import panel as pn

from explorer.charts.chip_times import ChipTimes
from explorer.links import figure_value
from explorer.markup.elements import evidence_words, heading, microseconds, note, table, tag, verdict_chip
from explorer.own_chips import apart_from, working_copy
from explorer.state import Store
from explorer.views.answer import Answer
from explorer.views.clickable import Clickable
from explorer.views.field import Field
from explorer.views.upload import Files, upload
from explorer.views.view import View
from explorer.views.widgets import Fold, column, control, download, explained_switch, html, on_edit, toolbar
from explorer.wording import for_the_page
from sim import Chip, Result, simulate
from sim.chips import dump_chip, featured, parse_chip, preset
from sim.chips.chip import ESTIMATE, FITTED_TO_USER, INHERITED, Figure
from sim.support.progress import Progress

_AT_FIRST = ["910B1", "910B2", "910B3", "910B4", "950PR_9589"]
_FOREMOST = {
    "cube_cores": "Core groups",
    "mhz": "Clock (MHz)",
    "hbm_gb_s": "Memory bandwidth (GB/s)",
    "pool_rate": "L2 bandwidth (bytes/cycle)",
    "launch_us": "Launch cost (µs)",
}


class ChipsView(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.times, self._table, self._marks = ChipTimes(), Clickable(self._load), html()
        self._listed: list[Chip] = []
        self._shown: Chip | None = None  # in the fields
        self._results: Answer[list[Result]] = Answer(
            store, "Running each chip", lambda: (store.setup.config, self._chips()), lambda _: self._draw()
        )
        self._results.status.min_height = 22  # or the fields below would jump at each edit
        self._chosen = control(
            pn.widgets.CheckBoxGroup, options=featured(), value=_AT_FIRST, inline=True, sizing_mode="stretch_width"
        )
        on_edit(self._chosen, self._choose)
        self._setters: dict[str, Callable[[Chip], None]] = {}
        figures = Chip.figures()
        foremost = [self._input(name, figures[name]) for name in _FOREMOST]
        others = [self._input(name, each) for name, each in figures.items() if name not in (*_FOREMOST, "arch")]
        files = toolbar(
            download(store, "Save this chip", "chip.toml", lambda: dump_chip(store.setup.chip)),
            upload(store, "Load a .toml or a platform .ini", self._receive),
        )
        self.layout = column(
            self._chosen,
            self.pane(self.times),
            self._table,
            self._results.status,
            html(heading("What if") + note("An edit makes a copy of the chip on show, and runs on that.")),
            toolbar(*foremost),
            Fold("All other figures", toolbar(*others), self._marks).layout,
            files,
        )
        store.param.watch(self._follow, "setup")
        self._follow()

    def _input(self, name: str, figure: Figure) -> Any:
        edit = functools.partial(self._edit, name)
        if figure.kind is bool:
            layout, set_on = explained_switch(name, figure.doc, 232, edit)
            self._setters[name] = lambda chip: set_on(getattr(chip, name))
            return layout
        label = _FOREMOST.get(name) or (f"{name} ({figure.unit})" if figure.unit else name)

        def enter(text: str) -> None:
            edit(figure.parse(_FOREMOST.get(name, name), figure_value(name, text)))  # a refusal names the field

        field = Field(label, enter, width=170 if name in _FOREMOST else 220)
        self._setters[name] = lambda chip: field.put(
            f"{getattr(chip, name):.12g}", hint=f"{name}: {figure.doc} Source: {chip.sources.get(name, 'not given')}."
        )
        return field

    def _edit(self, name: str, value: object) -> None:
        self.store.load(chip=working_copy(self.store.own_chips, self.store.setup.chip, {name: value}))

    def _receive(self, files: Files) -> None:
        for name, data in files.items():
            self.store.load(chip=apart_from(self.store.own_chips, parse_chip(data, name)))

    def _load(self, key: str) -> None:
        for chip in self._listed[int(key) : int(key) + 1]:
            self.store.load(chip=chip)

    def _chips(self) -> list[Chip]:
        """In an order that a click on a row leaves as it is."""
        chips = [*map(preset, self._chosen.value), *self.store.own_chips.values(), self.store.setup.chip]
        return list(dict.fromkeys(chips))

    def _choose(self, _: object) -> None:
        self._results.review()
        self._changed()

    def _follow(self, *_: object) -> None:
        if (chip := self.store.setup.chip) == self._shown:
            return
        self._shown = chip
        for setter in self._setters.values():
            setter(chip)
        marked = ((word, chip.marked(word)) for word in (ESTIMATE, INHERITED, FITTED_TO_USER))
        self._marks.object = table((), ((word, ", ".join(names)) for word, names in marked if names))
        self._draw()

    def refresh(self, result: Result) -> None:
        if self._results.stands:
            self._draw()  # a replay may have overruled a verdict
            return
        chips = self._chips()

        def run_all(progress: Progress) -> list[Result]:
            results: list[Result] = []
            for chip in chips:
                progress(len(results), len(chips))
                results.append(simulate(result.config, chip))
            return results

        self._results.ask(run_all)

    def _draw(self) -> None:
        self._listed, results = self._chips(), (self._results.value if self._results.stands else None) or []
        results = list(map(self.store.replays.judged, results))
        self.times.show([chip.name for chip in self._listed], results)
        rows = (
            (
                tag("b", "", chip.name) if chip == self.store.setup.chip else chip.name,
                f"{chip.cube_cores} × {chip.mhz:g} MHz",
                *(_outcome(results[number]) if results else ["…"] * 4),
            )
            for number, chip in enumerate(self._listed)
        )
        titles = ("chip", "core groups", "verdict", "time", "evidence", "why")
        self._table.object = table(titles, rows, clickable=True) + note("Click a row to load that chip.")


def _outcome(result: Result) -> tuple[object, ...]:
    return (
        verdict_chip(result),
        microseconds(result.time_us),
        evidence_words(result.evidence) if result.time_us else None,
        result.bottleneck if result.verdict == "ok" else note(for_the_page(result.findings[0].message)),
    )
