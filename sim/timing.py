"""Times a configuration that compiles: every instruction, or for a large launch a sample of its steady state."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cached_property

import numpy as np

from sim.chips import Chip
from sim.engine.replay import replay, replaying
from sim.engine.trace import Trace
from sim.kernels.registry import kernel_of
from sim.lang.config import Config
from sim.program.program import Program, check_block, check_item
from sim.progress import abandonable
from sim.steady.carried import CarriedTrace
from sim.steady.estimate import Estimate, NoSteadyState
from sim.steady.plan import plan


class Timing:
    def __init__(self, config: Config, chip: Chip, exact: bool) -> None:
        self._config, self._chip, self.plan = config, chip, plan(config, chip)
        self._carries = self.plan is not None and not exact

    @cached_property
    def _whole(self) -> Program:
        return kernel_of(self._config).build(self._config, self._chip)

    @cached_property
    def _estimate(self) -> Estimate | None:
        return Estimate(self.plan) if self.plan else None

    @property
    def program(self) -> Program | None:
        """Every block of it, unless the launch is sampled."""
        return None if self._carries else self._whole

    @property
    def last_block(self) -> int:
        program = self.plan.typical if self.plan else self._whole
        return (program.second_phase or program.blocks) - 1

    def check_place(self, block: int, item: int | None) -> None:
        program = self.plan.typical if self.plan else self._whole
        check_block(block, program.blocks)
        if item is not None:
            check_item(item, program, block)

    @contextlib.contextmanager
    def started(self, block: int, item: int | None = None) -> Iterator[Callable[[], Trace]]:
        """Yields a function that waits for the trace, so that other work can go on beside the engine."""
        # A launch has the same misses whether it is sampled or not. They need the interpreter, so they come first.
        misses = self._estimate.misses if self._estimate else None
        if not self._carries:
            with replaying(self._whole, self._chip, block, item, misses=misses) as finish:
                yield finish
            return
        with ThreadPoolExecutor(1) as thread, abandonable():
            yield thread.submit(copy_context().run, self._carried, block, item).result

    def trace(self, block: int, item: int | None = None) -> Trace:
        with self.started(block, item) as finish:
            return finish()

    def _carried(self, block: int, item: int | None) -> Trace:
        assert self._estimate
        try:
            _ = self._estimate.flow
        except NoSteadyState:
            self._carries = False
            return self.trace(block, item)
        return CarriedTrace(self._estimate, block, item)


def with_longest_first(trace: Trace) -> float | None:
    """The duration if the blocks started in order of length. None if they do, or if their order is not free."""
    if (program := trace.program).items or program.second_phase:
        return None
    if isinstance(trace, CarriedTrace):
        return trace.estimate.with_longest_first()
    if (np.diff(order := np.argsort(-program.block_lengths, kind="stable")) > 0).all():
        return None
    return replay(program.rearranged(order.tolist(), program.groups), trace.chip, None, misses=trace.misses).duration
