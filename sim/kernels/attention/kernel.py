"""LaunchTFA, as the rest of the project sees it."""

from collections.abc import Iterator, Sequence
from typing import Any

from sim.checker.findings import Finding
from sim.chips import Chip, preset
from sim.chips.model import FITTED_TO_USER
from sim.kernels.attention import compile_rules, fixes, flag_rules, hazards, inputs, program
from sim.kernels.attention.config import Attention
from sim.kernels.attention.experiment import experiment
from sim.kernels.attention.layout import Layout
from sim.kernels.kernel import EXTRAPOLATED, MEASURED, UNVALIDATED, Changes, Experiment, Kernel, Sampling
from sim.program.memory_map import Region
from sim.program.program import Program

MEASURED_CHIP = "910B2"
# The published timings vary only these, between these bounds. All other constants are at their defaults.
MEASURED_RANGES = {"s0": (128, 3072), "s1": (1024, 131072), "cons_sync_period": (1, 4)}


class AttentionKernel(Kernel[Attention]):
    title = "Flash attention (LaunchTFA)"
    caveat = "Models LaunchTFA of pto-isa at defdb75f. Later revisions ignore the sync period and move some waits."
    input_patterns = inputs.PATTERNS

    def regions(self, config: Attention, chip: Chip) -> Sequence[Region]:
        return Layout(config, chip).regions

    def placed(self, config: Attention, chip: Chip) -> tuple[int, int]:
        layout = Layout(config, chip)
        return layout.v_tile.end, layout.ub_bytes

    def workspace_bytes(self, config: Attention, chip: Chip) -> int:
        return Layout(config, chip).workspace_bytes

    def rejections(self, config: Attention, chip: Chip) -> list[Finding]:
        found = list(compile_rules.rejections(Layout(config, chip)))
        if not found:
            program.check_size(config)
        return found

    def hazards(self, config: Attention, chip: Chip) -> list[Finding]:
        return list(hazards.hazards(Layout(config, chip)))

    def cause(self, finding: Finding, config: Attention, chip: Chip) -> str:
        return flag_rules.cause(finding, config, chip)

    def fix(self, config: Attention, chip: Chip) -> Changes | None:
        return fixes.fix(config, chip)

    def build(self, config: Attention, chip: Chip) -> Program:
        return program.build(config, chip)

    def flops(self, config: Attention) -> float:
        """Of the pairs of a query and a key that the mask leaves."""
        side = min(config.s0, config.s1)
        masked = side * (2 * config.s1 - side - 1) // 2 if config.causal_mask else 0
        return 4.0 * (config.s0 * config.s1 - masked) * config.head_size

    def evidence(self, config: Attention, chip: Chip) -> str:
        if chip != preset(MEASURED_CHIP):
            return EXTRAPOLATED if chip.marked(FITTED_TO_USER) else UNVALIDATED
        varied = config.changes_from(Attention())
        inside = all(low <= getattr(config, name) <= high for name, (low, high) in MEASURED_RANGES.items())
        return MEASURED if inside and varied.keys() <= MEASURED_RANGES.keys() else EXTRAPOLATED

    def neighbours(self, config: Attention, chip: Chip) -> Iterator[Changes]:
        for name in ("tile_s1", "cube_s0", "cube_s1", "qk_preload", "cv_fifo_size", "cons_sync_period"):
            value = getattr(config, name)
            for new in (2 * value, value // 2, *((value + 1, value - 1) if name == "qk_preload" else ())):
                yield {name: new}
        for mode in {0, 1, 2} - {config.fifo_mode} if chip.direct_paths else ():
            yield {"fifo_mode": mode}

    def experiment(self, config: Attention, chip: Chip, sampling: Sampling) -> Experiment:
        return experiment(config, chip, sampling)

    def facts(self, config: Attention, chip: Chip) -> dict[str, Any]:
        return {
            "blocks": config.blocks,
            "waves": -(-config.blocks // chip.cube_cores),
            "tiles in the longest block": max(config.most_tiles, 0),
            "sub-tiles in a tile": config.sub_tiles,
            "rows in a slice": config.slice_rows,
        }
