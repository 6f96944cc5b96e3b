"""The cube core's templates: one step along K, and the store of a tile. Switches arrive as 0 or 1."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from sim.kernels.matmul import handover
from sim.kernels.matmul.config import MDL
from sim.kernels.matmul.layout import Layout
from sim.program.instructions import (
    STRIP,
    Instruction,
    Operand,
    barrier,
    extract,
    hand_on,
    load,
    mmad,
    padded,
    set_event,
    set_flag,
    wait_event,
    wait_flag,
)

KEPT, WHOLE_PANEL, LAST_PANEL = range(3)  # what a step loads of an operand


class _Part(NamedTuple):
    start: int
    size: int


def _parts(size: int, piece: int) -> list[_Part]:
    return [_Part(start, min(piece, size - start)) for start in range(0, size, piece)]


class CubeStages:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.config = layout, layout.config
        self.guards_l0c = not self.config.uses_unit_flag
        self._first_b_event = max(layout.a.slots, 2)  # each slot of L1 has an id of its own, and B's follow A's
        self._free_events = [
            *(("MTE1", "MTE2", slot) for slot in range(layout.a.slots)),
            *(("MTE1", "MTE2", self._first_b_event + slot) for slot in range(layout.b.slots)),
            *(("M", "MTE1", half) for half in range(layout.left.slots)),
            *[("FIX", "M", 0)] * self.guards_l0c,
        ]

    def frame(self, closing: int, **credits: int) -> list[Instruction]:
        """A block's opening or closing. `credits` are those left to take from each pair of flags, in order."""
        if not closing:
            return [set_event(*event) for event in self._free_events]
        out = [wait_event(*event) for event in self._free_events]
        for pair, count in enumerate(credits.values()):
            out += [wait_flag("", handover.consumed(pair))] * count
        return [*out, barrier("ALL")]

    def step(
        self, rows: int, cols: int, last_slice: int, tail: int, first: int, final: int, half: int,
        a_loads: int, a_cold: int, a_event: int, a_frees: int, b_loads: int, b_cold: int, b_event: int, b_frees: int,
    ) -> list[Instruction]:  # fmt: skip
        layout, config = self.layout, self.config
        length = layout.last_slice_k if last_slice else layout.slice_k
        b_event += self._first_b_event
        out = [*self._fill(True, rows, length, a_loads, a_cold, a_event)]
        out += self._fill(False, cols, length, b_loads, b_cold, b_event)
        a_ready, b_ready = (
            [wait_event("MTE2", "MTE1", event)] * bool(loads)
            for event, loads in ((a_event, a_loads), (b_event, b_loads))
        )
        a_free, b_free = [set_event("MTE1", "MTE2", a_event)] * a_frees, [set_event("MTE1", "MTE2", b_event)] * b_frees
        if config.mode != MDL:
            # The two blocks are taken and given back together, so without a double buffer no load overlaps a move.
            a_ready, b_ready, a_free, b_free = a_ready + b_ready, [], [], a_free + b_free
        depths = _parts(_last(length, layout.short_panel) if tail else layout.short_panel, config.base_k)
        blocks = list(itertools.product(depths, _parts(rows, config.base_m), _parts(cols, config.base_n)))
        for number, (depth, down, across) in enumerate(blocks):
            opens, closes, side = number == 0, number == len(blocks) - 1, (half + number) % layout.left.slots
            left = layout.left.matrix(down.size, depth.size, side)
            right = layout.right.matrix(depth.size, across.size, side)
            init, done = bool(first) and depth == depths[0], bool(final) and depth == depths[-1]
            out += [*a_ready * opens, wait_event("M", "MTE1", side)]
            out += [extract(left, self._in_l1(True, rows, down, depth)), *a_free * closes, *b_ready * opens]
            out += [extract(right, self._in_l1(False, cols, across, depth)), *b_free * closes]
            out += hand_on("MTE1", "M", side) + [wait_event("FIX", "M")] * (first and opens and self.guards_l0c)
            out += [mmad(self._accumulator(down, across), left, right, init, done), set_event("M", "MTE1", side)]
        return out

    def store(self, rows: int, cols: int, pair: int, needs_credit: int) -> list[Instruction]:
        out = hand_on("M", "FIX") * self.guards_l0c + [wait_flag("", handover.consumed(pair))] * needs_credit
        for down, across in itertools.product(_parts(rows, self.config.base_m), _parts(cols, self.config.base_n)):
            out.append(self._fixpipe(down, across, cols))
        out += [set_event("FIX", "M")] * self.guards_l0c
        return out + [set_flag("FIX", handover.stored(pair))] * self.layout.hands_over

    def _fill(self, is_a: bool, width: int, length: int, loads: int, cold: int, event: int) -> Iterator[Instruction]:
        if loads == KEPT:
            return
        layout, config = self.layout, self.config
        feed, tensor, base = (layout.a, layout.x, config.base_m) if is_a else (layout.b, layout.y, config.base_n)
        depth = _last(length, feed.panel) if loads == LAST_PANEL else feed.panel
        yield wait_event("MTE1", "MTE2", event)
        for part in _parts(width, width if config.mode == MDL else base):
            source = tensor.window(part.size, depth, top=part.start)
            transposed = source._replace(rows=depth, cols=part.size, layout="DN")
            yield load(self._in_l1(is_a, width, part, _Part(0, depth)), source if is_a else transposed, bool(cold))
        yield set_event("MTE2", "MTE1", event)

    def _in_l1(self, is_a: bool, width: int, part: _Part, depth: _Part) -> Operand:
        region = self.layout.a_slots if is_a else self.layout.b_slots
        shape = (part.size, depth.size) if is_a else (depth.size, part.size)
        offset = 2 * (depth.start * padded(width) + part.start * STRIP)
        return region.matrix(*shape, offset=offset, pitch=padded(width), shift=region.name)

    def _accumulator(self, down: _Part, across: _Part) -> Operand:
        """A base block has the same address in an edge tile as in a whole one: the unit flag goes by address."""
        config = self.config
        height = min(config.base_m, config.tile_m - down.start)
        offset = 4 * (down.start * config.tile_n + across.start * height)
        return self.layout.accumulator.matrix(down.size, across.size, offset=offset)

    def _fixpipe(self, down: _Part, across: _Part, tile_cols: int) -> Instruction:
        layout, config = self.layout, self.config
        window = (down.size, across.size, down.start, across.start)
        drain = Instruction("store", "FIX", sources=(self._accumulator(down, across),))
        if layout.reduces:
            return drain._replace(dst=layout.partials.window(*window), cold=True)
        if layout.hands_over:
            slot = layout.workspace_slot(tile_cols).window(*window)
            quant = "F322F16" if slot.dtype == "float16" else "NoQuant"
            return drain._replace(dst=slot, quant=quant, relu=config.relu, cold=not config.workspace_reuse)
        drain = drain._replace(dst=layout.o.window(*window), quant=config.quant_mode, relu=config.relu, cold=True)
        if config.scales_columns:
            return drain._replace(sources=(*drain.sources, layout.scales.window(1, across.size, left=across.start)))
        return drain._replace(scalar=config.scale) if config.output.scaled else drain


def _last(size: int, piece: int) -> int:
    return (size - 1) % piece + 1
