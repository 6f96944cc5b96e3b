"""The fused matmul, as the rest of the project sees it."""

from collections.abc import Iterator, Sequence
from typing import Any

from sim.checker.findings import Finding
from sim.chips import Chip, preset
from sim.chips.model import FITTED_TO_USER
from sim.kernels.experiment import Experiment, Sampling
from sim.kernels.matmul import fixes, inputs, program, rules
from sim.kernels.matmul.config import MDL, NORM, Matmul
from sim.kernels.matmul.experiment import experiment
from sim.kernels.matmul.facts import facts
from sim.kernels.matmul.layout import Layout
from sim.kernels.matmul.limits import check_size
from sim.kernels.matmul.schedule import all_tasks
from sim.kernels.model import EXTRAPOLATED, MEASURED, UNVALIDATED, Changes, Model
from sim.program.memory_map import Region, placed_bytes
from sim.program.program import Program

MEASURED_CHIP = "910B1"
# The published timings are all of 8192³ on every core. They vary these constants, and the panels below.
_MEASURED_SIDES = range(7168, 9216 + 1)
_VARIED = {"m", "n", "k", "mode", "tile_k", "step_ka", "step_kb", "unit_flag", "single_core_m", "single_core_n"}
_MEASURED_PANELS = {NORM: range(64, 64 + 1), MDL: range(128, 512 + 1)}
_MEASURED_ENDINGS = {("none", "fp16"), ("none", "fp32"), ("gelu", "fp32")}


class MatmulKernel(Model[Matmul]):
    title = "Matmul (reconstructed)"
    caveat = (
        "A reconstruction: the vendor generates this kernel at run time and publishes no source for it. "
        "It follows the vendor's unfused and hand-written matmuls, and so do the timings that it is compared with."
    )
    input_patterns = inputs.PATTERNS

    def regions(self, config: Matmul, chip: Chip) -> Sequence[Region]:
        return Layout(config, chip).regions

    def placed(self, config: Matmul, chip: Chip) -> tuple[int, int]:
        regions = self.regions(config, chip)
        return placed_bytes(regions, "L1"), placed_bytes(regions, "UB")

    def workspace_bytes(self, config: Matmul, chip: Chip) -> int:
        return Layout(config, chip).workspace_bytes

    def rejections(self, config: Matmul, chip: Chip) -> list[Finding]:
        layout = Layout(config, chip)
        if not (found := list(rules.rejections(layout))):
            check_size(layout)
        return found

    def hazards(self, config: Matmul, chip: Chip) -> list[Finding]:
        return list(rules.warnings(Layout(config, chip)))

    def fix_rounds(self, config: Matmul, chip: Chip) -> Iterator[list[Changes]]:
        if changes := fixes.fix(config, chip):
            yield [changes]

    def build(self, config: Matmul, chip: Chip, only: Sequence[int] | None = None) -> Program:
        layout = Layout(config, chip)
        return program.build(layout, all_tasks(layout))

    def flops(self, config: Matmul, chip: Chip, program: Program) -> float:
        return 2.0 * config.m * config.n * config.k

    def evidence(self, config: Matmul, chip: Chip) -> str:
        if chip != preset(MEASURED_CHIP):
            return EXTRAPOLATED if chip.marked(FITTED_TO_USER) else UNVALIDATED
        layout, default = Layout(config, chip), Matmul()
        varied = config.changes_from(default).keys() - {"epilogue", "out_dtype", "cores", "tiling_key"}
        inside = (
            varied <= _VARIED | {"process_m", "process_n", "process_k"}
            and (config.base_m, config.base_n, config.base_k) == (default.base_m, default.base_n, default.base_k)
            and all(side in _MEASURED_SIDES for side in (config.m, config.n, config.k))
            and all(feed.panel in _MEASURED_PANELS.get(config.mode, ()) for feed in (layout.a, layout.b))
            and (config.epilogue, config.out_dtype) in _MEASURED_ENDINGS
            and min(layout.cores, layout.shares) == chip.cube_cores
        )
        return MEASURED if inside else EXTRAPOLATED

    def neighbours(self, config: Matmul, chip: Chip) -> Iterator[Changes]:
        layout = Layout(config, chip)
        for name in ("tile_m", "tile_n", "tile_k", "split_k", *["workspace_buffers"] * layout.hands_over):
            yield from ({name: new} for new in (2 * getattr(config, name), getattr(config, name) // 2))
        for change in (1, -1):
            yield {"swizzle_count": config.swizzle_count + change}
        yield {"swizzle_dir": 1 - config.swizzle_dir}
        yield {"unit_flag": "off" if config.uses_unit_flag else "on"}
        if config.mode == MDL:
            yield {"step_ka": 2 * layout.a.panel // config.base_k}
            yield {"step_kb": 2 * layout.b.panel // config.base_k}
        else:
            yield {"mode": MDL}
        if not config.l0_ping_pong:
            yield {"l0_ping_pong": True}

    def experiment(self, config: Matmul, chip: Chip, sampling: Sampling) -> Experiment:
        return experiment(Layout(config, chip), sampling)

    def facts(self, config: Matmul, chip: Chip) -> dict[str, Any]:
        return facts(Layout(config, chip))
