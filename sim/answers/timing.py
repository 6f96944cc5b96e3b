"""Times a configuration that compiles: every instruction, or for a large launch a sample of its steady state."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cached_property

import numpy as np

from sim.chips import Chip
from sim.engine import l2
from sim.engine.edits import Edit
from sim.engine.launch import Launch
from sim.engine.run import run_program, running_program
from sim.engine.tables import Tables, tabulate
from sim.engine.trace import Trace
from sim.frontends import record
from sim.lang.config import Config
from sim.program.program import Floats, Program, check_block, check_item
from sim.steady.carried import carried
from sim.steady.estimate import Estimate, NoSteadyState
from sim.steady.plan import plan
from sim.support.progress import abandonable


class Timing:
    def __init__(self, config: Config, chip: Chip, exact: bool) -> None:
        self._config, self._chip, self.plan = config, chip, plan(config, chip)
        self._timed: Trace | None = None  # of the last block
        self.exact, self._carries = exact, self.plan is not None and not exact

    @cached_property
    def _whole(self) -> Program:
        return record(self._config, self._chip)

    @cached_property
    def _estimate(self) -> Estimate | None:
        return Estimate(self.plan) if self.plan else None

    @property
    def listed(self) -> Program | None:
        """Every block of it, unless the launch is long enough to sample."""
        return None if self.plan else self._whole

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
        if (timed := self._timed) and (block, item) == (self.last_block, None):
            yield lambda: timed
            return
        # A launch has the same misses whether it is sampled or not. They need the interpreter, so they come first.
        misses = self._estimate.misses if self._estimate else None
        if not self._carries:
            with running_program(self._whole, self._chip, block, item, misses=misses) as finish:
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
        return carried(self._estimate, block, item)

    def time_us(self) -> float | None:
        """None if it hangs."""
        self._timed = self.trace(self.last_block)
        return self._timed.launch.duration + self._chip.launch_us if self._timed.launch.finished else None

    @property
    def _sampled(self) -> Estimate | None:
        return self._estimate if self._carries else None

    @cached_property
    def _tables(self) -> Tables:
        misses = self._estimate.misses if self._estimate else l2.misses(self._whole, self._chip)
        return tabulate(self._whole, self._chip, misses)

    @property
    def program(self) -> Program:
        """What is simulated: the whole launch, or its sample."""
        return self._sampled.sample if self._sampled else self._whole

    @property
    def template_uses(self) -> Floats:
        """How often each of that program's templates runs in the whole launch."""
        return self._sampled.template_uses if self._sampled else self._whole.template_uses.astype(np.float64)

    @property
    def instructions(self) -> int:
        """Those that one timing simulates."""
        return self._sampled.simulated if self._sampled else self._whole.instruction_count

    def runnable(self) -> tuple[Program, Tables]:
        """The launch, or a shorter one that keeps the chip as busy, with the templates of `program`."""
        if not self._sampled:
            return self._whole, self._tables
        return (crowded := self._sampled.crowded()), tabulate(crowded, self._chip, self._sampled.misses)

    def time_with(self, edit: Edit) -> float | None:
        """`time_us` with other steps, or None if it then hangs. Several threads may ask at once."""
        launch = self.launch_with(edit)
        return None if launch is None else launch.duration + self._chip.launch_us

    def launch_with(self, edit: Edit) -> Launch | None:
        """As `time_with`, with all the totals."""
        if self._sampled:
            try:
                return carried(self._sampled.edited(edit), 0, None).launch
            except NoSteadyState:
                return None
        launch = run_program(self._whole, self._chip, None, tables=edit(self._whole, self._tables)).launch
        return launch if launch.finished else None

    def with_longest_first(self) -> float | None:
        """The duration if the blocks started in order of length. None if they do, or if their order is not free."""
        program = self.plan.typical if self.plan else self._whole
        if program.items or program.second_phase:
            return None
        if self._carries and self._estimate:
            return self._estimate.with_longest_first()
        if (np.diff(order := np.argsort(-self._whole.block_lengths, kind="stable")) > 0).all():
            return None
        misses = self._estimate.misses if self._estimate else l2.misses(self._whole, self._chip)
        reordered = self._whole.rearranged(order.tolist(), program.groups)
        return run_program(reordered, self._chip, None, misses=misses).launch.duration
