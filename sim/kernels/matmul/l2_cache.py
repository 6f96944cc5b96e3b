"""Which panels come from HBM: L2 as a least-recently-used cache, in the order of use.

The cores are taken to go through their tasks in step, a wave at a time. A task reads one stripe of each operand:
all the panels of its rows over its slice of K. A stripe's panels enter and leave the cache together.
"""

from collections import OrderedDict, defaultdict

import numpy as np

from sim.kernels.matmul.layout import Layout, pieces
from sim.kernels.matmul.schedule import Tasks
from sim.program.instructions import ELEMENT_BYTES
from sim.program.program import Ints


def cold_steps(layout: Layout, tasks: Tasks) -> Ints:
    """[operand, task]: how many of the task's first K steps load panels that miss L2."""
    cold = np.zeros((2, len(tasks.core)), np.int64)
    steps = pieces(tasks.k_length, layout.short_panel).tolist()
    starts = (tasks.first_k_tile * (layout.long_panel // layout.short_panel)).tolist()
    stripes = [
        list(zip(first.tolist(), tasks.k_start.tolist(), (2 * width * tasks.k_length).tolist(), strict=True))
        for first, width in ((tasks.top, tasks.rows), (tasks.left, tasks.cols))
    ]
    passing = tasks.rows * tasks.cols * _passing_bytes(layout)
    cache: OrderedDict[tuple[int, ...], int] = OrderedDict()
    held, turn = 0, tasks.turn
    for number, wave in enumerate(np.split(np.argsort(turn, kind="stable"), np.bincount(turn).cumsum()[:-1])):
        readers: defaultdict[tuple[int, ...], dict[int, int]] = defaultdict(dict)
        for task in wave.tolist():
            for operand in (0, 1):
                readers[operand, *stripes[operand][task]].setdefault(starts[task], task)
        for stripe, by_start in readers.items():
            if stripe in cache:
                cache.move_to_end(stripe)
                continue
            cache[stripe] = stripe[-1]
            held += stripe[-1]
            # With the K shuffle, each reader is the first at the panels up to the next reader's start.
            order = sorted(by_start)
            for start, following in zip(order, order[1:] + order[:1], strict=True):
                task = by_start[start]
                cold[stripe[0], task] = (following - start - 1) % steps[task] + 1
        cache[number,] = int(passing[wave].sum())
        held += cache[number,]
        while held > layout.chip.l2_bytes:
            held -= cache.popitem(last=False)[1]
    return cold


def _passing_bytes(layout: Layout) -> int:
    """What a task moves through L2 once, for each element of its tile."""
    config = layout.config
    if layout.reduces:
        return 4
    unshared_workspace = ELEMENT_BYTES[config.epilogue_dtype] * (layout.hands_over and not config.workspace_reuse)
    return ELEMENT_BYTES[layout.o.dtype] + 2 * (config.epilogue == "add") + unshared_workspace
