"""Makes sure that reusing a stage's instructions, and skipping alike streams, gives what plain execution would."""

from collections.abc import Collection, Iterable
from typing import Any

from sim.frontends.python.reach import Reach
from sim.frontends.python.state import State, state_of
from sim.lang.kernel import Kernel
from sim.lang.symbols import INSPECTED, Guards

_MOST_AT_A_CALL = 20_000  # values to compare. Past that, running the stage is quicker
_MOST_IN_ALL = 10**8  # over all streams


class Unrepeatable(Exception):
    """Every call of a stage has to be run. The message says why."""


class Vigil:
    """A stage must find all that it reaches as `declare` left it. The loops may keep state, and are then all run."""

    def __init__(self, kernel: Kernel[Any], stages: Iterable[Any], cores: Collection[Any], blocks: int) -> None:
        self._whole, reach = state_of(kernel, cores), Reach(kernel, with_symbols=True)
        reach.add("self", stages)
        reach.add("c", cores)
        self._of_stages = State(reach, self._whole.reach.stored)
        self.change, self.at_every_call = self._of_stages.change, self._whole.reach.may_change
        self.carries_state = self.at_every_call and self._whole.size * blocks > _MOST_IN_ALL  # for all we know
        self._reason, self._misses = "", self._cache_misses()

    @property
    def tells_streams_apart(self) -> bool:
        """What a cache holds is not watched."""
        return self.carries_state or (self.at_every_call and bool(self._whole.reach.caches))

    @property
    def suspects_state(self) -> bool:
        return self.carries_state or (self.at_every_call and bool(self._reason))

    def fail(self, reason: str) -> str:
        """Returns the first reason."""
        self._reason = self._reason or reason
        return self._reason

    def before_launch(self) -> None:
        state = self._of_stages
        self._give_up(self._whole.reach.doubt or state.reach.doubt)
        if self.at_every_call and state.reach.caches:
            self._give_up(f"a stage uses {state.reach.caches[0][0]}, whose cache may hold state")
        if self.at_every_call and state.size > _MOST_AT_A_CALL:
            self._give_up(f"the stages use {state.size:,} values that may change, which are too many to watch")

    def before(self, stage: str, arguments: tuple[Any, ...]) -> None:
        """A call that is not yet known. What the loops hand over is reached too."""
        if self._of_stages.reach.add(f"an argument of {stage}", arguments):
            self._of_stages.update()
            self.before_launch()
        if self.at_every_call:
            self._refuse_change(self._of_stages)
        self._misses = self._cache_misses()

    def after(self, stage: str, guards: Guards) -> None:
        """A run with symbols, none of which may outlive it."""
        for (_, cache), before in zip(self._of_stages.reach.caches, self._misses, strict=True):
            if cache.cache_info().misses > before:
                cache.cache_clear()
        if INSPECTED in guards:
            self._give_up(f"the stage {stage} looks at what one of its numbers is ({guards[INSPECTED]})")
        if self.at_every_call:
            asked = dict(guards)
            guards.clear()
            self._refuse_change(self._of_stages)
            self._give_up(f"the stage {stage} keeps one of its numbers" * bool(guards))  # it has just been compared
            guards.update(asked)

    def after_stream(self) -> None:
        self._give_up("")
        self.carries_state = self.carries_state or (self.at_every_call and bool(self._whole.change()))

    def after_launch(self) -> None:
        if not self.at_every_call:
            self._refuse_change(self._whole)

    def restore(self) -> None:
        self._whole.restore()

    def _cache_misses(self) -> list[int]:
        return [cache.cache_info().misses for _, cache in self._of_stages.reach.caches]

    def _refuse_change(self, state: State) -> None:
        if changed := state.change():
            self.carries_state = True
            self._give_up(f"{changed} changes while the kernel runs")

    def _give_up(self, reason: str) -> None:
        """If there is a reason, or has been one: the kernel's own code may have caught it."""
        if self.fail(reason):
            raise Unrepeatable(self._reason)
