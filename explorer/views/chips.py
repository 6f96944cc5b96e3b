"""Several chips side by side, and a chip to edit."""

import functools
from collections.abc import Callable
from typing import Any

import panel as pn

from explorer.charts.chip_times import ChipTimes
from explorer.links import edited_chip, figure_value
from explorer.markup.elements import heading, microseconds, note, table, verdict_chip
from explorer.state import Store
from explorer.views.upload import Files, upload
from explorer.views.view import View
from explorer.views.widgets import column, control, download, explained_switch, html, on_edit, toolbar
from sim import Chip, Result, simulate
from sim.chips import dump_chip, featured, parse_chip, preset
from sim.chips.model import ESTIMATE, FITTED_TO_USER, INHERITED, Figure
from sim.progress import Progress

_AT_FIRST = ["910B1", "910B2", "910B3", "910B4", "950PR_9589"]


class ChipsView(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.times, self._table, self._marks = ChipTimes(), html(), html()
        self._chosen = control(
            pn.widgets.CheckBoxGroup, options=featured(), value=_AT_FIRST, inline=True, sizing_mode="stretch_width"
        )
        on_edit(self._chosen, self._changed)
        self._setters: dict[str, Callable[[Chip], None]] = {}
        inputs = [self._input(name, figure) for name, figure in Chip.figures().items() if name != "arch"]
        files = toolbar(
            download(store, "Save this chip", "chip.toml", lambda: dump_chip(store.setup.chip)),
            upload(store, "Load a .toml or a platform .ini", self._receive),
        )
        self.layout = column(
            self._chosen,
            self.pane(self.times),
            self._table,
            html(heading("What if")),
            files,
            toolbar(*inputs),
            self._marks,
        )

    def _input(self, name: str, figure: Figure) -> Any:
        edit = functools.partial(self._edit, name)
        if figure.kind is bool:
            layout, set_on = explained_switch(name, figure.doc, 232, edit)
            self._setters[name] = lambda chip: set_on(getattr(chip, name))
            return layout
        label = f"{name} ({figure.unit})" if figure.unit else name
        widget = control(pn.widgets.TextInput, label=label, width=220)
        set_text = on_edit(widget, lambda text: edit(figure_value(name, text)))

        def show(chip: Chip) -> None:
            set_text(f"{getattr(chip, name):.12g}")
            widget.description = f"{figure.doc} Source: {chip.sources.get(name, 'not given')}."

        self._setters[name] = show
        return widget

    def _edit(self, name: str, value: object) -> None:
        with self.store.guard():
            self.store.load(chip=edited_chip(self.store.setup.chip, {name: value}))

    def _receive(self, files: Files) -> None:
        for name, data in files.items():
            self.store.load(chip=parse_chip(data, name))

    def refresh(self, result: Result) -> None:
        for setter in self._setters.values():
            setter(result.chip)
        marked = ((word, result.chip.marked(word)) for word in (ESTIMATE, INHERITED, FITTED_TO_USER))
        self._marks.object = table((), ((word, ", ".join(names)) for word, names in marked if names))
        chips = list(dict.fromkeys([result.chip, *map(preset, self._chosen.value)]))

        def run_all(progress: Progress) -> list[Result]:
            results: list[Result] = []
            for chip in chips:
                progress(len(results), len(chips))
                results.append(simulate(result.config, chip))
            return results

        self.store.jobs.start("Running each chip", run_all, self._show)

    def _show(self, results: list[Result]) -> None:
        self.times.show(results)
        rows = (
            (
                r.chip.name,
                f"{r.chip.cube_cores} × {r.chip.mhz:g} MHz",
                verdict_chip(r.verdict),
                microseconds(r.time_us),
                r.evidence if r.time_us else None,
                r.bottleneck if r.verdict == "ok" else note(r.findings[0].message),
            )
            for r in results
        )
        self._table.object = table(("chip", "core groups", "verdict", "time", "evidence", "why"), rows)
