"""Runs a kernel's loops, and keeps what they issue as a program: a few templates, and a table of calls to them."""

import contextlib
import functools
import inspect
import itertools
import operator
import os
import struct
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sim.checker.validity import faults
from sim.chips import Chip
from sim.errors import InputError, PastLimit
from sim.lang.core import Core
from sim.lang.guard import guarded
from sim.lang.kernel import Constants, Kernel
from sim.lang.memory import POSITION, Turn
from sim.lang.signals import Flag
from sim.lang.slips import MAX_BLOCKS, MAX_GROUPS, check_declared
from sim.lang.stages import Stage, Unrepeatable
from sim.lang.symbols import Guards, Symbol, compiled
from sim.program import program as parts
from sim.program.instructions import CORES, Instruction, Operand
from sim.program.program import CALL, SETUP, Ints, Program, Template
from sim.progress import stop_if_asked

MAX_WRITTEN = 2**20  # instructions in all templates
MAX_CALL_BYTES = 9 * 2**26  # a call takes 4 for its template and for each of the most arguments that a stage has
MAX_INSTRUCTIONS, MAX_INSTRUCTIONS_A_BLOCK = 2**33, 2**23
_AUDITED_CALLS = 64  # at the start of a stream of the first block, and of the last
_LONGEST_TEMPLATE = 512  # of instructions outside any stage
_LANGUAGE = os.path.dirname(__file__) + os.sep  # noqa: PTH120


Only = Sequence[int] | Mapping[int, Sequence[int]] | None


def declared(config: Constants, chip: Chip) -> Kernel[Any]:
    """The kernel after `declare`. That may stop short once a `require` has failed."""
    with guarded(config) as watch:
        kernel = config.body(config, chip)
        try:
            kernel.declare()
        except Exception:
            if not kernel.declared.failures:
                raise
        if watch.is_on and not kernel.declared.failures:
            check_declared(kernel)
    return kernel


def record(config: Constants, chip: Chip, only: Only = None) -> Program:
    """With `only`, the blocks at other places in the launch may be left empty. A mapping also picks their items."""
    return Recording(config, chip)(only)


class Recording:
    """As `record`, for several excerpts of one launch: a stage that one of them has run, the next need not run."""

    def __init__(self, config: Constants, chip: Chip) -> None:
        self._config, self._chip = config, chip
        self._idle: dict[None, Recorder] = {}  # taken out while at work, so no two threads share it

    def __call__(self, only: Only) -> Program:
        config, chip = self._config, self._chip
        with guarded(config) as watch:
            try:
                recorder = self._idle.pop(None, None) or Recorder(declared(config, chip), True, audited=watch.is_on)
                program = recorder.run(only, watch.restart)
            except PastLimit:
                raise
            except Exception:
                # It may keep state, or do with a number what a symbol cannot. If it is a slip, it will happen again.
                if not watch.is_on:
                    raise
            else:
                if only is not None:
                    self._idle[None] = recorder
                return program
            return Recorder(declared(config, chip), repeats=False, audited=False).run(only, watch.restart)


@dataclass
class _Run:
    template: int = -1


class Recorder:
    def __init__(self, kernel: Kernel[Any], repeats: bool, audited: bool) -> None:
        self.kernel, self.repeats, self._audited = kernel, repeats, audited
        self._wary = audited or not repeats  # the tests hold our own kernels to the instruction set and the limits
        self.calls, self.width = bytearray(), 3  # a call is `width` int32: its template, then its arguments
        # What the stages' functions share. _s is the state of the turns, _b the block and _h the vector core.
        self.names: dict[str, Any] = {"_s": 0, "_b": 0, "_h": 0, "_busy": False}
        self.flags: dict[int, Flag] = {}
        self.probes: list[tuple[str, Operand]] = []
        self.in_stage, self.auditing, self._on_cube = False, 0, True
        self._guards: Guards | None = None
        self._lines: list[Instruction] = []
        self._sites: list[str] = []
        self._written = 0
        self._chosen: Sequence[int] | None = None
        self._marks: list[tuple[int, int]] = []  # of this stream: each item's number and its first call
        self._templates: dict[tuple[Any, ...], int] = {}
        self._template_list: list[Template] = []
        self._valid: tuple[dict[Instruction, Instruction], ...] = ({}, {})
        self._dependences: set[tuple[bool, str]] = set()
        methods = {name: each for kind in reversed(type(kernel).__mro__) for name, each in vars(kind).items()}
        staged = (name for name, each in methods.items() if inspect.isfunction(each) and hasattr(each, "stage_name"))
        self._stages = {name: Stage(self, name, getattr(kernel, name)) for name in staged}
        vars(kernel).update(self._stages)

    def issue(self, instruction: Instruction) -> None:
        if self.probes:
            instruction = instruction._replace(probes=tuple(self.probes))
            self.probes.clear()
        if (known := self._valid[self._on_cube].get(instruction)) is None:
            if self._wary and (fault := next(faults(instruction, self._on_cube, self.kernel.point_to_point), None)):
                raise InputError(fault)
            known = self._valid[self._on_cube][instruction] = instruction
        frame: Any = sys._getframe(2)
        while frame.f_code.co_filename.startswith(_LANGUAGE):
            frame = frame.f_back
        self._lines.append(known)
        self._sites.append(_site(frame.f_code.co_filename, frame.f_lineno))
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

    @property
    def _call_count(self) -> int:
        return len(self.calls) // (4 * self.width)

    def items(self) -> Iterator[Any]:
        if self.in_stage or self._marks or not self.kernel.is_persistent:
            raise InputError("c.items() goes once through the kernel's own `items`, in cube and in vector")
        every = self.kernel.items(self.variable("_b"))
        for number in (*(range(len(every)) if self._chosen is None else self._chosen), -1):
            self._flush()
            self._check_calls()
            self._marks.append((number, self._call_count))
            if number >= 0:
                yield every[number]

    def depends_on(self, name: str) -> None:
        self._dependences.add((self._on_cube, name))

    def note_turn(self, turn: Turn, drawn: int) -> None:
        if self._guards is not None:
            self._guards.setdefault(f"_s // {turn.weight} % {turn.count}", drawn)

    def audits(self) -> bool:
        """Whether to run this call though it seems known, to catch a stage that keeps state."""
        self.auditing = max(self.auditing - 1, 0)
        return self.auditing > 0

    @contextlib.contextmanager
    def template(self, stage: str, guards: Guards | None) -> Iterator[_Run]:
        self._flush()
        self.in_stage, self.names["_busy"], self._guards = True, True, guards
        yield (run := _Run())
        self.in_stage, self.names["_busy"], self._guards = False, False, None
        run.template = self._close_template(stage)

    def call(self, template: int, arguments: Sequence[int]) -> None:
        self._flush()
        if len(arguments) >= self.width:
            table = np.frombuffer(bytes(self.calls), np.int32).reshape(-1, self.width)
            self.calls[:] = np.pad(table, ((0, 0), (0, 1 + len(arguments) - self.width))).tobytes()
            self.width = 1 + len(arguments)
            for stage in self._stages.values():
                stage.rewrite()
        self.calls += struct.pack(f"={self.width}i", template, *arguments, *[0] * (self.width - 1 - len(arguments)))

    def _flush(self) -> None:
        """Instructions outside any stage make a template of their own."""
        if self._lines:
            self.names["_busy"] = False
            self.call(self._close_template(SETUP), ())

    def _close_template(self, stage: str) -> int:
        lines, sites, self._lines, self._sites = tuple(self._lines), tuple(self._sites), [], []
        number = self._templates.setdefault((stage, self._on_cube, *map(id, lines), sites), len(self._templates))
        if number == len(self._template_list):
            self._template_list.append(Template(stage, self._on_cube, lines, sites))
            self._written += len(lines)
            if self._written > MAX_WRITTEN:
                raise PastLimit(
                    f"the kernel is past the limit of {MAX_WRITTEN:,} instructions that repeat no earlier call of a "
                    "stage. Does its loop end? If so, make the loop's body a @stage that keeps no state"
                )
        return number

    def run(self, only: Only, next_stream: Any) -> Program:
        labels = block_labels(self.kernel)
        spans, places = (
            np.zeros((len(labels), len(CORES), 2), np.int64),
            range(len(labels)) if only is None else list(only),
        )
        marks: dict[tuple[int, int], list[tuple[int, int]]] = {}
        for on_cube, body in ((True, self.kernel.cube), (False, self.kernel.vector)):
            self._on_cube, core, first = on_cube, Core(self, on_cube), 0 if on_cube else 1
            for place in places:
                next_stream()
                self._chosen = only[place] if isinstance(only, Mapping) else None
                audited = self._audited and place in (places[0], places[-1])
                spans[place, first : 1 + 2 * first] = self._stream(body, core, int(labels[place]), 0, audited)
                marks |= dict.fromkeys([(place, first), (place, 2 * first)], self._marks)
                if (on_cube, "_h") in self._dependences or not (on_cube or self.repeats):
                    spans[place, 2] = self._stream(body, core, int(labels[place]), 1, False)
                    marks[place, 2] = self._marks
                if self.repeats and (on_cube, "_b") not in self._dependences:
                    spans[:, first : 1 + 2 * first] = spans[place, first : 1 + 2 * first]
                    break
        items = _items(self.kernel, labels, spans, marks) if any(marks.values()) else None
        return self._program(*(self._all_calls() if only is None else self._taken_calls()), labels, spans, items)

    def _all_calls(self) -> tuple[Any, list[Template]]:
        return np.frombuffer(self.calls, np.int32).reshape(-1, self.width), self._template_list

    def _taken_calls(self) -> tuple[Any, list[Template]]:
        """This excerpt's calls and templates. It leaves the recorder ready for another."""
        table = self._all_calls()[0].copy()
        self.calls.clear()
        is_used = np.bincount(table[:, 0], minlength=len(self._template_list)) > 0
        table[:, 0] = (is_used.cumsum() - 1)[table[:, 0]]
        return table, list(itertools.compress(self._template_list, is_used))

    def _stream(self, body: Any, core: Core, block: int, half: int, audited: bool) -> tuple[int, int]:
        self.names.update(_s=int(self._on_cube), _b=block, _h=half)
        first, before = self._call_count, dict(vars(self.kernel)) if self._audited else {}
        self.auditing, self._marks = _AUDITED_CALLS * audited, []
        for stage in self._stages.values() if audited else ():
            stage.forget()
        body(core)
        self._flush()
        if before and any(before.get(k, self) is not v for k, v in vars(self.kernel).items() if k not in self._stages):
            raise Unrepeatable
        self._check_calls()
        return first, self._call_count

    def _check_calls(self) -> None:
        stop_if_asked()
        if len(self.calls) > MAX_CALL_BYTES:
            raise PastLimit(
                f"to run every instruction, the calls of this kernel's stages would pass the limit of "
                f"{MAX_CALL_BYTES >> 20} MiB. Only a launch with a steady state can be so large, and not with --exact"
            )

    def _program(
        self, table: Any, templates: list[Template], labels: Ints, spans: Ints, items: parts.Items | None
    ) -> Program:
        kernel, made, templates = self.kernel, self.kernel.declared, templates or [Template(SETUP, True, ())]
        names = [stage.name for stage in self._stages.values() if stage.name != SETUP]
        in_rings = {name for ring in made.rings.values() for name in (ring.producer, ring.consumer)}
        for name in in_rings - set(names):
            raise InputError(f"a ring names the stage {name!r}, and the stages are {', '.join(names) or 'none'}")
        working = {t.stage for t in templates if t.stage != SETUP or any(each.dst for each in t.instructions)}
        if not 0 < kernel.groups <= min(kernel.chip.cube_cores, MAX_GROUPS):
            raise InputError(f"groups must be between 1 and the chip's {kernel.chip.cube_cores}, not {kernel.groups}")
        program = Program(
            stages=tuple(name for name in dict.fromkeys([*names, SETUP]) if name in working | in_rings) or (SETUP,),
            templates=templates,
            calls=table[:, :3].view(CALL)[:, 0],
            spans=spans,
            offsets=functools.partial(_Offsets, table, labels),
            flags={n: parts.Flag(flag.meaning, flag.cause or flag.meaning) for n, flag in sorted(self.flags.items())},
            rings=made.rings,
            regions=list(made.regions.values()),
            tensors={
                name: parts.Tensor(tensor.nbytes, tensor.role == "input") for name, tensor in made.tensors.items()
            },
            capacities=kernel.capacities,
            groups=kernel.groups,
            unit_flag=kernel.unit_flag,
            point_to_point=kernel.point_to_point,
            second_phase=kernel.second_phase,
            assumptions=made.assumptions,
            labels=labels,
            items=items,
        )
        if self._wary:
            _check_size(program)
        return program


def _items(kernel: Kernel[Any], labels: Ints, spans: Ints, marks: Mapping[Any, Sequence[Any]]) -> parts.Items:
    tables = []
    for place in range(len(labels)):
        own = [marks.get((place, core), ()) for core in range(len(CORES))]
        if len({len(each) for each in own if each}) > 1 or any(each and each[-1][0] >= 0 for each in own):
            raise InputError("a loop over c.items() must run to its end")
        numbers = [number for number, _ in max(own, key=len)]
        calls = ([call for _, call in each] or [spans[place, core, 1]] * len(numbers) for core, each in enumerate(own))
        tables.append(np.array([numbers, *calls], np.int64).T)
    table = np.concatenate(tables)
    first_rows = np.cumsum([0, *map(len, tables)])
    return parts.Items(first_rows, table[:, 0], table[:, 1:].copy(), lambda block: kernel.items(int(labels[block])))


def block_labels(kernel: Kernel[Any]) -> Ints:
    labels = np.fromiter(map(operator.index, itertools.islice(kernel.blocks, MAX_BLOCKS + 1)), np.int64)
    if not 0 < len(labels) <= MAX_BLOCKS:
        raise (PastLimit if len(labels) else InputError)(
            f"a launch has from 1 to {MAX_BLOCKS:,} blocks, and this has not"
        )
    return labels


def _check_size(program: Program) -> None:
    sizes = (
        (0 if program.items else program.block_lengths.max(), MAX_INSTRUCTIONS_A_BLOCK, "a block"),
        (program.instruction_count, MAX_INSTRUCTIONS, "all"),
    )
    for count, limit, where in sizes:
        if count > limit:
            raise PastLimit(f"{count:,} instructions in {where} are past the limit of {limit:,}")


class _Offsets(dict[str, Ints]):
    """For one stream: an offset's name is the expression for it, in the arguments of the calls."""

    def __init__(self, table: Any, labels: Ints, first: int, end: int, block: int, core: int) -> None:
        columns = table[first:end, 1:].T.astype(np.int64)
        self._names = {f"_a{number}": column for number, column in enumerate(columns)}
        self._names |= {"_b": labels[block], "_h": max(core - 1, 0), POSITION: block}
        self._zeros = np.zeros(columns.shape[1], np.int64)

    def __missing__(self, expression: str) -> Ints:
        self[expression] = self._zeros + eval(compiled(expression.lstrip()), self._names)
        return self[expression]


@functools.lru_cache(maxsize=4096)
def _site(path: str, line: int) -> str:
    return f"{os.path.basename(path)}:{line}"  # noqa: PTH119
