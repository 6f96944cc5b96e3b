"""How close a race comes in the predicted run, which tells one that passes by timing from one that fails."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from sim.checker.findings import OK, Finding
from sim.chips import Chip
from sim.program.instructions import LANES
from sim.program.program import Floats, Ints, Program
from sim.steady.plan import LEAST_INSTRUCTIONS

_CORE_OF_LANE = np.array([core for core, _ in LANES])


def with_margins(findings: Sequence[Finding], program: Program, chip: Chip, is_whole: bool) -> list[Finding]:
    """A block of a large launch is timed beside copies of itself."""
    from sim.engine.run import run_program  # loads numba
    from sim.engine.trace import Trace

    is_exact = is_whole and program.instruction_count <= LEAST_INSTRUCTIONS

    @functools.lru_cache(1)
    def traced(block: int) -> Trace:
        groups = min(program.groups, program.blocks)
        run = program if is_exact else program.rearranged([block] * groups, groups)
        return run_program(run, chip, block if is_exact else groups // 2, whole=True)

    def margin(finding: Finding) -> float:
        assert finding.block is not None
        if finding.other_block is not None:
            blocks = traced(finding.block).launch.blocks if is_exact and not program.has_meetings else None
            return float(blocks.start[finding.other_block] - blocks.end[finding.block]) if blocks else np.nan
        assert finding.instances is not None
        work = traced(finding.block).work
        keys = _key(_CORE_OF_LANE[work.lane], work.call, work.position)

        def at(places: Ints, times: Floats) -> Floats:
            wanted, order = _key(*places.T), keys.argsort()
            found = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
            return np.where(keys[found] == wanted, times[found], np.nan)  # the scalar unit's work has no row

        gaps = (
            at(finding.instances[:, 1], work.begin) - at(finding.instances[:, 0], work.end) if len(keys) else [np.nan]
        )
        return float(np.fmin.reduce(gaps))

    found = []
    for finding in findings:
        is_race = finding.verdict != OK and (finding.instances is not None or finding.other_block is not None)
        if is_race and np.isfinite(gap := margin(finding)):
            finding = dataclasses.replace(finding, margin_us=gap, message=f"{finding.message} {_sentence(gap)}")
        found.append(finding)
    return found


def _key(core: Ints, call: Ints, position: Ints) -> Ints:
    return (core << 56) + (call << 24) + position


def _sentence(gap: float) -> str:
    if gap < 0:
        return f"In the predicted run the second starts up to {-gap:.3g} µs too early, so expect it to fail on a board."
    return f"In the predicted run they keep their order by {gap:.3g} µs at the closest, so a board may pass by timing."
