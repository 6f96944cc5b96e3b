"""Whether two runs do the same work, and which part of one answers to a part of the other."""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from sim.answers.results import Result
from sim.frontends.recorded import Recorded
from sim.lang.config import Config, spell_value
from sim.program.program import Floats

if TYPE_CHECKING:
    from sim.answers.timing import Timing
    from sim.engine.trace import Trace

_NEAR = 0.1  # of the longest block or item: by so much may the one at the same place be less alike than the best
_MOST_SEARCHED = 200_000  # items
_MOST_NAMED = 2


def other_work(result: Result, baseline: Result) -> str:
    """What must stand beside a change against the baseline. Empty if the two solve the same problem."""
    return next((f"different work: {how}" for how in _differences(result, baseline)), "")


def _differences(result: Result, baseline: Result) -> Iterator[str]:
    """The most telling first."""
    cuts = [_cut_at(each) is not None for each in (result, baseline)]
    if any(cuts) and _part(result) != _part(baseline):
        yield f"{_part(result)} against {_part(baseline)}"
    ours, theirs = _problem(result), _problem(baseline)
    if names := [name for name in ours if name in theirs and ours[name] != theirs[name]]:
        named = [f"{name} = {ours[name]} against {theirs[name]}" for name in names[:_MOST_NAMED]]
        yield ", ".join(named) + ", and more" * (len(names) > _MOST_NAMED)
    if (kernel := _origin(result).kernel) != (other := _origin(baseline).kernel):
        ratio = _flops(result) / _flops(baseline) if _flops(result) and _flops(baseline) else None
        if ratio is None or abs(ratio - 1) > 1e-3:
            yield f"{kernel} against {other}" + (f", with {ratio:,.3g} times the FLOPs" if ratio else "")
    elif not ours and cuts[0] == cuts[1]:  # a listing does not tell outputs from workspaces
        size, before = _data_bytes(result), _data_bytes(baseline)
        if size and before and size != before:
            yield f"{size:,} bytes of inputs and outputs against {before:,}"


def _origin(result: Result) -> Config:
    config = result.config
    return config.origin or config if isinstance(config, Recorded) else config


def _cut_at(result: Result) -> int | None:
    return result.config.program.cut_at if isinstance(result.config, Recorded) else None


def _part(result: Result) -> str:
    if (block := _cut_at(result)) is not None:
        return f"block {block} alone"
    return "a whole launch" if result.trace is None or len(result.trace.launch.blocks) > 1 else "block 0 alone"


def _problem(result: Result) -> dict[str, str]:
    config = _origin(result)
    specs = config.constants().items()
    return {spec.label: spell_value(getattr(config, name)) for name, spec in specs if spec.group == "Problem"}


def _flops(result: Result) -> float:
    return (result.tflops or 0) * (result.time_us or 0)


def _data_bytes(result: Result) -> int:
    """For a kernel that does not say which of its constants state the problem."""
    tensors = result.trace.program.tensors.values() if result.trace else ()
    return sum(tensor.nbytes for tensor in tensors if tensor.role != "workspace")


def alike(baseline: Result, result: Result) -> Result:
    """The baseline, with a trace of the part that answers to the one in `result`'s. That may take a simulation.

    A baseline that hangs keeps its trace, which shows where.
    """
    ours, theirs = result.trace, baseline.trace
    if not (ours and theirs and result.timing and baseline.timing and baseline.time_us):
        return baseline
    sizes = _block_sizes(baseline.timing)
    if (cut := _cut_at(result)) is not None and cut < len(sizes):
        block = cut
    else:
        block = _counterpart(ours.block, _block_sizes(result.timing), sizes)
    place = _item_counterpart(ours, theirs, block)
    if place == (theirs.block, theirs.item):
        return baseline
    trace = baseline.timing.trace(*place)
    _ = trace.work  # here, and not in whoever draws it
    return dataclasses.replace(baseline, trace=trace)


def _block_sizes(timing: "Timing") -> Floats:
    """Each block's work. A second phase only combines, so it is given none."""
    if timing.plan:
        sizes = np.bincount(timing.plan.units.block, timing.plan.units.size).astype(np.float64)
    else:
        sizes = timing.program.block_lengths.astype(np.float64)
        sizes[timing.last_block + 1 :] = 0
    return sizes


def _counterpart(block: int, ours: Floats, theirs: Floats) -> int:
    """The block of the same number, or of the same rank in length if the launches order their work differently."""
    if block < len(theirs) and ours[block] == theirs[block] and ours.sum() != theirs.sum():
        return block  # the same block of a larger or a smaller problem
    ours, theirs = (sizes / (sizes.max() or 1) for sizes in (ours, theirs))
    order, their_order = (np.argsort(sizes, kind="stable") for sizes in (ours, theirs))
    if len(ours) == len(theirs):
        allowed = abs(ours[order] - theirs[their_order]).max() + _NEAR
        if abs(ours - theirs).max() <= allowed:
            return block
        if abs(ours - theirs[::-1]).max() <= allowed:  # ranks could not tell neighbours of one length apart
            return len(ours) - 1 - block
    return int(their_order[_scaled(int(np.flatnonzero(order == block)[0]), len(ours), len(theirs))])


def _scaled(place: int, count: int, their_count: int) -> int:
    """The first answers to the first and the last to the last, which is also taken for an only one."""
    return round(place / (count - 1) * (their_count - 1)) if count > 1 else their_count - 1


def _item_counterpart(ours: "Trace", theirs: "Trace", block: int) -> tuple[int, int | None]:
    """The same item wherever it runs, if both deal out the same ones. Else one of `block` that is about as long."""
    items, their_items = ours.program.items, theirs.program.items
    if ours.item is None or not (items and their_items):
        return block, None
    count, their_count = (sum(map(len, each.lists)) for each in (items, their_items))
    if count == their_count <= _MOST_SEARCHED:
        sought = repr(items.lists[ours.block][ours.item])  # a user's items need not be comparable
        for other in sorted(range(len(their_items.lists)), key=lambda each: each != ours.block):
            for number, item in enumerate(their_items.lists[other]):
                if repr(item) == sought:
                    return other, number
    if not (there := len(their_items.lists[block])):
        return block, None
    place = _scaled(ours.item, len(items.lists[ours.block]), there)
    unlike = abs(_item_lengths(theirs, block) - _item_lengths(ours, ours.block)[ours.item])
    return block, int(unlike.argmin()) if unlike[place] > unlike.min() + _NEAR else place


def _item_lengths(trace: "Trace", block: int) -> Floats:
    """Of one block's items, as shares of the launch's longest. NaN where a deadlock cut them short."""
    assert trace.items
    lengths = trace.items.end - trace.items.start
    return np.asarray(lengths[trace.items.block == block] / lengths.max())
