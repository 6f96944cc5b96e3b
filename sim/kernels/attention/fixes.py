"""The smallest change that gives `ok`: the fewest constants, then the nearest values."""

import functools
import math
from collections.abc import Iterator

from sim.chips import Chip
from sim.errors import InputError
from sim.kernels.attention.compile_rules import rejections
from sim.kernels.attention.config import Attention
from sim.kernels.attention.fix_values import Pipelines, combinations, plausible_tilings, problem_values
from sim.kernels.attention.flag_rules import is_ordered
from sim.kernels.attention.hazards import hazards
from sim.kernels.attention.layout import Layout
from sim.kernels.attention.program import check_size
from sim.kernels.kernel import Changes

# A pipeline that harms no tiling, to tell whether the tiling itself is sound.
_HARMLESS: Changes = {
    "qk_preload": 2,
    "cv_fifo_size": 3,
    "cons_sync_period": 1,
    "fifo_mode": 0,
    "fused_update": False,
}
_TIE_ORDER = ("qk_preload", "cv_fifo_size", "cons_sync_period", "fifo_mode", "tile_s1", "cube_s1", "cube_s0", "s1")


def fix(config: Attention, chip: Chip) -> Changes | None:
    """The problem itself changes only if no tiling can serve it."""
    forced: Changes = {"fused_update": False} if config.fused_update and not chip.has_fma else {}
    config = config.replace(forced)
    for count in range(4):
        problems = sorted(combinations(problem_values(config), count), key=functools.partial(_cost, config))
        if (changes := _smallest(config, list(_servable(config, problems, chip)), chip)) is not None:
            return {name: value for name in config.constants() if (value := (forced | changes).get(name)) is not None}
    return None


def sound_tilings(config: Attention, chip: Chip) -> Iterator[Changes]:
    """Every CUBE_S0, CUBE_S1 and TILE_S1 that can be `ok` for this problem."""
    return (tiling for tiling in plausible_tilings(config) if passes_rules(config, tiling | _HARMLESS, chip))


def passes_rules(config: Attention, changes: Changes, chip: Chip) -> bool:
    """Whether the changed configuration is `ok` and free of races, unless it deadlocks."""
    try:
        layout = Layout(config.replace(changes), chip)
        check_size(layout.config)
    except InputError:
        return False
    if layout.config.shares_accumulator or any(rejections(layout)):
        return False
    return not any(finding.rules_out for finding in hazards(layout))


class _Problem:
    """One shape, and the ways to run it."""

    def __init__(self, original: Attention, changes: Changes, chip: Chip) -> None:
        self.changes, self._chip = changes, chip
        self._config = config = original.replace(changes)
        self._tilings = [
            {name: value for name, value in tiling.items() if value != getattr(config, name)}
            for tiling in plausible_tilings(config)
        ]
        self._pipelines: dict[int, Pipelines] = {}

    def retunings(self, count: int, within: float) -> Iterator[Changes]:
        """Plausible changes of so many constants, whose tiling alone is no further away than `within`."""
        for number, tiling in enumerate(self._tilings):
            if len(tiling) <= count and _distance(self._config, tiling) <= within:
                if number not in self._pipelines:
                    self._pipelines[number] = Pipelines(self._config.replace(tiling), self._chip)
                for pipeline in self._pipelines[number].changing(count - len(tiling)):
                    yield self.changes | tiling | pipeline


def _servable(config: Attention, problems: list[Changes], chip: Chip) -> Iterator[_Problem]:
    for changes in problems:
        try:
            if any(sound_tilings(config.replace(changes), chip)):
                yield _Problem(config, changes, chip)
        except InputError:
            continue


def _smallest(config: Attention, problems: list[_Problem], chip: Chip) -> Changes | None:
    cost = functools.partial(_cost, config)
    for count in range(len(_TIE_ORDER)):
        best = None
        for problem in problems:
            room = math.inf if best is None else _distance(config, best) - _distance(config, problem.changes)
            for changes in sorted(problem.retunings(count, room), key=cost):
                if best is not None and cost(changes) >= cost(best):
                    break
                if passes_rules(config, changes, chip) and is_ordered(config.replace(changes), chip):
                    best = changes
        if best is not None:
            return best
    return None


def _distance(config: Attention, changes: Changes) -> float:
    """The sum of the relative changes, rounded so that equal sums tie."""
    steps = (abs(int(new) - (old := getattr(config, name))) / max(old, 1) for name, new in changes.items())
    return round(math.fsum(steps), 12)


def _cost(config: Attention, changes: Changes) -> tuple[float, list[bool]]:
    return _distance(config, changes), [name not in changes for name in _TIE_ORDER]
