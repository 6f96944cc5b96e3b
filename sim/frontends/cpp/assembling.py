"""Makes programs from runs."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from sim.chips import Chip
from sim.frontends.cpp import fifos, regions
from sim.frontends.cpp.buffers import Buffers
from sim.frontends.cpp.launches import Launch
from sim.frontends.cpp.lines import BIND, ENTRY, FIFO, Entry, lowered
from sim.frontends.cpp.running import Run, Steps
from sim.frontends.cpp.stages import Stages
from sim.program.builder import Builder, Flat, Issued
from sim.program.formulas import POSITION, variable
from sim.program.instructions import CORES, ON_CHIP, Instruction, Operand, barrier
from sim.program.program import Ints, Program

_UNLISTED_UB = 8 * 1024  # on A5 the library addresses 256 KiB, where the platform's files give 248


class Assembly:
    """What some runs have in common: their stages, buffers and instructions."""

    def __init__(self, launch: Launch, runs: Sequence[Run], chip: Chip) -> None:
        self._launch, self._runs, self._chip, self._call = launch, runs, chip, launch.build.call
        self._lines = lines = list(launch.lines.all)
        self._groups = chip.cube_cores * (2 if launch.kind == "vector" else 1)
        used = list(dict.fromkeys(number for run in runs for number in run.numbers.tolist()))
        self._unit_flag = any(lines[number].has_unit_flag for number in used)
        self._is_instruction = np.array([line.op not in (BIND, FIFO, ENTRY) for line in lines], bool)
        plain = {n: lowered(lines[n], self._unit_flag, launch.build.is_a5) for n in used if self._is_instruction[n]}

        examples = {run.core == 0: run for run in reversed(runs)}
        self._stages = Stages(
            lines, used, {on_cube: examples[on_cube].steps() for on_cube in sorted(examples, reverse=True)}
        )
        self._buffers = Buffers(self._call, lines, runs, self._stages, (launch.blocks, self._groups, launch.by_core))
        self._entries = list(dict.fromkeys(entry for run in examples.values() for entry in self._entries_of(run)))
        taken = {*self._buffers.tensors, *(region.name for region in self._buffers.regions)}
        self._on_chip = regions.with_unique_names(
            regions.on_chip(launch.build, [lines[n] for n in used], self._entries), taken
        )
        self._names: dict[tuple[str, int], str] = {}
        self._issued = [Issued(barrier("ALL"), (), False)] * len(lines)  # it stays where a number is no instruction's
        for number, instruction in plain.items():
            self._issued[number] = Issued(self._placed(instruction, number), lines[number].site, lines[number].on_cube)

    def _entries_of(self, run: Run) -> list[Entry]:
        steps = run.steps()
        at = np.flatnonzero(np.array([line.op == FIFO for line in self._lines], bool)[steps.line])
        numbers, first = np.unique(steps.line[at], return_index=True)
        entries = []
        for number, address in zip(numbers.tolist(), self._offsets(run, steps)[at[first]].tolist(), strict=True):
            line, region = self._lines[number], self._buffers.region_of[number]
            space = (
                self._buffers.regions[region].space if region >= 0 else line.operands[0].space if line.operands else ""
            )
            entries.append(line.entry(space, address))
        return entries

    def _placed(self, instruction: Instruction, number: int) -> Instruction:
        """With the names of its buffers."""

        def placed(operand: Operand) -> Operand:
            if not operand.is_global:
                return operand._replace(buffer=self._name_at(operand.space, operand.address))
            if (place := self._buffers.region_of[number]) < 0 or operand is not self._lines[number].in_memory:
                return operand._replace(buffer=operand.space)
            region = self._buffers.regions[place]
            return operand._replace(
                space=region.space, buffer=region.name, shift=((variable(POSITION)[0][0], region.end),)
            )

        if instruction.dst is None:
            return instruction
        if instruction.op.startswith("scalar_") and not instruction.dst.is_global:
            return instruction  # each step has its own address
        scratch = instruction.scratch and placed(instruction.scratch)
        return instruction._replace(
            dst=placed(instruction.dst), sources=tuple(map(placed, instruction.sources)), scratch=scratch
        )

    def _name_at(self, space: str, address: int) -> str:
        if (name := self._names.get((space, address))) is None:
            around = (r.name for r in reversed(self._on_chip) if r.space == space and r.address <= address < r.end)
            name = self._names[space, address] = next(around, "")
        return name

    def _offsets(self, run: Run, steps: Steps) -> Ints:
        """In a block's own workspace they count from its start."""
        offset, region = steps.offset.copy(), self._buffers.region_of[steps.line]
        if len(at := np.flatnonzero(region >= 0)):
            block = run.streams["block"][np.searchsorted(steps.edges, at, "right") - 1]
            offset[at] -= np.array(self._buffers.origins)[region[at], block]
        return offset

    def program(self, only: Collection[int] | None, origin: Any) -> Program:
        builder, launch = Builder("q"), self._launch
        spans = np.zeros((launch.blocks, len(CORES), 2), np.int64)
        names = [self._call.stages.get(name, name) for name in self._stages.names]
        is_left = np.zeros((len(CORES), launch.blocks), bool)
        is_left[:, slice(None) if only is None else list(only)] = True
        for run in self._runs:
            blocks = run.streams["block"]
            if not (chosen := is_left[run.core, blocks]).any():
                continue
            is_left[run.core, blocks] = False
            steps = run.steps()
            steps = steps._replace(offset=self._offsets(run, steps)).of(chosen)
            if not (is_kept := self._is_instruction[steps.line]).any():
                continue
            calls, before = self._stages.calls(steps), np.append(0, is_kept.cumsum())
            has_some = np.diff(before[calls.starts], append=before[-1]) > 0
            starts, stage = before[calls.starts[has_some]], calls.stage[has_some].tolist()
            place = np.column_stack([calls.tile, calls.part])[has_some]
            flat = Flat(
                self._issued, steps.line[is_kept], steps.offset[is_kept], starts, [names[n] for n in stage], place
            )
            edges = len(builder) + np.searchsorted(builder.flat(flat), before[steps.edges])
            spans[blocks[chosen], run.core] = np.column_stack([edges[:-1], edges[1:]])
        every = [*self._on_chip, *self._buffers.regions]
        rings = fifos.fifos(builder.templates, every, self._entries)
        return builder.program(
            _in_order_of_flow(names, [(ring.producer, ring.consumer) for ring in rings.values()]),
            spans,
            chip=self._chip,
            flags=fifos.flag_labels(builder.templates, self._entries),
            rings=rings,
            regions=every,
            tensors=self._buffers.tensors,
            capacities=_capacities(self._chip),
            groups=self._groups,
            cores=launch.kind,
            unit_flag=self._unit_flag,
            point_to_point=launch.build.is_a5,
            assumptions=self._call.assumptions,
            origin=origin,
            language="c++",
            sources=launch.build.sources,
        )


def _capacities(chip: Chip) -> dict[str, int]:
    sizes = {space: chip.capacity(space) for space in ON_CHIP}
    return sizes | {"UB": sizes["UB"] + _UNLISTED_UB * chip.direct_paths}


def _in_order_of_flow(names: Sequence[str], links: Sequence[tuple[str, str]]) -> list[str]:
    """A stage follows those that feed it, as far as they form no circle."""
    ordered: dict[str, None] = {}

    def add(name: str, waiting: frozenset[str]) -> None:
        for producer, consumer in links:
            if consumer == name and producer not in waiting and producer not in ordered:
                add(producer, waiting | {producer})
        ordered.setdefault(name)

    for name in names:
        add(name, frozenset([name]))
    return list(ordered)
