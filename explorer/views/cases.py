"""Cases from a file or from pasted text, each with its time on the selected chip."""

import dataclasses
import functools

from markupsafe import Markup

from explorer.examples import DEFAULT_KERNEL
from explorer.markup.elements import evidence_words, microseconds, note, notes, table, verdict_chip
from explorer.state import Store
from explorer.views.answer import Answer
from explorer.views.clickable import Clickable
from explorer.views.field import Field
from explorer.views.upload import Files, upload
from explorer.views.widgets import column, row
from explorer.wording import for_the_page
from sim import Chip, InputError, Result, simulate
from sim.answers.run import check_sizes
from sim.chips import preset
from sim.formats.cases import Case, parse_cases
from sim.lang.config import Config
from sim.offers.forms import OtherChip
from sim.search.sweep import Point
from sim.support.files import decode
from sim.support.progress import Progress

_MOST_CASES = 200


class Cases:
    """The first case is loaded at once, and any other by a click on its row."""

    def __init__(self, store: Store) -> None:
        self._store, self._origin = store, ""
        self._cases: list[Case] = []
        self._selected = self._brought = store.setup.chip  # the user's own choice, and the one that a row has loaded
        store.param.watch(self._follow_chip, "setup")
        self._reading: Answer[tuple[str, list[Case]]] = Answer(
            store, "Reading the file", lambda: store.setup, lambda found: self._list(*found) if found else None
        )
        self._times: Answer[list[Result]] = Answer(
            store, "Running the cases", lambda: (self._selected, store.start), self._draw
        )
        self.picker = upload(store, "A saved configuration, CSV, or generated_cases", self._receive)
        self.picker.param.watch(lambda _: self._reading.drop(), "refusal")
        self.pasted = Field(
            "Or paste case strings or LaunchTFA<…> lines",
            self._paste,
            hint="Or run.sh commands. Enter loads them. Shift+Enter starts a new line.",
            rows=2,
            width=440,
        )
        self.table = Clickable(lambda key: self._load(int(key)))
        self.picker.margin = (20, 6, 4, 6)  # level with the box beside it
        self.layout = column(
            row(column(self.picker, sizing_mode=None), self.pasted),
            self._reading.status,
            self.table,
            self._times.status,
        )

    def run(self) -> None:
        """Work out the times, unless they stand."""
        if not self._cases:
            return
        if self._times.stands:
            self._draw(self._times.value)  # a replay may have overruled a verdict
            return
        cases, chip = self._cases, self._selected

        def work(progress: Progress) -> list[Result]:
            results: list[Result] = []
            for case in cases:
                progress(len(results), len(cases))
                results.append(simulate(self._store.newest(case.config)[0], self._chip_of(case, chip)))
            return results

        self._times.ask(work)

    def _follow_chip(self, *_: object) -> None:
        if (chip := self._store.setup.chip) != self._brought:
            self._selected = self._brought = chip

    def _chip_of(self, case: Case, selected: Chip) -> Chip:
        # Never load_chip: a case must not name a file on the server.
        return case.chip_for(selected, lambda name: self._store.own_chips.get(name) or preset(name))

    def _parse(self, text: str, origin: str, base: Config, chip: Chip) -> tuple[str, list[Case]]:
        read = functools.partial(_read, text, origin, chip)
        base = base if base.constants() else DEFAULT_KERNEL()
        try:
            cases = read(base)
        except InputError:
            own = self._store.start.config  # the file may have been saved from the user's kernel
            if own.is_builtin or own.kernel == base.kernel or own.kernel not in text:
                raise
            cases = read(own)
        if len(cases) > _MOST_CASES:
            raise InputError(f"{origin} has {len(cases):,} cases; the page takes {_MOST_CASES}, the command line more")
        points = [Point(case.config, self._chip_of(case, chip)) for case in cases]
        check_sizes(point for point in points if point.config.is_builtin)  # a user's code runs only in a job
        return origin, cases

    def _receive(self, files: Files) -> None:
        self._reading.drop()
        ((name, data),) = files.items()
        text, setup = decode(data, name), self._store.setup
        self._reading.ask(lambda _: self._parse(text, name, *setup))

    def _paste(self, text: str) -> None:
        self._reading.drop()
        if text.strip():
            self._list(*self._parse(text, "the pasted text", *self._store.setup))

    def _list(self, origin: str, cases: list[Case]) -> None:
        self._times.drop()
        self._selected = self._store.setup.chip
        self._origin, self._cases, self.picker.refusal = origin, cases, {"cause": ""}
        self._draw(None)
        self._load(0)
        self.run()

    def _load(self, number: int) -> None:
        for case in self._cases[number : number + 1]:
            self._brought = self._chip_of(case, self._selected)
            self._store.load(case.config, self._brought)
            self._brought = self._store.setup.chip  # the same, unless the case was refused

    def _draw(self, results: list[Result] | None) -> None:
        remarks = [[*map(for_the_page, case.notes), *_supplied(case)] for case in self._cases]
        shared = [remark for remark in remarks[0] if all(remark in others for others in remarks)]
        rows = (
            (
                f"{number + 1}. {case.name or case.config.describe()}",
                *(_outcome(self._store.replays.judged(results[number])) if results else ["…"] * 4),
                notes(remark for remark in remarks[number] if remark not in shared),
            )
            for number, case in enumerate(self._cases)
        )
        titles = ("case", "chip", "verdict", "time", "evidence", "notes")
        self.table.object = (
            note(f"From {self._origin}. Click a row to load it.") + notes(shared) + table(titles, rows, clickable=True)
        )


def _read(text: str, origin: str, chip: Chip, base: Config) -> list[Case]:
    """A command for another kind of chip brings one along."""
    try:
        return parse_cases(text, base, origin, own_defaults=True, chip=chip)
    except OtherChip as refusal:
        other = preset(refusal.preset)
    said = f"The command is not for {chip.name}, so {other.name} is taken."
    cases = parse_cases(text, base, origin, own_defaults=True, chip=other)
    return [dataclasses.replace(case, chip=other.name, notes=(said, *case.notes)) for case in cases]


def _outcome(result: Result) -> tuple[str, Markup, str | None, str | None]:
    evidence = evidence_words(result.evidence) if result.time_us else None
    return result.chip.name, verdict_chip(result), microseconds(result.time_us), evidence


def _supplied(case: Case) -> list[str]:
    values = {name: getattr(case.config, name) for name in case.supplied}
    return [f"Not stated there, so taken from the sidebar on loading: {case.config.spell(values)}."] * bool(values)
