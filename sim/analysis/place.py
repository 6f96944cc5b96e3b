"""Which part of a launch a timeline shows."""

from sim.engine.trace import Trace


def place_of(trace: Trace) -> str:
    block = f"block {trace.program.first_block + trace.block}"
    if trace.items is None or (last := int((trace.items.block == trace.block).sum()) - 1) < 0:
        return block
    if not last:
        return f"the only item of {block}"
    return f"items 0 to {last} of {block}" if trace.item is None else f"item {trace.item} (of 0 to {last}) of {block}"
