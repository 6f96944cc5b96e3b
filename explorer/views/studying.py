"""Works out a run's `Study` in the background, step by step, for the parts that show it."""

import param

from explorer.markup.source import source_pane
from explorer.state import AFTER_THE_REPAINT, Store
from explorer.study import Study, begun
from sim import Result


class Studying(param.Parameterized):
    """It works only between `start` and `stop`, and stops by itself when the settings change."""

    study: Study | None = param.Parameter(doc="Of the last result, as far as it has got.")  # type: ignore[assignment]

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

        self._label = "Reading the source"
        self._store.jobs.start(self, lambda _: _prepared(begun(result, self.study)), self._arrived)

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
        if (study := self.study) and (step := study.next_step):
            self._label = step.label
            self._store.jobs.start(self, lambda progress: _prepared(study.advanced(progress)), self._arrived)


def _prepared(study: Study) -> Study:
    """Fills the caches of the pane's colours and margin, off the event loop."""
    source_pane(study)
    return study
