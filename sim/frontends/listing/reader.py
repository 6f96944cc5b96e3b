"""Reads a full listing, edited or not, as a program of one block."""

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple
from urllib.parse import unquote_plus

import numpy as np

from sim.frontends import record
from sim.frontends.listing.header import MAX_ENTRIES, Header
from sim.frontends.listing.writer import HEADER, TYPE_NAMES, full_listing
from sim.lang.config import Config
from sim.lang.declaring import block_labels, declared
from sim.numerics.quant import MODES
from sim.offers.rules import Rules
from sim.program import instructions as make
from sim.program.builder import Builder, Flat, Issued
from sim.program.instructions import (
    CORES,
    EVERY,
    EVERY_LAYOUT,
    PAIR,
    SECOND_VECTOR,
    STRIP,
    Instruction,
    Operand,
    VectorFunction,
)
from sim.program.operations import OPERATIONS, pipe_of
from sim.program.program import CORES_OF_LAUNCH, SETUP, FlagLabel, Program
from sim.program.sites import Frame, spell_site
from sim.program.validity import faults
from sim.support.errors import InputError, suggestion

MAX_LINES = 500_000
_MAX_TILE, _MAX_STAGES = 2**18, 255
_OPERAND = re.compile(
    r"(\w+)@(-?\d{1,15}):(\d{1,9})x(\d{1,9}):(\w+):"
    rf"({'|'.join(EVERY_LAYOUT)})(\d{{1,9}})(?:/(\d{{1,3}}))?(?::(\S+))?",
    re.I | re.A,
)
_FUNCTION = re.compile(r"fn=(\S{1,80}):(\d{1,9}(?:\.\d+)?):(\d{1,3})", re.I | re.A)
_LIBRARY = re.compile(r"by=(\S{1,80})", re.I | re.A)
_TAG = re.compile(r"\sin=", re.I)
_PLACE = re.compile(r"(\S{1,80}):(\d{1,7}):(\d{1,7})", re.A)
_SYNC_FORMS = {"set": "A B e", "wait": "A B e", "xset": "A g", "xwait": "[A] g", "barrier": "A"}
_TYPES = {short: name for name, short in TYPE_NAMES.items()}
_QUANT_MODES = {name.lower(): name for name in MODES}

_Place = tuple[str, int, int]  # a stage, a tile and a part of it


KernelNamed = Callable[[str], type[Config] | None]


class _Entry(NamedTuple):
    issued: Issued
    place: _Place | None


def parse(text: str, name: str, kernel_named: KernelNamed) -> Program:
    lines = re.split(r"\r\n?|\n", text, maxsplit=MAX_LINES)
    if any(lines[MAX_LINES:]):
        raise InputError(f"{name} is past the limit of {MAX_LINES:,} lines")
    reader = _Reader(name, kernel_named)
    for number, line in enumerate(lines, 1):
        try:
            reader.read(line.strip(), number)
        except InputError as error:
            raise InputError(f"{name}, line {number}: {error}") from None
    if missing := [f"[{core}]" for core in CORES if core not in reader.sections]:
        raise InputError(f"{name} has no section {missing[0]}: it is cut short, or not what program --full writes")
    return reader.program(text)


def unedited(cut: Program) -> Program | None:
    """The same block as its kernel has it, if the program is one block of a kernel that we know."""
    if cut.cut_at is None or not isinstance(origin := cut.origin, Config):
        return None
    launch = record(origin, cut.chip, {cut.cut_at: None})
    if launch.block_lengths[cut.cut_at] > MAX_LINES - MAX_ENTRIES - len(CORES):
        return None
    return parse("\n".join(full_listing(launch, cut.cut_at)), "unedited", lambda _: type(origin))


class _Reader:
    def __init__(self, name: str, kernel_named: KernelNamed) -> None:
        self.header, self._name = Header(kernel_named), name
        self.sections: dict[str, list[_Entry]] = {}
        self._core = ""
        self._parsed, self._placed = functools.cache(self._parse), functools.cache(self._place)

    def read(self, line: str, number: int) -> None:
        if line.startswith(HEADER):
            if self._core:
                raise InputError("the header must come before the sections, and a file holds one listing")
            self.header.read(line.removeprefix(HEADER))
        elif line := line.partition("#")[0].strip():
            if line.startswith("["):
                self._open(line[1:].removesuffix("]").strip().lower())
            elif self._core:
                if CORES.index(self._core) not in CORES_OF_LAUNCH[cores := self.header.launch["cores"]]:
                    raise InputError(f"the header's launch has {cores} cores alone, so [{self._core}] must be empty")
                text, *tag = _TAG.split(line, maxsplit=1)
                on_cube = self._core == CORES[0]
                issued = Issued(self._parsed(text, on_cube), (Frame(self._name, number),), on_cube)
                entry = _Entry(issued, self._placed(tag[0]) if tag else None)
                self.sections[self._core].append(entry)
            else:
                raise InputError(f"{line[:40]!r} stands before the first section. Start a comment with #")

    def _open(self, core: str) -> None:
        self.header.require_whole()
        if core not in CORES or core in self.sections:
            raise InputError(f"a listing has the sections [cube], [vec0] and [vec1], once each, not [{core[:20]}]")
        self._core, self.sections[core] = core, []

    def _place(self, text: str) -> _Place:
        if not (match := _PLACE.fullmatch(text)):
            raise InputError(f"a line ends with in=STAGE:TILE:PART, not with in={text[:40]!r}")
        if max(tile := int(match[2]), part := int(match[3])) > _MAX_TILE:
            raise InputError(f"tiles and their parts are numbered up to {_MAX_TILE:,}, not {max(tile, part):,}")
        return _as_declared(unquote_plus(match[1]), [*self.header.stages, SETUP]), tile, part

    def _parse(self, text: str, on_cube: bool) -> Instruction:
        op, *words = text.split() or [""]
        if (op := op.lower()) in _SYNC_FORMS:
            caller = _LIBRARY.fullmatch(words[-1]) if words and op in ("xset", "xwait") else None
            instruction = _synchronisation(op, [word.upper() for word in words[: -1 if caller else None]])
            instruction = instruction._replace(library=unquote_plus(caller[1])) if caller else instruction
        elif op in OPERATIONS:
            instruction = self._work(op, words, on_cube)
        else:
            raise InputError(f"there is no operation {op[:40]!r}.{suggestion(op[:40], [*_SYNC_FORMS, *OPERATIONS])}")
        launch = self.header.launch
        if fault := next(faults(instruction, on_cube, launch["point_to_point"], launch["any_pipe"]), None):
            raise InputError(fault)
        if op in ("xset", "xwait"):
            self.header.flags.setdefault(
                instruction.flag % SECOND_VECTOR, FlagLabel("not in the header", "another core")
            )
        return instruction

    def _work(self, op: str, words: Sequence[str], on_cube: bool) -> Instruction:
        operands = [self._operand(word) for word in words if "@" in word]
        if not operands:
            raise InputError(f"{op} needs operands")
        row, options = OPERATIONS[op], [word.lower() for word in words if "@" not in word]
        modes, takes = tuple(word for word in options if word in row.modes), row.options
        options = [word for word in options if word not in modes]
        matrices = len(row.parameters.split()) - bool(row.number and options)
        scratch = operands.pop() if row.scratch and len(operands) > matrices else None
        instruction = Instruction(
            op, pipe_of(op, on_cube), operands[0], tuple(operands[1:]), scratch=scratch, modes=modes
        )
        if "init" in takes:
            if options not in [[start, end] for start in ("init", "acc") for end in ("partial", "final")]:
                raise InputError(f"{op} ends in init or acc, then partial or final")
            return instruction._replace(init=options[0] == "init", final=options[1] == "final")
        if "function" in takes and (match := _FUNCTION.fullmatch(words[-1])) and 0 < int(match[3]) <= len(operands):
            function, count = VectorFunction(unquote_plus(match[1]), float(match[2]), None), int(match[3])
            return instruction._replace(
                function=function, results=tuple(operands[1:count]), sources=tuple(operands[count:])
            )
        for word in options:
            if word in _QUANT_MODES and "quant" in takes and instruction.pipe != "MTE3":
                instruction = instruction._replace(quant=_QUANT_MODES[word])
            elif word == "relu" and "relu" in takes and on_cube:
                instruction = instruction._replace(relu=True)
            elif word == "atomic" and "adds" in takes:
                instruction = instruction._replace(adds=True)
            elif instruction.scalar is None:
                instruction = instruction._replace(scalar=_number(word, op))
            else:
                raise InputError(f"{op} takes one number at most, and then no {word[:40]!r}")
        return instruction

    def _operand(self, word: str) -> Operand:
        if not (match := _OPERAND.fullmatch(word)):
            raise InputError(f"an operand is written as L1@0:128x64:f16:NZ128, not as {word[:60]!r}")
        space, address, rows, cols, dtype, layout, pitch, strip, buffer = match.groups()
        spaces = self.header.spaces
        if (space := _as_declared(space, spaces)) not in spaces:
            raise InputError(f"there is no space or global buffer {space[:40]!r}.{suggestion(space[:40], spaces)}")
        if dtype.lower() not in _TYPES:
            raise InputError(f"a type is one of {', '.join(_TYPES)}, not {dtype[:20]!r}")
        form = (int(rows), int(cols), _TYPES[dtype.lower()], int(pitch), layout.upper())
        named = _as_declared(unquote_plus(buffer), self.header.regions) if buffer else space
        return Operand(space, int(address), *form, named, strip=int(strip or STRIP))

    def program(self, text: str) -> Program:
        header, builder, spans = self.header, Builder(), []
        for entries in (self.sections[core] for core in CORES):
            places, count = _places(entries), len(entries)
            starts = [at for at, place in enumerate(places) if not at or place != places[at - 1]]
            stages, numbers = [places[at][0] for at in starts], np.array([places[at][1:] for at in starts], int)
            lines = [entry.issued for entry in entries]
            flat = Flat(lines, np.arange(count), np.zeros(count, int), np.array(starts, int), stages, numbers)
            spans.append([len(builder), len(builder) + len(builder.flat(flat))] if count else [0, 0])
        program = builder.program(
            header.stages,
            np.array([spans]),
            chip=header.chip,
            flags=header.flags,
            rings=header.rings,
            regions=list(header.regions.values()),
            tensors=header.tensors,
            capacities=header.capacities,
            groups=1,
            cores=header.launch["cores"],
            unit_flag=header.launch["unit_flag"],
            point_to_point=header.launch["point_to_point"],
            assumptions=header.assumptions,
            cut_at=header.launch["block"],
            language="listing",
            file=self._name,
            sources={self._name: text},
        )
        if len(program.stages) > _MAX_STAGES:
            raise InputError(f"{self._name} is past the limit of {_MAX_STAGES} stages")
        return dataclasses.replace(program, origin=_why_not_of(header.origin, program) or header.origin)


def _why_not_of(origin: Config | None, program: Program) -> str:
    """Why that configuration's reference cannot judge the block's numbers, if so."""
    if origin is None:
        return "the header names no kernel of ours"
    try:
        if Rules.of(origin, program.chip).rejections():
            return "the header's constants do not compile"
        tensors, blocks = (kernel := declared(origin, program.chip)).declared.tensors, len(block_labels(kernel))
    except InputError as error:
        return f"the header's constants are refused ({error})"
    if program.first_block >= blocks:
        return f"the header's kernel has no block {program.first_block}"
    for name, tensor in program.tensors.items():
        if name not in tensors and origin.is_compiled:
            continue  # a C++ kernel's workspaces need no declaring
        if name not in tensors or tensors[name].nbytes != tensor.nbytes:
            return f"the header's kernel has no tensor {name} of {tensor.nbytes:,} bytes"
    for name in tensors.keys() & {region.space for region in program.regions}:
        return f"the header makes a buffer of its kernel's tensor {name}"
    for function, site in ((each.function, site) for each, site in program.lines() if each.function):
        return f"a listing does not say what the function {function.name} computes ({spell_site(site)})"
    return ""


def _as_declared(name: str, declared: Collection[str]) -> str:
    """The header's spelling of a name that differs from it in letter case only."""
    return name if name in declared else next((each for each in declared if each.lower() == name.lower()), name)


def _synchronisation(op: str, words: Sequence[str]) -> Instruction:
    if op == "barrier" and len(words) == 1:
        return make.barrier(words[0])
    if op in ("xset", "xwait") and (mode := next((each for each in (PAIR, EVERY) if each.upper() in words), "")):
        at = words.index(mode.upper())
        cores = _number(" ".join(words[at + 1 :]), op) if words[at + 1 :] else None
        return _synchronisation(op, words[:at])._replace(modes=(mode,), scalar=cores)
    if words and re.fullmatch(r"\d{1,9}", words[-1], re.A):
        *pipes, number = words
        if op in ("set", "wait") and len(pipes) == 2:
            return (make.set_event if op == "set" else make.wait_event)(pipes[0], pipes[1], int(number))
        if op in ("xset", "xwait") and len(pipes) in (1, op == "xset"):
            return (make.set_flag if op == "xset" else make.wait_flag)("".join(pipes), int(number))
    raise InputError(f"the form is `{op} {_SYNC_FORMS[op]}`, with pipes for capitals and a number for a small letter")


def _number(word: str, op: str) -> float:
    try:
        number = float(word)
    except ValueError:
        raise InputError(f"{word[:40]!r} is not an operand, a number or an option of {op}") from None
    if math.isinf(number) and "inf" not in word:
        raise InputError(f"{word[:40]!r} is too large a number. Write inf if that is meant")
    return number


def _places(entries: Sequence[_Entry]) -> list[_Place]:
    """Only work says where it belongs. From the first wait after it, lines belong to the next work, or to the exit."""
    places: list[_Place] = []
    place, waiting = (SETUP, 0, 0), 0
    for (instruction, _, _), named in entries:
        if instruction.dst is not None or named:
            place = named or place
            places += [place] * (waiting + 1)
            waiting = 0
        elif waiting or instruction.op in ("wait", "xwait"):
            waiting += 1
        else:
            places.append(place)
    return places + [(SETUP, 0, 0)] * waiting
