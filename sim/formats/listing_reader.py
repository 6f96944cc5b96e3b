"""Reads a full listing, edited or not, as a program of one block."""

import functools
import itertools
import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote_plus

import numpy as np

from sim.checker.validity import OPERATIONS, faults, pipe_of
from sim.errors import InputError, suggestion
from sim.files import PathLike, as_text, decode, read_bytes
from sim.formats.full_listing import HEADER, TYPE_NAMES, full_listing
from sim.formats.listing_header import MAX_ENTRIES, Header
from sim.kernels.listed import Listing
from sim.lang.config import Config
from sim.numerics.quant import MODES
from sim.program import instructions as make
from sim.program.instructions import CORES, SECOND_VECTOR, Instruction, Operand, VectorFunction
from sim.program.program import CALL, SETUP, Flag, Program, Template

MAX_LINES = 500_000
_LONGEST_CALL, _MAX_TILE = 256, 2**18
_OPERAND = re.compile(r"(\w+)@(-?\d{1,15}):(\d{1,9})x(\d{1,9}):(\w+):(ND|DN|NZ|ZN)(\d{1,9})(?::(\S+))?", re.I | re.A)
_FUNCTION = re.compile(r"fn=(\S{1,80}):(\d{1,9}(?:\.\d+)?):(\d{1,3})", re.I | re.A)
_TAG = re.compile(r"\sin=", re.I)
_PLACE = re.compile(r"(\S{1,80}):(\d{1,7}):(\d{1,7})", re.A)
_SYNC_FORMS = {"set": "A B e", "wait": "A B e", "xset": "A g", "xwait": "[A] g", "barrier": "A"}
_TYPES = {short: name for name, short in TYPE_NAMES.items()}
_QUANT_MODES = {name.lower(): name for name in MODES}

_Place = tuple[str, int, int]  # a stage, a tile and a part of it


class _Entry(NamedTuple):
    instruction: Instruction
    place: _Place | None
    site: str


def read_listing(path: PathLike, kernel: type[Config] | None = None) -> Listing:
    """`kernel` is the user's own that it was written from, which has the reference."""
    return parse_listing(decode(read_bytes(path), str(path)), as_text(str(path)), kernel)


def parse_listing(text: str, name: str = "listing", kernel: type[Config] | None = None) -> Listing:
    """Raises InputError with the number of a bad line."""
    lines = re.split(r"\r\n?|\n", text, maxsplit=MAX_LINES)
    if any(lines[MAX_LINES:]):
        raise InputError(f"{name} is past the limit of {MAX_LINES:,} lines")
    reader = _Reader(name, kernel)
    for number, line in enumerate(lines, 1):
        try:
            reader.read(line.strip(), number)
        except InputError as error:
            raise InputError(f"{name}, line {number}: {error}") from None
    if missing := [f"[{core}]" for core in CORES if core not in reader.sections]:
        raise InputError(f"{name} has no section {missing[0]}: it is cut short, or not what program --full writes")
    header = reader.header
    return Listing(name=name, text=text, program=reader.program(), origin=header.origin, chip=header.chip)


def unedited(listing: Listing) -> Listing | None:
    """The same block as our kernel has it, if the header names one."""
    program, block = listing.whole, listing.program.first_block
    if isinstance(program, str) or program.block_lengths[block] > MAX_LINES - MAX_ENTRIES - len(CORES):
        return None
    return parse_listing("\n".join(full_listing(program, block, listing.origin, listing.chip)), "unedited")


class _Reader:
    def __init__(self, name: str, kernel: type[Config] | None) -> None:
        self.header, self._name = Header(kernel), name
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
                text, *tag = _TAG.split(line, maxsplit=1)
                instruction = self._parsed(text, self._core == CORES[0])
                entry = _Entry(instruction, self._placed(tag[0]) if tag else None, f"{self._name}:{number}")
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
            instruction = _synchronisation(op, [word.upper() for word in words])
        elif op in OPERATIONS:
            instruction = self._work(op, words, on_cube)
        else:
            raise InputError(f"there is no operation {op[:40]!r}.{suggestion(op[:40], [*_SYNC_FORMS, *OPERATIONS])}")
        if fault := next(faults(instruction, on_cube, self.header.launch["point_to_point"]), None):
            raise InputError(fault)
        if op in ("xset", "xwait"):
            self.header.flags.setdefault(instruction.flag % SECOND_VECTOR, Flag("not in the header", "another core"))
        return instruction

    def _work(self, op: str, words: Sequence[str], on_cube: bool) -> Instruction:
        operands = [self._operand(word) for word in words if "@" in word]
        if not operands:
            raise InputError(f"{op} needs operands")
        instruction = Instruction(op, pipe_of(op, on_cube), operands[0], tuple(operands[1:]))
        options = [word.lower() for word in words if "@" not in word]
        if op == "mmad":
            if options not in [[start, end] for start in ("init", "acc") for end in ("partial", "final")]:
                raise InputError("mmad ends in init or acc, then partial or final")
            return instruction._replace(init=options[0] == "init", final=options[1] == "final")
        if op == "fused" and (match := _FUNCTION.fullmatch(words[-1])) and 0 < int(match[3]) <= len(operands):
            function, count = VectorFunction(unquote_plus(match[1]), float(match[2]), None), int(match[3])
            return instruction._replace(
                function=function, results=tuple(operands[1:count]), sources=tuple(operands[count:])
            )
        converts = op == "cast" or (op, on_cube) == ("store", True)
        for word in options:
            if word in _QUANT_MODES and converts:
                instruction = instruction._replace(quant=_QUANT_MODES[word])
            elif word == "relu" and converts and on_cube:
                instruction = instruction._replace(relu=True)
            elif instruction.scalar is None:
                instruction = instruction._replace(scalar=_number(word, op))
            else:
                raise InputError(f"{op} takes one number at most, and then no {word[:40]!r}")
        return instruction

    def _operand(self, word: str) -> Operand:
        if not (match := _OPERAND.fullmatch(word)):
            raise InputError(f"an operand is written as L1@0:128x64:f16:NZ128, not as {word[:60]!r}")
        space, address, rows, cols, dtype, layout, pitch, buffer = match.groups()
        spaces = self.header.spaces
        if (space := _as_declared(space, spaces)) not in spaces:
            raise InputError(f"there is no space or global buffer {space[:40]!r}.{suggestion(space[:40], spaces)}")
        if dtype.lower() not in _TYPES:
            raise InputError(f"a type is one of {', '.join(_TYPES)}, not {dtype[:20]!r}")
        form = (int(rows), int(cols), _TYPES[dtype.lower()], int(pitch), layout.upper())
        named = _as_declared(unquote_plus(buffer), self.header.regions) if buffer else space
        return Operand(space, int(address), *form, named)

    def program(self) -> Program:
        header, templates, calls, spans = self.header, list[Template](), list[tuple[int, int, int]](), []
        for core in CORES:
            spans.append([len(calls), 0])
            for (stage, tile, sub), entries in _calls(self.sections[core]):
                instructions, _, sites = zip(*entries, strict=True)
                calls.append((len(templates), tile, sub))
                templates.append(Template(stage, core == CORES[0], instructions, sites))
            spans[-1][1] = len(calls)
        working = (t.stage for t in templates if any(instruction.dst for instruction in t.instructions))
        if len(stages := tuple(dict.fromkeys([*header.stages, *working]))) >= MAX_ENTRIES:
            raise InputError(f"{self._name} is past the limit of {MAX_ENTRIES - 1} stages")
        return Program(
            stages=stages or (SETUP,),
            templates=templates or [Template(SETUP, True, ())],
            calls=np.array(calls, CALL),
            spans=np.array([spans]),
            offsets=lambda *_: {},
            flags=header.flags,
            rings=header.rings,
            regions=list(header.regions.values()),
            tensors=header.tensors,
            capacities=header.capacities,
            groups=1,
            unit_flag=header.launch["unit_flag"],
            point_to_point=header.launch["point_to_point"],
            assumptions=header.assumptions,
            first_block=header.launch["block"],
        )


def _as_declared(name: str, declared: Collection[str]) -> str:
    """The header's spelling of a name that differs from it in letter case only."""
    return name if name in declared else next((each for each in declared if each.lower() == name.lower()), name)


def _synchronisation(op: str, words: Sequence[str]) -> Instruction:
    if op == "barrier" and len(words) == 1:
        return make.barrier(words[0])
    if words and re.fullmatch(r"\d{1,9}", words[-1], re.A):
        *pipes, number = words
        if op in ("set", "wait") and len(pipes) == 2:
            return (make.set_event if op == "set" else make.wait_event)(pipes[0], pipes[1], int(number))
        if op in ("xset", "xwait") and len(pipes) in (1, op == "xset"):
            return (make.set_flag if op == "xset" else make.wait_flag)("".join(pipes), int(number))
    raise InputError(f"the form is `{op} {_SYNC_FORMS[op]}`, with pipes for capitals and a number for a small letter")


def _number(word: str, op: str) -> float:
    try:
        if math.isfinite(number := float(word)) and (op != "tri" or abs(number) < 2**31):
            return number
    except ValueError:
        pass
    raise InputError(f"{word[:40]!r} is not an operand, a finite number or an option of {op}")


def _calls(entries: Sequence[_Entry]) -> Iterator[tuple[_Place, Sequence[_Entry]]]:
    """Only work says where it belongs. From the first wait after it, lines belong to the next work, or to the exit."""
    places: list[_Place] = []
    place, waiting = (SETUP, 0, 0), 0
    for instruction, named, _ in entries:
        if instruction.dst is not None or named:
            place = named or place
            places += [place] * (waiting + 1)
            waiting = 0
        elif waiting or instruction.op in ("wait", "xwait"):
            waiting += 1
        else:
            places.append(place)
    start = 0
    for place, run in itertools.groupby(places + [(SETUP, 0, 0)] * waiting):
        end = start + len(list(run))
        yield from ((place, entries[n : min(n + _LONGEST_CALL, end)]) for n in range(start, end, _LONGEST_CALL))
        start = end
