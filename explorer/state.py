"""The store: a configuration in, its result out. Views depend on it and never on one another."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import param

from explorer.caveats import FIX, Caveat, notes_on_fix, of_fix
from explorer.inputs import Inputs
from explorer.jobs import Jobs
from explorer.links import Setup
from explorer.markup.summary import fix_sentence
from explorer.palette import DARK, LIGHT, Theme
from explorer.replays import Replays
from explorer.versions import carried, is_other_version
from explorer.wording import for_the_page
from sim import Chip, InputError, Result, simulate
from sim.answers.advice import Advice, advice, quick_advice
from sim.checker.findings import OK
from sim.chips import preset, presets
from sim.formats.models import Model
from sim.lang.config import Changes, Config
from sim.program.program import NoSuchBlock
from sim.support.progress import Progress

SIMULATING, ADVISING, PINNING = "Checking and simulating", "Trying the neighbours", "Simulating the baseline"
NOTING, FIXING = "Writing the notes", "Looking for a fix"
_WHAT_IF = "fused_update"  # switching it on asks what it would change
BEFORE_DIMMING = 0.2  # seconds; most answers come sooner, and dimming the last for them would flicker
AFTER_THE_REPAINT = 0.15  # seconds; further simulations would compete with the repaint for the interpreter


class Store(param.Parameterized):
    """What the user has asked for changes at once. The answers follow, and `stale` is true in between."""

    setup: Setup = param.Parameter(doc="What the user has asked for.")  # type: ignore[assignment]
    block: int | None = param.Parameter(doc="The one chosen for the timeline, if any.")  # type: ignore[assignment]
    item: int | None = param.Parameter(doc="Of that block, if only one is shown.")  # type: ignore[assignment]
    pinned: Setup | None = param.Parameter(doc="The baseline that was asked for.")  # type: ignore[assignment]
    stale: bool = param.Boolean(True, doc="`result` does not answer `setup` yet.")  # type: ignore[assignment]
    reloading: bool = param.Boolean(doc="A newer save of the served file is being judged.")  # type: ignore[assignment]
    result: Result | None = param.Parameter(doc="Of the latest setup that has finished.")  # type: ignore[assignment]
    advice: Advice | None = param.Parameter()  # type: ignore[assignment]
    fix: Advice | None = param.Parameter(doc="Or why there is none, once that is known.")  # type: ignore[assignment]
    fix_caveats: list[str] = param.List(doc="What the fix changes of the problem.")  # type: ignore[assignment]
    notes: list[str] = param.List(doc="`result`'s others, which come a little later.")  # type: ignore[assignment]
    caveats: list[Caveat] = param.List(doc="Also those that do not hold at present.")  # type: ignore[assignment]
    baseline: Result | None = param.Parameter()  # type: ignore[assignment]
    message: str = param.String(doc="Why the last input was refused, or what was assumed.")  # type: ignore[assignment]
    broken_save: str = param.String(doc="The error of the served file's last save.")  # type: ignore[assignment]
    inputs: Inputs = param.Parameter(Inputs(), doc="For every replay.")  # type: ignore[assignment]
    line: str = param.String(doc="The chosen line of the source, as FILE:LINE.")  # type: ignore[assignment]
    tab: str = param.String()  # type: ignore[assignment]
    dark: bool = param.Boolean()  # type: ignore[assignment]

    def __init__(self, setup: Setup, **params: Any) -> None:
        super().__init__(setup=setup, **params)  # type: ignore[no-untyped-call]
        self.jobs = Jobs(self.say)
        self.replays = Replays(self.jobs.for_threads(self._overrule))
        self.start = setup  # what the page opens with, in the newest version of its kernel
        self.own_chips: dict[str, Chip] = {}  # edited, loaded or fitted in this browser tab
        self.model: Model | None = None  # the last that was loaded or sized, whose decoder a layer does not show
        self.scene = 0  # counts the fresh starts, at which charts forget their zoom

    @property
    def theme(self) -> Theme:
        return DARK if self.dark else LIGHT

    @property
    def is_waiting(self) -> bool:
        """For a verdict that will replace `result`'s."""
        return self.stale or self.reloading

    @property
    def has_choice(self) -> bool:
        """Whether the user chose the block or item on show."""
        return (self.block, self.item) != (None, None)

    def say(self, message: str) -> None:
        self.message = for_the_page(message)

    def keep(self, caveats: Iterable[Caveat], topic: str) -> None:
        """In place of the earlier ones on that topic."""
        self.caveats = [*(each for each in self.caveats if each.topic != topic), *caveats]

    def caveats_of(self, config: Config) -> list[str]:
        return [each.text for each in self.caveats if each.holds_for(config)]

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
        setup = Setup(before.config.replace(constants), chip)
        if self.fix and self.fix.changes and self.fix.changes == changes:
            self._keep_through_fix(self.fix.changes)
        self._ask(setup, self.block, self.item)
        if self.setup != before and self.pinned is None and changes.get(_WHAT_IF) and before.chip.has_fma:
            self.pin(before)
            self.tab = "Compare"

    def _keep_through_fix(self, changes: Changes) -> None:
        """A fix leaves the user's problem what it was, so what was said of that still holds."""
        config = self.setup.config
        self.caveats = [each.following(changes) if each.holds_for(config) else each for each in self.caveats]
        if self.fix_caveats:
            self.keep(of_fix(config, changes, self.fix_caveats), FIX)

    def reset_constants(self) -> None:
        """All but the revision, which is chosen with the kernel."""
        config = self.newest(self.setup.config)[0]
        self.caveats = [each for each in self.caveats if each.kernel != config.kernel]
        self.load(type(config)().replace(config.sources()))

    def load(
        self, config: Config | None = None, chip: Chip | None = None, block: int | None = None, item: int | None = None
    ) -> None:
        """What is left out stays as it is, but a block without an item is shown whole."""
        setup = Setup(config or self.setup.config, chip or self.setup.chip)
        if setup.config.kernel != self.setup.config.kernel:
            self.start_afresh(setup, block, item)
        else:
            with self.guard():
                self._ask(setup, *((self.block, self.item) if block is None else (block, item)))

    def start_afresh(self, setup: Setup, block: int | None = None, item: int | None = None) -> None:
        """Forget the zoom, the chosen block and the chosen line."""
        self.scene += 1
        self.line = ""
        with self.guard():
            self._ask(setup, block, item)

    def reload(self, start: Setup, known: Result | None = None) -> None:
        """Take up a new version of the kernel, with the one before as the baseline. `known` is `start`'s result."""
        self.start = start
        if not is_other_version(self.setup.config, start.config):
            return
        before, had_result, answer = self.setup, self.result is not None, None if self.stale else self.result
        self._ask(before, self.block, self.item, known)
        if had_result:
            self.pin(before, answer)

    def newest(self, config: Config) -> tuple[Config, list[str]]:
        """In the newest version of its kernel, with a sentence for each constant that is lost on the way."""
        return carried(config, self.start.config) if is_other_version(config, self.start.config) else (config, [])

    def _ask(self, setup: Setup, block: int | None, item: int | None, known: Result | None = None) -> None:
        config, lost = self.newest(setup.config)
        setup = setup._replace(config=config)
        if known and ((block, item) != (None, None) or setup != (known.config, known.chip)):
            known = None
        setup.check_size()
        if setup.chip not in presets():
            self.own_chips[setup.chip.name] = setup.chip
        self._drop_follow_up(setup=setup, block=block, item=item, stale=True, message=" ".join(lost))
        self.jobs.start(
            SIMULATING, lambda progress: known or examined(setup, block, item, progress), self._arrived, self._failed
        )

    def _failed(self, cause: str) -> None:
        """Go back to the last setup that ran."""
        if result := self.result:
            self.setup = Setup(result.config, result.chip)
            self._arrived(result)
        self.say(f"{cause}{'.' * (cause[-1:] not in '.?')} The last result is kept." if result else cause)

    def _arrived(self, result: Result) -> None:
        shown = {"result": self.replays.judged(result), "stale": False}
        if self.block is not None and result.trace and self.block >= result.trace.program.blocks:
            gone = f"There is no block {self.block} here, so block {result.trace.block} is shown."
            shown |= {"block": None, "item": None, "message": f"{self.message} {gone}".strip()}
        elif self.item is not None and result.trace and result.trace.item != self.item:
            gone = f"There is no item {self.item} in block {result.trace.block}."
            shown |= {"item": None, "message": f"{self.message} {gone}".strip()}
        self.param.update(**shown)
        self.jobs.later(self._follow_up, AFTER_THE_REPAINT)

    def _overrule(self) -> None:
        """A replay has failed."""
        if self.baseline:
            self._set_baseline(self.baseline)
        if self.result and not self.stale and (judged := self.replays.judged(self.result)) is not self.result:
            self._drop_follow_up(result=judged)
            self._follow_up()

    def _follow_up(self) -> None:
        """What may take much longer than the verdict."""
        if (result := self.result) is None:
            return

        def write_notes(found: tuple[Advice | None, list[str]]) -> None:
            fix, on_fix = found
            self.param.update(fix=fix, fix_caveats=on_fix)
            self.jobs.start(
                NOTING,
                lambda _: [note for note in result.notes if note not in on_fix],
                lambda notes: self.param.update(notes=notes),
            )

        def advise(progress: Progress) -> Advice:
            is_cheap = result.verdict == OK and not result.config.is_compiled  # in C++, each neighbour takes a build
            return advice(result, progress) if is_cheap else Advice(None, quick_advice(result))

        if result.verdict == OK:
            write_notes((None, []))
        else:  # the notes speak of the fix
            self.jobs.start(
                FIXING,
                lambda _: (Advice(result.fix, fix_sentence(result)), notes_on_fix(result)),
                write_notes,
                lambda cause: self.param.update(fix=Advice(None, cause)),
            )
        self.jobs.start(ADVISING, advise, lambda found: self.param.update(advice=found))

    def _drop_follow_up(self, **changes: object) -> None:
        self.jobs.cancel(ADVISING, FIXING, NOTING, self._follow_up)
        self.param.update(**changes, advice=None, fix=None, fix_caveats=[], notes=[])

    def pin(self, setup: Setup | None, known: Result | None = None) -> None:
        """Set the baseline, or drop it. `known` is its result."""
        self.jobs.cancel(PINNING)
        self.param.update(pinned=setup, baseline=known and self.replays.judged(known))
        if setup is not None and known is None:
            self.jobs.start(
                PINNING, lambda progress: examined(setup, progress=progress), self._set_baseline, self._unpin
            )

    def _set_baseline(self, result: Result) -> None:
        self.baseline = self.replays.judged(result)

    def _unpin(self, cause: str) -> None:
        self.param.update(pinned=None, message=f"The baseline is dropped: {cause}")

    def answers(self) -> tuple[Result, Result | None]:
        """The result and the baseline of what is asked for now, even if they are still on their way. May block."""
        setup, block, item, pinned = self.setup, self.block, self.item, self.pinned
        result, baseline = None if self.stale else self.result, self.baseline
        result = self.replays.judged(result or examined(setup, block, item))
        return result, baseline or (self.replays.judged(examined(pinned)) if pinned else None)


def examined(
    setup: Setup, block: int | None = None, item: int | None = None, progress: Progress | None = None
) -> Result:
    try:
        result = simulate(setup.config, setup.chip, block=block, item=item, progress=progress)
    except NoSuchBlock:
        return examined(setup, None if item is None else block, progress=progress)
    # Cached here, off the event loop.
    _ = result.bottleneck, result.workspace_bytes
    _ = result.trace and (result.trace.work, result.trace.items)
    return result
