"""Which panels come from HBM: L2 as a least-recently-used cache, in the order of use.

The cores are taken to go through their tasks in step, a wave at a time. A task reads one stripe of each operand:
all the panels of its rows over its slice of K. A stripe's panels enter and leave the cache together.
"""

import itertools
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from typing import Any

from sim.kernels.matmul.matmul import FusedMatmul, Part, Task, pieces
from sim.lang.recorder import Recorder
from sim.program.instructions import ELEMENT_BYTES
from sim.program.program import Program


def record_with_misses(kernel: Any, only: Sequence[int] | None = None) -> Program:
    """The program of a kernel that has just been declared."""
    kernel.tasks = with_misses(kernel)
    return Recorder(kernel, repeats=True, audited=False).run(only, lambda: None)


def with_misses(kernel: FusedMatmul) -> list[list[Task]]:
    """The kernel's tasks, with their `cold` filled in."""
    marked: list[list[Task]] = [[] for _ in kernel.tasks]
    cache: OrderedDict[object, int] = OrderedDict()
    held, passing = 0, _passing_bytes(kernel)
    for number, turn in enumerate(itertools.zip_longest(*kernel.tasks)):
        wave, cold = list(filter(None, turn)), [[0, 0] for _ in turn]
        readers: defaultdict[tuple[int, Part, Part], dict[int, int]] = defaultdict(dict)
        for task, operand in itertools.product(wave, (0, 1)):
            readers[operand, task.tile[operand], task.k].setdefault(task.first_k // kernel.step, task.core)
        for stripe, by_start in readers.items():
            if stripe in cache:
                cache.move_to_end(stripe)
                continue
            operand, rows, k = stripe
            cache[stripe] = 2 * rows.size * k.size
            held += cache[stripe]
            # With the K shuffle, each reader is the first at the panels up to the next reader's start.
            order = sorted(by_start)
            for start, following in zip(order, order[1:] + order[:1], strict=True):
                cold[by_start[start]][operand] = (following - start - 1) % pieces(k.size, kernel.step) + 1
        for task in wave:
            marked[task.core].append(task._replace(cold=tuple(cold[task.core])))
        cache[number] = passing * sum(task.rows.size * task.cols.size for task in wave)
        held += cache[number]
        while held > kernel.chip.l2_bytes:
            held -= cache.popitem(last=False)[1]
    return marked


def _passing_bytes(kernel: FusedMatmul) -> int:
    """What a task moves through L2 once, for each element of its tile."""
    config = kernel.cfg
    if kernel.reduces:
        return 4
    unshared_workspace = ELEMENT_BYTES[config.epilogue_dtype] * (kernel.hands_over and not config.workspace_reuse)
    return ELEMENT_BYTES[kernel.o.dtype] + 2 * (config.epilogue == "add") + unshared_workspace
