"""How large a problem can be simulated. Arithmetic only, so that a refusal comes at once."""

from sim.errors import InputError
from sim.kernels.matmul.layout import Layout, pieces

MAX_TASKS = 2**18
MAX_MMADS, MAX_MMADS_A_CORE, MAX_MMADS_A_PANEL = 2**23, 2**18, 2**9
MAX_VECTOR_LOADS_A_CORE = 2**16


def check_task_count(layout: Layout) -> None:
    _refuse_past(layout.most_tasks * min(layout.cores, layout.shares), MAX_TASKS, "tasks")


def check_size(layout: Layout) -> None:
    config = layout.config
    rows, cols = min(config.tile_m, layout.m), min(config.tile_n, layout.n)
    across = pieces(rows, config.base_m) * pieces(cols, config.base_n)
    a_panel = across * pieces(min(layout.short_panel, layout.last_slice_k), config.base_k)
    a_core = layout.most_tasks * pieces(layout.last_slice_k, layout.short_panel) * a_panel
    check_task_count(layout)
    _refuse_past(a_panel, MAX_MMADS_A_PANEL, "base blocks in one L1 tile")
    _refuse_past(a_core, MAX_MMADS_A_CORE, "base blocks on one core")
    _refuse_past(a_core * min(layout.cores, layout.shares), MAX_MMADS, "base blocks")
    if layout.reduces or layout.hands_over:
        loads = layout.most_tasks * pieces(rows, 2 * layout.pass_rows)
        _refuse_past(loads, MAX_VECTOR_LOADS_A_CORE, "loads on one vector core")


def _refuse_past(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {what} are past the size limit of {limit:,}")
