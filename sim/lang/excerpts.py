"""Which items of a persistent kernel stand for the rest, where running them all would take too long."""

from collections.abc import Iterable
from typing import Any

from sim.lang.guard import guarded
from sim.lang.kernel import Kernel
from sim.lang.recorder import block_labels

Excerpt = dict[int, list[int]]  # by a block's place in the launch: places in its list of items


def telling_items(kernel: Kernel[Any], whole_up_to: int, sizes: int, also: Iterable[int] = ()) -> Excerpt | None:
    """None if the kernel has no items, or if no block has more than `whole_up_to`.

    It takes the first and the last block, those with the smallest and the largest item, and any others asked for. Of
    each it takes the first item, the last, the largest, and one of each of its smallest `sizes`.
    """
    if not kernel.is_persistent:
        return None
    with guarded(kernel.cfg):
        lists = [[kernel.size(item) for item in kernel.items(label)] for label in block_labels(kernel).tolist()]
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
