"""Runs a kernel's loops, and keeps what they issue as a program: a few templates, and a table of calls to them."""

import bisect
import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sim.frontends.python import stages
from sim.frontends.python.stages import Stage
from sim.frontends.python.vigil import Vigil
from sim.lang import core
from sim.lang.core import Core
from sim.lang.declaring import block_labels
from sim.lang.kernel import Kernel
from sim.lang.memory import Turn
from sim.lang.signals import Flag
from sim.lang.slips import MAX_GROUPS
from sim.lang.symbols import RANK, Guards, Symbol
from sim.program.builder import Builder
from sim.program.instructions import CORES, Instruction, Operand
from sim.program.program import SETUP, FlagLabel, Ints, Items, Program
from sim.program.sampling import Excerpt
from sim.program.sites import Frame, Site
from sim.program.validity import faults
from sim.support.errors import InputError, PastLimit
from sim.support.progress import stop_if_asked

MAX_WRITTEN = 2**20  # instructions in all templates
MAX_CALL_BYTES = 9 * 2**26  # a call takes 4 for its template and for each of the most arguments that a stage has
MAX_INSTRUCTIONS, MAX_INSTRUCTIONS_A_BLOCK = 2**33, 2**23
MAX_PLAIN = 2**24  # instructions, if every call is run
_LONGEST_TEMPLATE = 512  # of instructions outside any stage
_UNSEEN = {core.__file__, stages.__file__, "<recorder>"}  # in a site


@dataclass
class _Run:
    template: int = -1


class Recorder:
    def __init__(self, kernel: Kernel[Any], repeats: bool) -> None:
        self.kernel, self.chip, self.point_to_point = kernel, kernel.chip, kernel.point_to_point
        self.repeats, self._wary, self.builder = repeats, not kernel.cfg.is_builtin, Builder()
        # What the stages' functions share. _s is the state of the turns, _b the block and _h the vector core.
        self.names: dict[str, Any] = {"_s": 0, "_b": 0, "_h": 0, "_busy": False, RANK: bisect.bisect_right}
        self.flags: dict[int, Flag] = {}
        self.probes: list[tuple[str, Operand]] = []
        self.in_stage, self._on_cube = False, True
        self.failure: Exception | None = None  # of a stage that was given symbols
        self._guards: Guards | None = None
        self._lines: list[Instruction] = []
        self._sites: list[Site] = []
        self._written = self._issued = 0
        self._chosen: Sequence[int] | None = None
        self._marks: list[tuple[int, int]] = []  # of this stream: each item's number and its first call
        self._labels = block_labels(kernel)
        self._valid: tuple[dict[Instruction, Instruction], ...] = ({}, {})
        self._dependences: set[tuple[bool, str]] = set()
        methods = {name: each for kind in reversed(type(kernel).__mro__) for name, each in vars(kind).items()}
        staged = (name for name, each in methods.items() if inspect.isfunction(each) and hasattr(each, "stage_name"))
        bound, self._cores = {name: getattr(kernel, name) for name in staged}, (Core(self, False), Core(self, True))
        self.vigil = Vigil(kernel, bound.values(), self._cores, len(self._labels)) if repeats and self._wary else None
        self._stages = {name: Stage(self, name, method) for name, method in bound.items()}
        vars(kernel).update(self._stages)

    def issue(self, instruction: Instruction) -> None:
        if self.probes:
            instruction = instruction._replace(probes=tuple(self.probes))
            self.probes.clear()
        if (known := self._valid[self._on_cube].get(instruction)) is None:
            if self._wary and (fault := next(faults(instruction, self._on_cube, self.point_to_point), None)):
                raise InputError(fault)
            known = self._valid[self._on_cube][instruction] = self.builder.shared(instruction)
        self._lines.append(known)
        self._sites.append(_site(sys._getframe(2)))
        if not self.in_stage:
            self.names["_busy"] = True
            if len(self._lines) == _LONGEST_TEMPLATE:
                self._flush()
        elif len(self._lines) > MAX_WRITTEN:
            raise PastLimit(
                f"one call of a stage is past the limit of {MAX_WRITTEN:,} instructions. Does its loop end?"
            )

    def variable(self, name: str) -> int:
        value: int = self.names[name]
        if self._guards is not None:
            value = Symbol.named(name, value, self._guards)
        else:
            self.depends_on(name)
        return value

    def items(self) -> Iterator[Any]:
        if self.in_stage or self._marks or not self.kernel.is_persistent:
            raise InputError("c.items() goes once through the kernel's own `items`, in cube and in vector")
        every = self.kernel.items(self.variable("_b"))
        for number in (*(range(len(every)) if self._chosen is None else self._chosen), -1):
            self._flush()
            self._check_calls()
            self._marks.append((number, len(self.builder)))
            if number >= 0:
                yield every[number]

    def depends_on(self, name: str) -> None:
        self._dependences.add((self._on_cube, name))

    def note_turn(self, turn: Turn, drawn: int) -> None:
        if self._guards is not None:
            self._guards.setdefault(f"_s // {turn.weight} % {turn.count}", drawn)

    @contextlib.contextmanager
    def template(self, stage: str, guards: Guards | None) -> Iterator[_Run]:
        self._flush()
        self.in_stage, self.names["_busy"], self._guards = True, True, guards
        try:
            yield (run := _Run())
        finally:
            self.in_stage, self.names["_busy"], self._guards = False, False, None
            run.template = self._close_template(stage)

    def call(self, template: int, arguments: Sequence[int]) -> None:
        self._flush()
        if self.builder.widen(len(arguments)):
            for stage in self._stages.values():
                stage.rewrite()
        self.builder.call(template, arguments)

    def _flush(self) -> None:
        """Instructions outside any stage make a template of their own."""
        if self._lines:
            self.names["_busy"] = False
            self.call(self._close_template(SETUP), ())

    def _close_template(self, stage: str) -> int:
        lines, sites, self._lines, self._sites, known = self._lines, self._sites, [], [], len(self.builder.templates)
        self._issued += len(lines)
        if (number := self.builder.template(stage, self._on_cube, lines, sites)) == known:
            self._written += len(lines)
            if self._written > MAX_WRITTEN:
                raise PastLimit(
                    f"the kernel is past the limit of {MAX_WRITTEN:,} instructions that repeat no earlier call of a "
                    "stage. Does its loop end? If so, make the loop's body a @stage that keeps no state"
                )
        return number

    def run(self, only: Excerpt | None, next_stream: Callable[[], None]) -> Program:
        labels = self._labels
        spans, places = np.zeros((len(labels), len(CORES), 2), np.int64), list(only or range(len(labels)))
        marks: dict[tuple[int, int], list[tuple[int, int]]] = {}
        for on_cube, body in ((True, self.kernel.cube), (False, self.kernel.vector)):
            self._on_cube, core, first = on_cube, self._cores[on_cube], 0 if on_cube else 1
            before = self._issued
            for done, place in enumerate(places):
                if not self.repeats and done:
                    _check_plain(before + (self._issued - before) * len(places) // done)
                next_stream()
                self._chosen = None if only is None else only[place]
                spans[place, first : 1 + 2 * first] = self._stream(body, core, int(labels[place]), 0)
                marks |= dict.fromkeys([(place, first), (place, 2 * first)], self._marks)
                if not on_cube and self.may_differ("_h"):
                    next_stream()
                    spans[place, 2] = self._stream(body, core, int(labels[place]), 1)
                    marks[place, 2] = self._marks
                if not self.may_differ("_b"):
                    spans[:, first : 1 + 2 * first] = spans[place, first : 1 + 2 * first]
                    break
        if self.vigil:
            self.vigil.after_launch()
        items = _items(self._lists, spans, marks) if any(marks.values()) else None
        return self._program(spans, items, goes_on=only is not None)

    @functools.cached_property
    def _lists(self) -> list[Sequence[Any]]:
        return [self.kernel.items(label) for label in self._labels.tolist()]

    def may_differ(self, name: str) -> bool:
        """Whether the loops may do otherwise for another block, or another vector core."""
        is_stateful = self.vigil is not None and self.vigil.tells_streams_apart
        return not self.repeats or is_stateful or (self._on_cube, name) in self._dependences

    def _stream(self, body: Any, core: Core, block: int, half: int) -> tuple[int, int]:
        self.names.update(_s=int(self._on_cube), _b=block, _h=half)
        first, self._marks = len(self.builder), []
        body(core)
        self._flush()
        if self.failure:
            raise self.failure
        if self.vigil:
            self.vigil.after_stream()
        self._check_calls()
        return first, len(self.builder)

    def _check_calls(self) -> None:
        stop_if_asked()
        if len(self.builder.calls) > MAX_CALL_BYTES:
            raise PastLimit(
                f"to run every instruction, the calls of this kernel's stages would pass the limit of "
                f"{MAX_CALL_BYTES >> 20} MiB. Only a launch with a steady state can be so large, and not with --exact"
            )

    def _program(self, spans: Ints, items: Items | None, goes_on: bool) -> Program:
        kernel, made = self.kernel, self.kernel.declared
        names = [stage.name for stage in self._stages.values() if stage.name != SETUP]
        for name in {name for ring in made.rings.values() for name in (ring.producer, ring.consumer)} - set(names):
            raise InputError(f"a ring names the stage {name!r}, and the stages are {', '.join(names) or 'none'}")
        if not 0 < kernel.groups <= min(kernel.chip.cube_cores, MAX_GROUPS):
            raise InputError(f"groups must be between 1 and the chip's {kernel.chip.cube_cores}, not {kernel.groups}")
        program = self.builder.program(
            names,
            spans,
            goes_on=goes_on,
            chip=kernel.chip,
            flags={n: FlagLabel(flag.meaning, flag.cause or flag.meaning) for n, flag in sorted(self.flags.items())},
            rings=made.rings,
            regions=list(made.regions.values()),
            tensors=made.tensors,
            capacities=kernel.capacities,
            groups=kernel.groups,
            unit_flag=kernel.unit_flag,
            point_to_point=kernel.point_to_point,
            second_phase=kernel.second_phase,
            assumptions=made.assumptions,
            labels=self._labels,
            items=items,
            origin=kernel.cfg,
        )
        if self._wary:
            _check_size(program)
        return program


def _items(lists: list[Sequence[Any]], spans: Ints, marks: Mapping[Any, Sequence[Any]]) -> Items:
    tables = []
    for place in range(len(lists)):
        own = [marks.get((place, core), ()) for core in range(len(CORES))]
        if len({len(each) for each in own if each}) > 1 or any(each and each[-1][0] >= 0 for each in own):
            raise InputError("a loop over c.items() must run to its end")
        numbers = [number for number, _ in max(own, key=len)]
        calls = ([call for _, call in each] or [spans[place, core, 1]] * len(numbers) for core, each in enumerate(own))
        tables.append(np.array([numbers, *calls], np.int64).T)
    table = np.concatenate(tables)
    first_rows = np.cumsum([0, *map(len, tables)])
    return Items(first_rows, table[:, 0], table[:, 1:].copy(), lists)


def _check_plain(instructions: int) -> None:
    if instructions > MAX_PLAIN:
        raise PastLimit(f"the launch is on course to pass the limit of {MAX_PLAIN:,} instructions issued one by one")


def _check_size(program: Program) -> None:
    sizes = (
        (0 if program.items else program.block_lengths.max(), MAX_INSTRUCTIONS_A_BLOCK, "a block"),
        (program.instruction_count, MAX_INSTRUCTIONS, "all"),
    )
    for count, limit, where in sizes:
        if count > limit:
            raise PastLimit(f"{count:,} instructions in {where} are past the limit of {limit:,}")


def _site(frame: Any) -> Site:
    """Up to the stage, or else to the core's own loops."""
    found = []
    while (code := frame.f_code) is not _A_STAGE and code is not _A_STREAM:
        if code.co_filename not in _UNSEEN:
            found.append((code.co_filename, frame.f_lineno, code.co_name))
        frame = frame.f_back
    return _frames(*found)


@functools.lru_cache(maxsize=2**14)
def _frames(*found: tuple[str, int, str]) -> Site:
    return tuple(map(Frame._make, found))


_A_STAGE, _A_STREAM = Stage._run.__code__, Recorder._stream.__code__
