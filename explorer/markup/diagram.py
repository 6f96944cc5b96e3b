"""The core group at one moment: what each pipe does, and which tile is in each slot."""

from collections.abc import Mapping

from markupsafe import Markup

from explorer.markup.elements import join, tag
from explorer.palette import stage_colour
from sim.analysis.snapshot import Held, Snapshots
from sim.engine.trace import Trace
from sim.program.instructions import CORES, LANES

_MOST_SLOTS = 16


class Diagram:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._snapshots = trace, Snapshots(trace)

    def at(self, time: float) -> Markup:
        """`time` counts from the block's start."""
        moment = self._trace.window[0] + time
        first, *others = (self._core(core, moment) for core in self._trace.program.core_numbers)
        boxes = [first, self._fifos(moment), *others] if self._trace.program.rings else [first, *others]
        return tag("div", "fa-diagram", *boxes)

    def _core(self, core: int, moment: float) -> Markup:
        active = self._snapshots.under_way(moment)
        doing = dict(zip(active.lane.tolist(), active.row.tolist(), strict=True))
        pipes = [_line(pipe, self._doing(doing.get(lane))) for lane, (of, pipe) in enumerate(LANES) if of == core]
        buffers = [
            _line(f"{region.space} {region.name}", self._slots(region.slots, held))
            for region, held in self._snapshots.buffers(core, moment).items()
            if region.slots > 1 or region.slot_bytes > 2048
        ]
        return tag("div", "fa-box", tag("h4", "", CORES[core]), *pipes, Markup("<hr>"), *buffers)

    def _doing(self, row: int | None) -> Markup:
        if row is None:
            return tag("span", "fa-note", "idle")
        trace, instruction = self._trace, self._trace.instruction(row)
        held = Held(trace.program.stages[trace.steps.stage[row]], int(trace.steps.tile[row]), False)
        path = f" → {instruction.operands[0].buffer}" if instruction.pipe not in ("V", "M") else ""
        return join([self._slot(held), f" {instruction.op}{path}"])

    def _fifos(self, moment: float) -> Markup:
        parts = []
        for name, ring in self._trace.program.rings.items():
            credits = self._snapshots.credits(name, moment)
            title = f"{name}: {ring.producer} → {ring.consumer}" + ("" if credits is None else f", credits {credits}")
            parts += [tag("div", "", title), self._slots(ring.region.slots, self._snapshots.fifo(name, moment))]
        return tag("div", "fa-box fa-fifos", tag("h4", "", "FIFOs"), *parts)

    def _slots(self, count: int, held: Mapping[int, Held]) -> Markup:
        shown = range(count) if count <= _MOST_SLOTS else sorted(held)[:_MOST_SLOTS]
        more = tag("span", "fa-note", f"of {count}") if count > _MOST_SLOTS else ""
        return tag("div", "fa-slots", *(self._slot(held.get(slot)) for slot in shown), more)

    def _slot(self, held: Held | None) -> Markup:
        if held is None:
            return tag("span", "fa-slot", "")
        return Markup('<span class="fa-slot fa-held {}" style="--stage:{}" title="{} of tile {}">{}</span>').format(
            "fa-filling" * held.filling, stage_colour(held.stage, self._trace.program.stages), *held[:2], held.tile
        )


def _line(label: str, content: Markup) -> Markup:
    return tag("div", "fa-line", tag("span", "fa-note", label), tag("span", "", content))
