"""The store: a configuration in, its result out. Views depend on it and never on one another."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import param

from explorer.jobs import Jobs
from explorer.links import Setup
from explorer.palette import DARK, LIGHT, Theme
from sim import Chip, InputError, Result, simulate
from sim.chips import preset
from sim.kernels.config import Config
from sim.kernels.findings import OK
from sim.search.advice import Advice, advice

SIMULATING, ADVISING, PINNING = "Simulating", "Trying the neighbours", "Simulating the baseline"
_WHAT_IF = "fused_update"  # switching it on asks what it would change


class Store(param.Parameterized):
    setup: Setup = param.Parameter(doc="What the user has asked for.")  # type: ignore[assignment]
    result: Result | None = param.Parameter(doc="Of the latest setup that has finished.")  # type: ignore[assignment]
    advice: Advice | None = param.Parameter()  # type: ignore[assignment]
    baseline: Result | None = param.Parameter()  # type: ignore[assignment]
    message: str = param.String(doc="Why the last input was refused, or what was assumed.")  # type: ignore[assignment]
    tab: str = param.String()  # type: ignore[assignment]
    dark: bool = param.Boolean()  # type: ignore[assignment]

    def __init__(self, setup: Setup, **params: Any) -> None:
        super().__init__(setup=setup, **params)  # type: ignore[no-untyped-call]
        self.jobs = Jobs(self.say)

    @property
    def theme(self) -> Theme:
        return DARK if self.dark else LIGHT

    def say(self, message: str) -> None:
        self.message = message

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """Bad input becomes a message, and the page goes on."""
        try:
            yield
        except InputError as error:
            self.say(str(error))

    def change(self, changes: Mapping[str, object]) -> None:
        """Set constants, and `chip` to a preset."""
        with self.guard():
            constants = {name: value for name, value in changes.items() if name != "chip"}
            chip = preset(str(changes["chip"])) if "chip" in changes else None
            before = self.setup
            self.load(before.config.replace(constants), chip)
            if self.setup != before and self.baseline is None and changes.get(_WHAT_IF) and before.chip.has_fma:
                self.pin(before)
                self.tab = "Compare"

    def load(self, config: Config | None = None, chip: Chip | None = None, block: int | None = None) -> None:
        setup = Setup(config or self.setup.config, chip or self.setup.chip)
        with self.guard():
            setup.check_size()
            self.param.update(setup=setup, message="")
            self.jobs.cancel(ADVISING)
            self.jobs.start(SIMULATING, lambda _: _examined(setup, block), self._arrived)

    def _arrived(self, result: Result) -> None:
        self.param.update(result=result, advice=None)
        if result.verdict == OK:
            self.jobs.start(ADVISING, lambda progress: advice(result, progress), lambda a: self.param.update(advice=a))

    def pin(self, setup: Setup | None) -> None:
        """Set the baseline, or drop it."""
        self.jobs.cancel(PINNING)
        if setup is None:
            self.baseline = None
        else:
            self.jobs.start(PINNING, lambda _: _examined(setup), lambda result: self.param.update(baseline=result))


def _examined(setup: Setup, block: int | None = None) -> Result:
    result = simulate(setup.config, setup.chip, block=block)
    _ = result.fix, result.bottleneck, result.trace and result.trace.work  # cached here, off the event loop
    return result
