"""The store: a configuration in, its result out. Views depend on it and never on one another."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import param

from explorer.inputs import Inputs
from explorer.jobs import Jobs
from explorer.links import Setup
from explorer.palette import DARK, LIGHT, Theme
from sim import Chip, InputError, Result, simulate
from sim.checker.findings import OK
from sim.chips import preset, presets
from sim.kernels.listed import Listing
from sim.lang.config import Config
from sim.program.program import NoSuchBlock
from sim.search.advice import Advice, advice

SIMULATING, ADVISING, PINNING = "Simulating", "Trying the neighbours", "Simulating the baseline"
_WHAT_IF = "fused_update"  # switching it on asks what it would change
BEFORE_DIMMING = 0.2  # seconds; most answers come sooner, and dimming the last for them would flicker
_BEFORE_ADVICE = 0.15  # seconds; it would compete with the repaint for the interpreter


class Store(param.Parameterized):
    """What the user has asked for changes at once. The answers follow, and `stale` is true in between."""

    setup: Setup = param.Parameter(doc="What the user has asked for.")  # type: ignore[assignment]
    block: int | None = param.Parameter(doc="The one chosen for the timeline, if any.")  # type: ignore[assignment]
    pinned: Setup | None = param.Parameter(doc="The baseline that was asked for.")  # type: ignore[assignment]
    stale: bool = param.Boolean(True, doc="`result` does not answer `setup` yet.")  # type: ignore[assignment]
    result: Result | None = param.Parameter(doc="Of the latest setup that has finished.")  # type: ignore[assignment]
    advice: Advice | None = param.Parameter()  # type: ignore[assignment]
    baseline: Result | None = param.Parameter()  # type: ignore[assignment]
    message: str = param.String(doc="Why the last input was refused, or what was assumed.")  # type: ignore[assignment]
    inputs: Inputs = param.Parameter(Inputs(), doc="For every replay.")  # type: ignore[assignment]
    tab: str = param.String()  # type: ignore[assignment]
    dark: bool = param.Boolean()  # type: ignore[assignment]

    def __init__(self, setup: Setup, **params: Any) -> None:
        super().__init__(setup=setup, **params)  # type: ignore[no-untyped-call]
        self.jobs = Jobs(self.say)
        self.own_chips: dict[str, Chip] = {}  # edited, loaded or fitted in this browser tab
        self.scene = 0  # counts the fresh starts, at which charts forget their zoom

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
        """As `edit`, with a message in place of an error."""
        with self.guard():
            self.edit(changes)

    def edit(self, changes: Mapping[str, object]) -> None:
        """Set constants, and `chip` by its name. Raises InputError."""
        constants = {name: value for name, value in changes.items() if name != "chip"}
        before, name = self.setup, str(changes.get("chip", ""))
        chip = self.own_chips.get(name) or preset(name) if name else before.chip
        self._ask(Setup(before.config.replace(constants), chip), self.block)
        if self.setup != before and self.pinned is None and changes.get(_WHAT_IF) and before.chip.has_fma:
            self.pin(before)
            self.tab = "Compare"

    def load(self, config: Config | None = None, chip: Chip | None = None, block: int | None = None) -> None:
        """What is left out stays as it is."""
        setup = Setup(config or self.setup.config, chip or self.setup.chip)
        if setup.config.kernel != self.setup.config.kernel:
            self.start_afresh(setup, block)
        else:
            with self.guard():
                self._ask(setup, self.block if block is None else block)

    def start_afresh(self, setup: Setup, block: int | None = None) -> None:
        """Forget the zoom and the chosen block."""
        self.scene += 1
        with self.guard():
            self._ask(setup, block)

    def _ask(self, setup: Setup, block: int | None) -> None:
        setup.check_size()
        if setup.chip not in presets():
            self.own_chips[setup.chip.name] = setup.chip
        self.jobs.cancel(ADVISING, self._advise)
        self.param.update(setup=setup, block=block, stale=True, advice=None, message="")
        self.jobs.start(SIMULATING, lambda _: _examined(setup, block), self._arrived)

    def _arrived(self, result: Result) -> None:
        shown = {"result": result, "stale": False}
        if self.block is not None and result.trace and self.block >= result.trace.program.blocks:
            gone = f"There is no block {self.block} here, so block {result.trace.block} is shown."
            shown |= {"block": None, "message": f"{self.message} {gone}".strip()}
        self.param.update(**shown)
        if result.verdict == OK or isinstance(result.config, Listing):  # any edit has a cost
            self.jobs.later(self._advise, _BEFORE_ADVICE)

    def _advise(self) -> None:
        if self.result:
            self.jobs.start(ADVISING, functools.partial(advice, self.result), lambda a: self.param.update(advice=a))

    def pin(self, setup: Setup | None) -> None:
        """Set the baseline, or drop it."""
        self.jobs.cancel(PINNING)
        self.param.update(pinned=setup, baseline=None)
        if setup is not None:
            self.jobs.start(PINNING, lambda _: _examined(setup), lambda result: self.param.update(baseline=result))

    def answers(self) -> tuple[Result, Result | None]:
        """The result and the baseline of what is asked for now, even if they are still on their way. May block."""
        setup, block, pinned = self.setup, self.block, self.pinned
        result, baseline = None if self.stale else self.result, self.baseline
        return result or _examined(setup, block), baseline or (_examined(pinned) if pinned else None)


def _examined(setup: Setup, block: int | None = None) -> Result:
    try:
        result = simulate(setup.config, setup.chip, block=block)
    except NoSuchBlock:
        result = simulate(setup.config, setup.chip)
    _ = result.fix, result.bottleneck, result.trace and result.trace.work  # cached here, off the event loop
    return result
