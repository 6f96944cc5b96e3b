"""Works out a run's `Study` in the background, step by step, for the parts that show it."""

from typing import Any

import param

from explorer.markup.source import source_pane
from explorer.state import AFTER_THE_REPAINT, Store
from explorer.study import Study, begun
from sim import Result


class Studying(param.Parameterized):
    """It works only between `start` and `stop`, and stops by itself when the settings change."""

    study: Study | None = param.Parameter(doc="Of the last result, as far as it has got.")  # type: ignore[assignment]
    renewed: Any = param.Event(doc="Another result has come, whose study is on its way.")

    def __init__(self, store: Store) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._store, self._label = store, ""
        store.param.watch(lambda _: self.stop(), "setup")

    def __str__(self) -> str:
        return self._label

    def start(self, result: Result) -> None:
        self.stop()
        if self.study and self.study.result is result:
            self._arrived(self.study)
            return

        def read(_: object) -> Study:
            source_pane(study := begun(result, self.study))  # colours the text, off the event loop
            return study

        self.param.trigger("renewed")
        self._label = "Reading the source"
        self._store.jobs.start(self, read, self._arrived)

    def stop(self) -> None:
        self._store.jobs.cancel(self, self._go_on)

    def _arrived(self, study: Study) -> None:
        if study is not self.study:
            self.study = study
        if study.steps_taken:
            self._go_on()
        else:
            self._store.jobs.later(self._go_on, AFTER_THE_REPAINT)

    def _go_on(self) -> None:
        if self.study and (step := self.study.next_step):
            self._label = step.label
            self._store.jobs.start(self, self.study.advanced, self._arrived)
