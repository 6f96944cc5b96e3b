"""What we know of the fused matmul beyond its file."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from sim.checker.findings import Finding
from sim.chips import preset
from sim.chips.chip import FITTED_TO_USER
from sim.kernels.matmul import fixes, profiled, rules
from sim.kernels.matmul.constants import BASIC_BLOCK, FOREMOST, IB_SHARE, MDL, NORM, Matmul
from sim.kernels.matmul.numerics import MatmulNumerics
from sim.kernels.matmul.plan import pieces
from sim.kernels.matmul.tilings import MatmulGrid
from sim.lang.config import Changes, Config, Value
from sim.offers.facts import EXTRAPOLATED, MEASURED, UNVALIDATED, Facts, TileMap
from sim.offers.forms import Forms, TilingStruct
from sim.offers.operators import Operator, Problem
from sim.offers.rules import Rules
from sim.offers.search import Search

MEASURED_CHIP = "910B1"
# The published timings are all of 8192³ on every core. They vary these constants, and the panels below.
_MEASURED_SIDES = range(7168, 9216 + 1)
_VARIED = {"m", "n", "k", "mode", "tile_k", "step_ka", "step_kb", "unit_flag", "single_core_m", "single_core_n"}
_MEASURED_PANELS = {NORM: range(64, 64 + 1), MDL: range(128, 512 + 1)}
_MEASURED_ENDINGS = {("none", "fp16"), ("none", "fp32"), ("gelu", "fp32")}
_TILING_FIELDS = (  # of ATB's tiling_data.h
    *("tiling_key", "tile_m", "tile_n", "tile_k", "process_m", "process_n", "process_k", "split_k"),
    *("swizzle_dir", "swizzle_count", "shuffle_k", "workspace_reuse", "workspace_buffers", "p_tiles", "ub_max_bits"),
)
_MODE_NAMES = {NORM: "NORMAL", MDL: "MULTI_DATA_LOAD", BASIC_BLOCK: "BASIC_BLOCK", IB_SHARE: "IBSHARE_NORM"}
_HEADER_L0_SIZE = 65536


class MatmulForms(Forms):
    tiling_struct = TilingStruct(
        "FusionTilingData", _TILING_FIELDS, {f"process_{a}": f"base_{a}" for a in "mnk"}, ("mode",)
    )
    operator_types, models_operators = profiled.TYPES, True
    takes_only = {"dtype": ("fp16", "bf16"), "batch": ("1",)}  # noqa: RUF012

    def problem_of(self, operator: Operator, given: Changes) -> Problem:
        return profiled.problem_of(operator)

    def cores_at_work(self, config: Matmul) -> set[str]:
        return {"cube"} if config.epilogue == "none" and config.split_k == 1 else {"cube", "vector"}


class MatmulRules(Rules[Matmul]):
    cover_the_numbers = True

    def limits(self) -> Iterable[Finding]:
        if not (found := list(rules.rejections(self.kernel))) and self.chip.split:
            rules.check_size(self.kernel)
        return found

    def hazards(self) -> Iterable[Finding]:
        return rules.warnings(self.kernel)


class MatmulSearch(Search[Matmul]):
    fix_undoes_edits = True

    def space(self) -> dict[str, list[Value]]:
        return {"tile_m": [64, 128, 256], "tile_n": [64, 128, 256], "tile_k": [128, 256, 512], "split_k": [1, 2, 4]}

    def grid(self) -> MatmulGrid:
        return MatmulGrid(self.cfg, self.chip, self.space())

    @classmethod
    def map_axes(cls, config: Config) -> list[str]:
        return ["tile_m", "tile_n"]

    def fix_rounds(self) -> Iterator[Iterable[Changes]]:
        return fixes.rounds(self.cfg, self.chip)

    def neighbours(self) -> Iterator[Changes]:
        config = self.cfg
        kernel = self.kernel
        for name in ("tile_m", "tile_n", "tile_k", "split_k", *["workspace_buffers"] * kernel.plan.hands_over):
            yield from ({name: new} for new in (2 * getattr(config, name), getattr(config, name) // 2))
        for change in (1, -1):
            yield {"swizzle_count": config.swizzle_count + change}
        yield {"swizzle_dir": 1 - config.swizzle_dir}
        yield {"unit_flag": "off" if config.uses_unit_flag else "on"}
        if config.mode == MDL:
            yield {"step_ka": 2 * kernel.plan.a.panel // config.base_k}
            yield {"step_kb": 2 * kernel.plan.b.panel // config.base_k}
        else:
            yield {"mode": MDL}
        if not config.l0_ping_pong:
            yield {"l0_ping_pong": True}


class MatmulFacts(Facts[Matmul]):
    title = "Matmul (reconstructed)"
    foremost = FOREMOST
    caveat = (
        "A reconstruction: the vendor generates this kernel at run time and publishes no source for it. "
        "It follows the vendor's unfused and hand-written matmuls, and so do the timings that it is compared with."
    )

    def workspace_bytes(self) -> int:
        kernel = self.kernel
        if kernel.plan.reduces:
            return int(kernel.declared.tensors["partials"].nbytes)
        return int(kernel.plan.cores * kernel.tiles.slots.region.end) if kernel.plan.hands_over else 0

    def evidence(self) -> str:
        config, chip = self.cfg, self.chip
        if chip.edited({"starts_warm": False}) != preset(MEASURED_CHIP):
            return EXTRAPOLATED if chip.marked(FITTED_TO_USER) else UNVALIDATED
        kernel, default = self.kernel, Matmul()
        varied = config.changes_from(default).keys() - {"epilogue", "out_dtype", "cores", "tiling_key"}
        inside = (
            varied <= _VARIED | {"process_m", "process_n", "process_k"}
            and (config.base_m, config.base_n, config.base_k) == (default.base_m, default.base_n, default.base_k)
            and all(side in _MEASURED_SIDES for side in (config.m, config.n, config.k))
            and all(feed.panel in _MEASURED_PANELS.get(config.mode, ()) for feed in (kernel.plan.a, kernel.plan.b))
            and (config.epilogue, config.out_dtype) in _MEASURED_ENDINGS
            and kernel.plan.cores == chip.cube_cores
        )
        return MEASURED if inside else EXTRAPOLATED

    def tile_map(self) -> TileMap:
        """With split K, of each tile's first slice."""
        tiles = [task for task in self.kernel.plan.deal() if task.k_slice == 0]
        tops, lefts, cores = np.transpose([(tile.rows.start, tile.cols.start, tile.core) for tile in tiles])
        order = np.lexsort((lefts, tops)).reshape(len(set(tops)), -1)
        return TileMap(cores[order], order)

    def derived(self) -> dict[str, Any]:
        """The predicates of matmul_config_utils.h. Its single-core shape is a share, over its slice of K."""
        config = self.cfg
        kernel = self.kernel
        whole = {"M": kernel.plan.m, "N": kernel.plan.n, "K": kernel.plan.last_slice_k}
        single = {
            "M": min(kernel.plan.share_m, kernel.plan.m),
            "N": min(kernel.plan.share_n, kernel.plan.n),
            "K": kernel.plan.last_slice_k,
        }
        base = {"M": config.base_m, "N": config.base_n, "K": config.base_k}
        iterations = {axis: pieces(single[axis], base[axis]) for axis in base}
        found: dict[str, Any] = {
            "GetMatmulMode": _MODE_NAMES[config.mode],
            "single-core shape": " × ".join(map(str, single.values())),
            "base block": " × ".join(map(str, base.values())),
            **{f"Get{axis}Iter": count for axis, count in iterations.items()},
            "IsBasic": set(iterations.values()) == {1},
            **{f"NoTail{axis}": single[axis] % base[axis] == whole[axis] % base[axis] == 0 for axis in base},
            "IsAFullLoad": config.tile_m >= single["M"] and kernel.plan.a.keeps_up_to >= single["K"],
            "IsBFullLoad": config.tile_n >= single["N"] and kernel.plan.b.keeps_up_to >= single["K"],
            # The header compares elements with bytes, so it can say yes to a block that L0 cannot hold twice.
            "GetL0PingPong": 2 * max(base["M"], base["N"]) * base["K"] <= _HEADER_L0_SIZE,
            "EnUnitFlag": config.uses_unit_flag,
            "IsEnableRelu": config.relu,
            "depthA1": kernel.plan.a.slots * kernel.plan.a.blocks_a_slot,
            "depthB1": kernel.plan.b.slots * kernel.plan.b.blocks_a_slot,
            "L1 ping-pong": min(kernel.plan.a.slots, kernel.plan.b.slots) > 1,
            "cores at work": kernel.plan.cores,
            "most tasks on a core": kernel.plan.most_tasks,
        }
        if kernel.plan.shared:
            found["shared operand"] = kernel.plan.shared
        if kernel.plan.reduces or kernel.plan.hands_over:
            found["rows in a vector pass"] = kernel.plan.pass_rows
        return found


CONSTANTS, OFFERS = Matmul, (MatmulRules, MatmulSearch, MatmulFacts, MatmulNumerics, MatmulForms)
