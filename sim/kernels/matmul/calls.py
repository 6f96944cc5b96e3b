"""The matmul's loop order: for one core, a column for each property of its calls."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.kernels.matmul.cube import KEPT, LAST_PANEL, WHOLE_PANEL
from sim.kernels.matmul.handover import hand_over
from sim.kernels.matmul.layout import Feed, Layout, pieces
from sim.kernels.matmul.schedule import Tasks, cut, expand
from sim.program.instructions import ELEMENT_BYTES, STRIP
from sim.program.program import Ints

Columns = dict[str, NDArray[Any]]


class Calls(NamedTuple):
    task: Ints  # the core's own count
    sub: Ints  # the place in that task
    arguments: Columns  # of the template
    offsets: Columns


def k_steps(layout: Layout, tasks: Tasks, cold: Ints, block: int) -> Calls:
    """The cube's steps along K, each as long as the shorter of the two panels."""
    config, step = layout.config, layout.short_panel
    counts = pieces(tasks.k_length, step)
    task, sub = expand(counts)
    each, count = tasks.where(task), counts[task]
    index = (sub + each.first_k_tile * (layout.long_panel // step)) % count
    depth = np.minimum(each.k_length - index * step, step)
    mmads = pieces(each.rows, config.base_m) * pieces(each.cols, config.base_n) * pieces(depth, config.base_k)
    arguments: Columns = {
        "rows": each.rows,
        "cols": each.cols,
        "last_slice": each.k_length != layout.slice_k,
        "tail": depth < step,
        "first": sub == 0,
        "final": sub == count - 1,
        "half": (mmads.cumsum() - mmads) % layout.left.slots,
    }
    offsets: Columns = {
        "x": layout.x.address(each.top, each.k_start + index * step),
        "y": layout.y.address(each.left, each.k_start + index * step),
        "partials": layout.partials.address(each.k_slice * layout.m + each.top, each.left),
        "workspace": hand_over(layout, block, len(counts)).address[task],
        **_output_offsets(layout, each.top, each.left),
    }
    for feed, first, width, misses in zip(
        (layout.a, layout.b), (tasks.top, tasks.left), (each.rows, each.cols), cold, strict=True
    ):
        within = index * step % feed.panel
        opens, closes = within == 0, (within + step == feed.panel) | (index == count - 1)
        kept = _kept(feed, tasks, first)
        loads, slot = opens & ~kept[task], _slots(feed, tasks, kept, task, opens)
        name, short = feed.name.lower(), each.k_length - index * step < feed.panel
        arguments[f"{name}_loads"] = np.where(loads, np.where(short, LAST_PANEL, WHOLE_PANEL), KEPT)
        arguments[f"{name}_cold"] = loads & (sub < misses[task])
        arguments[f"{name}_event"] = slot
        arguments[f"{name}_frees"] = closes & ~np.append(kept[1:], False)[task]
        offsets[feed.name] = slot * feed.slot_bytes + 2 * within * STRIP * pieces(width, STRIP)
    return Calls(task, sub, arguments, offsets)


def _kept(feed: Feed, tasks: Tasks, first_row: Ints) -> NDArray[np.bool_]:
    """The tasks that find their whole operand in L1, where the task before left it."""
    same = (np.diff(first_row, prepend=-1) == 0) & (np.diff(tasks.k_start, prepend=-1) == 0)
    kept: NDArray[np.bool_] = same & (tasks.k_length <= feed.keeps_up_to)
    return kept


def _slots(feed: Feed, tasks: Tasks, kept: NDArray[np.bool_], task: Ints, opens: NDArray[np.bool_]) -> Ints:
    """Each load takes the ring's next slot. A task that keeps the operand goes over the same slots again."""
    repeated = (pieces(tasks.k_length, feed.panel) * kept).cumsum()
    slots: Ints = (opens.cumsum() - 1 - repeated[task]) % feed.slots
    return slots


def epilogue_passes(layout: Layout, tasks: Tasks, block: int, vector: int) -> Calls:
    """A vector core's passes over its half of each tile that its cube core stores."""
    upper = pieces(tasks.rows, 2)
    height = tasks.rows - upper if vector else upper
    counts = np.maximum(pieces(height, layout.pass_rows), 1)
    task, sub = expand(counts)
    each, ring = tasks.where(task), hand_over(layout, block, len(counts))
    row = vector * upper[task] + sub * layout.pass_rows
    rows = np.minimum(height[task] - sub * layout.pass_rows, layout.pass_rows)
    arguments: Columns = {
        "rows": rows,
        "cols": each.cols,
        "buffer": np.arange(len(task)) % 2,
        "pair": ring.pair[task],
        "awaits_tile": sub == 0,
        "gives_credit": (sub == counts[task] - 1) & ring.gives_credit[task],
    }
    in_slot = row * each.cols * ELEMENT_BYTES[layout.config.epilogue_dtype]
    offsets = {"workspace": ring.address[task] + in_slot, **_output_offsets(layout, each.top + row, each.left)}
    return Calls(task, sub, arguments, offsets)


class Bands(NamedTuple):
    """The output, cut into what one pass takes."""

    top: Ints
    rows: Ints
    left: Ints
    cols: Ints

    @classmethod
    def of(cls, layout: Layout, tasks: Tasks) -> "Bands":
        tiles = tasks.where(tasks.k_slice == 0)
        tile, start, rows = cut(tiles.rows, layout.pass_rows)
        return cls(tiles.top[tile] + start, rows, tiles.left[tile], tiles.cols[tile])


def reducing_passes(layout: Layout, bands: Bands, vector: int) -> Calls:
    """The bands are dealt to all the vector cores in turn. This is the part of the `vector`-th."""
    top, rows, left, cols = (column[vector :: 2 * layout.cores] for column in bands)
    turn = np.arange(len(top))
    no_flags = dict.fromkeys(("pair", "awaits_tile", "gives_credit"), 0 * turn)
    offsets = {"partials": layout.partials.address(top, left), **_output_offsets(layout, top, left)}
    return Calls(turn, 0 * turn, {"rows": rows, "cols": cols, "buffer": turn % 2, **no_flags}, offsets)


def _output_offsets(layout: Layout, top: Ints, left: Ints) -> Columns:
    return {"o": layout.o.address(top, left), "v": layout.v.address(top, left), "scales": 4 * left}
