"""Waste that a program shows, each with the launch's simulated time without it."""

import functools
import itertools
from collections import defaultdict
from typing import TYPE_CHECKING, Any, NamedTuple

from sim.answers.results import Result
from sim.chips import Chip
from sim.program.program import Program
from sim.program.sites import Frame
from sim.support.progress import Progress, unreported

if TYPE_CHECKING:
    from sim.answers.timing import Timing

_LEAST_GAIN = 0.01


class Waste(NamedTuple):
    kind: str  # "masked", "draining", "bandwidth" or "slot"; or "together", for all of those that were found
    message: str  # what is wasted, and which change was simulated
    frames: tuple[Frame, ...]  # the lines to change, the chief one first
    time_us: float  # after that change
    gain: float  # the share of the time that it saves
    buffers: tuple[str, ...] = ()

    @property
    def sites(self) -> list[str]:
        return [str(frame) for frame in self.frames]

    def sentence(self) -> str:
        where = f" See {', '.join(self.sites)}." * bool(self.frames)
        return f"{self.message} That gains {self.gain:z.1%} ({self.time_us:,.2f} µs).{where}"

    def to_dict(self) -> dict[str, Any]:
        found = {name: getattr(self, name) for name in ("kind", "message", "sites", "time_us", "gain")}
        return found | {"buffers": list(self.buffers)}


def waste_of(result: Result, progress: Progress = unreported) -> list[Waste]:
    """Best first, and then all together if there are several. What gains too little is left out."""
    from sim.analysis.waste.bandwidth import heavy_buffers  # these load numba
    from sim.analysis.waste.draining import drains
    from sim.analysis.waste.masked import masked_work
    from sim.analysis.waste.slots import short_buffers

    timing, now = result.timing, result.time_us
    if timing is None or result.trace is None or not now:
        return []
    program, launch, uses = timing.program, result.trace.launch, timing.template_uses
    suspects = [
        *masked_work(program, uses),
        *drains(program, launch),
        *heavy_buffers(program, launch.totals, uses),
        *short_buffers(program, launch),
    ]

    @functools.cache
    def time_without(*numbers: int) -> float:
        progress(numbers[0] if len(numbers) == 1 else len(suspects), len(suspects) + 1)
        variant = functools.reduce(lambda given, number: suspects[number].rewrite(given), numbers, program)
        return _time_of(variant, timing, result.chip) or now

    def gain(*numbers: int) -> float:
        return 1 - time_without(*numbers) / now if numbers else 0.0

    # Where two resources bind together, a change may pay only beside another. Slots are too many to try so.
    alone = [number for number in range(len(suspects)) if gain(number) >= _LEAST_GAIN]
    tried = [number for number, each in enumerate(suspects) if number in alone or each.kind != "slot"]
    kept = [n for n in tried if n in alone or gain(*tried) - gain(*(m for m in tried if m != n)) >= _LEAST_GAIN]
    if gain(*kept) < _LEAST_GAIN:
        kept = alone
    found = []
    for number in sorted(kept, key=time_without):
        kind, message, frames, _, buffers = suspects[number]
        message += "." if number in alone else ". It pays only beside the other changes."
        found.append(Waste(kind, message, frames, time_without(number), gain(number), buffers))
    if len(kept) > 1:
        found.append(Waste("together", "Make all these changes together.", (), time_without(*kept), gain(*kept)))
    return found


def _time_of(variant: Program, timing: "Timing", chip: Chip) -> float | None:
    """It has the blocks of `timing.program`."""
    from sim.engine.tables import Tables, tabulate

    def edit(arranged: Program, tables: Tables) -> Tables:
        own = variant if arranged is timing.program else _arranged(variant, timing.program, arranged)
        return tabulate(own, chip, tables.misses)

    return timing.time_with(edit)


def _arranged(variant: Program, sample: Program, arranged: Program) -> Program:
    """In the order in which `arranged` has the sample's blocks. Those that share their calls take turns."""
    blocks = defaultdict[bytes, list[int]](list)
    for block, spans in enumerate(sample.spans):
        blocks[spans.tobytes()].append(block)
    turns = {spans: itertools.cycle(alike) for spans, alike in blocks.items()}
    return variant.rearranged([next(turns[spans.tobytes()]) for spans in arranged.spans], arranged.groups)
