"""Which items of a persistent kernel stand for the rest, where running them all would take too long."""

import operator
from collections.abc import Iterable
from itertools import chain
from typing import Any

from sim.lang.guard import guarded
from sim.lang.kernel import Kernel
from sim.lang.recorder import block_labels

Excerpt = dict[int, list[int]]  # by a block's place in the launch: places in its list of items
Sizes = list[list[tuple[int, ...]]]  # by block and item


def sizes_of(kernel: Kernel[Any]) -> Sizes:
    """For each block: the size of each of its items, or else its own."""
    with guarded(kernel.cfg):
        units = (kernel.items(label) if kernel.is_persistent else [label] for label in block_labels(kernel).tolist())
        sizes = [list(map(kernel.size, each)) for each in units]
        counts = {
            size: tuple(map(operator.index, size if isinstance(size, tuple) else [size])) for size in set(chain(*sizes))
        }
        width = max(map(len, counts.values()), default=1)
        padded = {size: each + (0,) * (width - len(each)) for size, each in counts.items()}
        return [[padded[size] for size in each] for each in sizes]


def telling_items(lists: Sizes, whole_up_to: int, sizes: int, also: Iterable[int] = ()) -> Excerpt | None:
    """From the sizes. None if no block has more than `whole_up_to` items.

    It takes the first and the last block, those with the smallest and the largest item, and any others asked for. Of
    each it takes the first item, the last, the largest, and one of each of its smallest `sizes`.
    """
    if max(map(len, lists)) <= whole_up_to:
        return None
    used = [place for place, items in enumerate(lists) if items]
    places = {used[0], used[-1], min(used, key=lambda p: min(lists[p])), max(used, key=lambda p: max(lists[p])), *also}
    chosen = {}
    for place in sorted(places):
        items = lists[place]
        picked = [*sorted(set(items))[:sizes], *sorted(items)[-1:]]
        chosen[place] = sorted({*range(len(items))[:1], *range(len(items))[-1:], *map(items.index, picked)})
    return chosen
