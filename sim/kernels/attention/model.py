"""What we know of LaunchTFA beyond its file."""

from collections.abc import Iterable, Iterator
from typing import Any

from sim.checker.findings import Finding
from sim.chips import Chip, preset
from sim.chips.model import FITTED_TO_USER
from sim.kernels.attention import fixes, notes, replay, rules
from sim.kernels.attention.attention import Attention
from sim.kernels.attention.case_forms import UpstreamForms
from sim.kernels.attention.tilings import TilingGrid
from sim.kernels.experiment import Experiment, Sampling
from sim.kernels.model import EXTRAPOLATED, MEASURED, UNVALIDATED, Changes, Model, declaration
from sim.program.instructions import ON_CHIP

MEASURED_CHIP = "910B2"
# The published timings vary only these, between these bounds. All other constants are at their defaults.
MEASURED_RANGES = {"s0": (128, 3072), "s1": (1024, 131072), "cons_sync_period": (1, 4)}


class AttentionModel(Model[Attention]):
    title = "Flash attention (LaunchTFA)"
    caveat = "Models LaunchTFA of pto-isa at defdb75f (revision 2026-03) and at 3186c381 (2026-08)."
    input_patterns = replay.PATTERNS
    forms = UpstreamForms()
    most_fix_trials = None

    def placed(self, config: Attention, chip: Chip) -> tuple[int, int]:
        kernel = declaration(config, chip)
        return kernel.v_tiles.region.end, kernel.halves.region.end

    def workspace_bytes(self, config: Attention, chip: Chip) -> int:
        sets = min(config.blocks, chip.cube_cores) if declaration(config, chip).shares_rings else config.blocks
        return sets * sum(region.end for region in self.regions(config, chip) if region.space not in ON_CHIP)

    def rejections(self, config: Attention, chip: Chip) -> list[Finding]:
        if not (found := [*self.assertions(config, chip), *rules.memory_limits(declaration(config, chip))]):
            rules.check_size(config)
        return found

    def hazards(self, config: Attention, chip: Chip) -> list[Finding]:
        return list(rules.hazards(declaration(config, chip)))

    def cause(self, finding: Finding, config: Attention, chip: Chip) -> str:
        return rules.cause(finding, declaration(config, chip))

    def grid(self, config: Attention, chip: Chip) -> TilingGrid:
        return TilingGrid(config, chip, MEASURED_RANGES)

    def notes(self, config: Attention, chip: Chip, verdict: str, fix: Changes | None) -> Iterator[str]:
        yield from notes.on_revisions(config, chip, verdict)
        yield from notes.on_padding(config, fix or {})

    def fix_rounds(self, config: Attention, chip: Chip) -> Iterator[Iterable[Changes]]:
        return fixes.rounds(config, chip)

    def may_be_ok(self, config: Attention, chip: Chip) -> bool:
        return fixes.passes_rules(config, chip) and fixes.can_simulate(config) and fixes.is_ordered(config, chip)

    def evidence(self, config: Attention, chip: Chip) -> str:
        if chip != preset(MEASURED_CHIP):
            return EXTRAPOLATED if chip.marked(FITTED_TO_USER) else UNVALIDATED
        varied = config.changes_from(Attention())
        inside = all(low <= getattr(config, name) <= high for name, (low, high) in MEASURED_RANGES.items())
        return MEASURED if inside and varied.keys() <= MEASURED_RANGES.keys() else EXTRAPOLATED

    def neighbours(self, config: Attention, chip: Chip) -> Iterator[Changes]:
        period = ["cons_sync_period"] * rules.period_matters(declaration(config, chip))
        for name in ("tile_s1", "cube_s0", "cube_s1", "qk_preload", "cv_fifo_size", *period):
            value = getattr(config, name)
            for new in (2 * value, value // 2, *((value + 1, value - 1) if name == "qk_preload" else ())):
                yield {name: new}
        for mode in {0, 1, 2} - {config.fifo_mode} if chip.direct_paths else ():
            yield {"fifo_mode": mode}

    def experiment(self, config: Attention, chip: Chip, sampling: Sampling) -> Experiment:
        return replay.experiment(config, chip, sampling)

    def in_force(self, config: Attention, chip: Chip) -> Changes:
        kernel = declaration(config, chip)
        return {} if rules.period_matters(kernel) else {"cons_sync_period": kernel.p_ring.period}

    def facts(self, config: Attention, chip: Chip) -> dict[str, Any]:
        return {
            "blocks": config.blocks,
            "waves": -(-config.blocks // chip.cube_cores),
            "tiles in the longest block": max(config.most_tiles, 0),
            "sub-tiles in a tile": config.sub_tiles,
            "rows in a slice": config.slice_rows,
            "period in force": declaration(config, chip).p_ring.period,
        }
