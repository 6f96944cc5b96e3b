"""A layer, tuned at each of several lengths."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from explorer.charts.chart import Chart
from explorer.charts.lengths import LengthChart, Sample
from explorer.charts.scatter import Point
from explorer.markup.elements import legend, microseconds, note, notes, table
from explorer.palette import NEUTRAL, SERIES
from explorer.state import Store
from explorer.views.answer import Answer
from explorer.views.clickable import Clickable
from explorer.views.field import Field
from explorer.views.upload import Files, upload
from explorer.views.widgets import button, cancel_button, column, html, row, toolbar
from explorer.wording import for_the_page
from sim import InputError
from sim.formats.cases import parse_cases
from sim.formats.models import Model, model_of, parse_lengths
from sim.lang.config import Config, brief_value
from sim.offers.facts import EVIDENCE_NOTES
from sim.search.lengths import Length, shared_remarks, tune_lengths, tuned_cells, varied_constants
from sim.support.files import decode

_MOST_LENGTHS = 24
_BEST, _RIVALS = NEUTRAL, SERIES[:2]
_START = "Tune each length"


class Lengths:
    def __init__(self, store: Store, pane: Callable[[Chart], Any]) -> None:
        self._store, self._varied = store, list[str]()
        outdated = f"The table was for another layer. Click “{_START}” for this one."
        self.tuned: Answer[list[Length]] = Answer(store, "Tuning each length", self._question, self._show, outdated)
        self.typed = Field(
            "Lengths",
            self._typed,
            text="256, 512, 1024",
            hint="A number is a prefill, with S0 = S1. 512x8192 is 512 rows on 8192 keys, and 1x8192 a decoding step.",
            width=220,
        )
        self.picker = upload(store, "Or a CSV of lengths", self._receive)
        self.times = LengthChart("Time against length", "time (µs)")
        self.shares = LengthChart("Share of the cubes' peak", "%")
        self.table, self._legend, self._reading = Clickable(self._load), html(), html()
        self._plots = column(row(pane(self.times), pane(self.shares)), self._legend, visible=False)
        controls = toolbar(
            self.typed, button(_START, self._start, primary=True), cancel_button(store, self.tuned), self.picker
        )
        self.layout = column(controls, self._reading, self.tuned.status, self.table, self._plots)

    @property
    def _model(self) -> Model:
        return model_of(self._store.setup.config, self._store.model)

    @property
    def _layer(self) -> Config:
        return self._model.layer

    def _question(self) -> object:
        """Loading a row leaves it as it is."""

        def problem(config: Config) -> object:
            names = (name for name, spec in config.constants().items() if spec.group == "Problem")
            return type(config), {name: getattr(config, name) for name in names if name not in self._varied}

        return *map(problem, self._model), self._store.setup.chip

    def _parse(self, text: str) -> list[Config]:
        return _few(parse_lengths(text, self._layer))

    def _typed(self, text: str) -> None:
        """Where a comma might have grouped thousands, say how it was read."""
        self._reading.object = ""
        shapes = [(each.as_dict()["s0"], each.as_dict()["s1"]) for each in self._parse(text)]
        lengths = [f"{rows}x" * (rows != keys) + str(keys) for rows, keys in shapes]
        if re.search(r"\d,\d{3}(?!\d)", text):
            self._reading.object = note(f"Read as {len(lengths)} lengths: {', '.join(lengths)}.")

    def _start(self) -> None:
        if not self.typed.error:
            try:
                self._ask(self._parse(self.typed.text))
            except InputError as error:
                self.tuned.refuse(str(error))

    def _receive(self, files: Files) -> None:
        ((name, data),) = files.items()
        base = self._layer
        configs = _few([case.config for case in parse_cases(decode(data, name), base, name)])
        if any(type(config) is not type(base) for config in configs):
            raise InputError(f"{name} is of another kernel than {base.kernel}")
        self._ask(configs)

    def _ask(self, configs: Sequence[Config]) -> None:
        model, chip = self._model, self._store.setup.chip
        self._store.model = model
        self._varied = list(dict.fromkeys(["s0", "s1", *varied_constants([model.layer, *configs])]))
        self.tuned.ask(lambda progress: tune_lengths(configs, chip, progress, model))

    def _load(self, key: str) -> None:
        for each in (self.tuned.value or [])[int(key) : int(key) + 1]:
            self._store.load(each.best.config if each.best else each.tuning.config)

    def _show(self, rows: list[Length] | None) -> None:
        times, shares = list[Sample](), list[Sample]()
        for each in rows or ():
            if each.best:
                times.append(self._sample(each, each.best.time_us, _BEST, f"{each.best.time_us:,.2f} µs at best"))
                share = each.peak_share(each.best)
                shares.append(self._sample(each, 100 * share, _BEST, f"{share:.1%} of the peak"))
            for other, colour in zip(each.beside.values(), _RIVALS, strict=False):
                if us := other.time_us:
                    times.append(self._sample(each, us, colour, f"{us:,.2f} µs with {other.rival.title}"))
        self.times.plot(times)
        self.shares.plot(shares)
        self._plots.visible, self.table.object = bool(times), _markup(rows) if rows else ""
        if rows:
            rivals = zip(rows[0].beside.values(), _RIVALS, strict=False)
            self._legend.object = legend({"the best": _BEST} | {each.rival.title: colour for each, colour in rivals})

    def _sample(self, each: Length, y: float, colour: str, said: str) -> Sample:
        shape = {name: getattr(each.asked, name) for name in self._varied}
        label, rows, keys = f"{each.asked.spell(shape)}: {said}", shape.pop("s0"), shape.pop("s1")
        keys = max(shape.get("lengths") or [keys])
        return Sample(Point(keys, y, colour, label), ("prefill" if rows == keys else rows, *shape.values()))


def _few(configs: list[Config]) -> list[Config]:
    if len(configs) > _MOST_LENGTHS:
        raise InputError(f"the page takes {_MOST_LENGTHS} lengths, not {len(configs):,}; the command line takes more")
    return configs


def _markup(rows: Sequence[Length]) -> str:
    specs, tuned = rows[0].asked.constants(), tuned_cells(rows)
    varied = varied_constants([each.asked for each in rows])
    cells = (
        (
            number,
            *(brief_value(getattr(each.asked, name)) for name in varied),
            microseconds(each.best.time_us) if each.best else None,
            each.best and f"{each.peak_share(each.best):.1%}",
            *(microseconds(other.time_us) for other in each.beside.values()),
            *tuned[number - 1].values(),
        )
        for number, each in enumerate(rows, 1)
    )
    rivals = (f"with {each.rival.title}" for each in rows[0].beside.values())
    heads = ("row", *(specs[name].label for name in varied), "time", "of peak", *rivals, *tuned[0])
    evidence = (
        f"These times are {e}: {EVIDENCE_NOTES[e]}." for e in {each.best.evidence for each in rows if each.best}
    )
    remarks = notes([*map(for_the_page, shared_remarks(rows)), *evidence])
    return table(heads, cells, clickable=True) + note("Click a row to load it.") + remarks
