"""One run has one verdict: a replay that fails on any inputs overrules an `ok`."""

import dataclasses
from collections.abc import Callable
from functools import cached_property

from explorer.inputs import Inputs
from sim import Chip, Result, Verification
from sim.answers.verdict import Proof
from sim.checker.findings import OK, Finding
from sim.lang.config import Config
from sim.support.progress import Progress


class _Overruled(Result):
    """The search for a fix relies on the check, which missed this fault."""

    @cached_property
    def fix(self) -> None:
        return None

    @property
    def fix_in_words(self) -> str:
        return "none, since only that replay shows the fault"


class Replays:
    """Remembers those that fail. `failed` is called at each, in the thread that ran it."""

    def __init__(self, failed: Callable[[], object] = lambda: None) -> None:
        self._failed = failed
        self._failures: dict[tuple[Config, Chip], tuple[list[Finding], Proof | None]] = {}

    def run(
        self,
        result: Result,
        inputs: Inputs,
        progress: Progress | None = None,
        block: int | None = None,
        item: int | None = None,
    ) -> Verification:
        """Of that block or item alone, if one is given."""
        replayed = inputs.replay(result.config, result.chip, progress, block, item)
        if result.verdict == OK != replayed.verdict:
            how = f"Found by a replay{' of all blocks' * inputs.all_blocks} on these inputs ({inputs})."
            findings = [
                each if each.verdict == OK else dataclasses.replace(each, message=f"{each.message} {how}")
                for each in replayed.findings
            ]
            self._failures[result.config, result.chip] = findings, replayed.proof
            self._failed()
        return replayed

    def run_as_shown(
        self, result: Result, inputs: Inputs, is_chosen: bool, progress: Progress | None = None
    ) -> Verification:
        """Of the part in its timeline, if the user has chosen that."""
        place = (result.trace.block, result.trace.item) if is_chosen and result.trace else ()
        return self.run(result, inputs, progress, *place)

    def judged(self, result: Result) -> Result:
        """The same object, unless a replay overrules it."""
        if result.verdict != OK or (result.config, result.chip) not in self._failures:
            return result
        findings, proof = self._failures[result.config, result.chip]
        return _Overruled(result.config, result.chip, findings, result.trace, proof=proof, timing=result.timing)
