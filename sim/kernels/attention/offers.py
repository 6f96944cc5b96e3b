"""What we know of LaunchTFA beyond its file."""

from collections.abc import Iterable, Iterator
from typing import Any

from sim.checker.findings import Finding
from sim.chips import preset
from sim.chips.chip import FITTED_TO_USER
from sim.kernels.attention import fixes, notes, rules
from sim.kernels.attention.attention import Attention
from sim.kernels.attention.case_forms import UpstreamForms
from sim.kernels.attention.numerics import AttentionNumerics
from sim.kernels.attention.tilings import TilingGrid
from sim.lang.config import Changes
from sim.offers.facts import EXTRAPOLATED, MEASURED, UNVALIDATED, Facts
from sim.offers.rules import Rules
from sim.offers.search import Search

MEASURED_CHIP = "910B2"
# The published timings vary only these, between these bounds. All other constants are at their defaults.
MEASURED_RANGES = {"s0": (128, 3072), "s1": (1024, 131072), "cons_sync_period": (1, 4)}


class AttentionRules(Rules[Attention]):
    cover_the_numbers = True

    def limits(self) -> Iterable[Finding]:
        if not (found := list(rules.memory_limits(self.kernel))) and not self.kernel.declared.failures:
            rules.check_size(self.cfg)
        return found

    def hazards(self) -> Iterable[Finding]:
        return rules.hazards(self.kernel)

    def cause(self, finding: Finding) -> str:
        return rules.cause(finding, self.kernel)

    def notes(self, verdict: str, fix: Changes | None) -> Iterator[str]:
        yield from notes.on_revisions(self.cfg, self.chip, verdict)
        yield from notes.on_padding(self.cfg, fix or {})


class AttentionSearch(Search[Attention]):
    def grid(self) -> TilingGrid:
        return TilingGrid(self.cfg, self.chip, MEASURED_RANGES)

    def fix_rounds(self) -> Iterator[Iterable[Changes]]:
        return fixes.rounds(self.cfg, self.chip)

    def objection(self) -> Finding | None:
        return super().objection() or fixes.overlap_in(self.cfg, self.chip)

    def may_be_ok(self) -> bool:
        config, chip = self.cfg, self.chip
        return fixes.passes_rules(config, chip) and fixes.can_simulate(config) and fixes.is_ordered(config, chip)

    def neighbours(self) -> Iterator[Changes]:
        period = ["cons_sync_period"] * rules.period_matters(self.kernel)
        for name in ("tile_s1", "cube_s0", "cube_s1", "qk_preload", "cv_fifo_size", *period):
            value = getattr(self.cfg, name)
            for new in (2 * value, value // 2, *((value + 1, value - 1) if name == "qk_preload" else ())):
                yield {name: new}
        for mode in {0, 1, 2} - {self.cfg.fifo_mode} if self.chip.direct_paths else ():
            yield {"fifo_mode": mode}


class AttentionFacts(Facts[Attention]):
    title = "Flash attention (LaunchTFA)"
    caveat = "Models LaunchTFA of pto-isa at defdb75f (revision 2026-03) and at 3186c381 (2026-08)."

    def evidence(self) -> str:
        if self.chip.edited({"starts_warm": False}) != preset(MEASURED_CHIP):
            return EXTRAPOLATED if self.chip.marked(FITTED_TO_USER) else UNVALIDATED
        varied = self.cfg.changes_from(Attention())
        inside = all(low <= getattr(self.cfg, name) <= high for name, (low, high) in MEASURED_RANGES.items())
        return MEASURED if inside and varied.keys() <= MEASURED_RANGES.keys() else EXTRAPOLATED

    def placed(self) -> tuple[int, int]:
        return self.kernel.v_tiles.region.end, self.kernel.halves.region.end

    def workspace_bytes(self) -> int:
        blocks = self.cfg.blocks
        return self.private_bytes * (min(blocks, self.chip.cube_cores) if self.kernel.shares_rings else blocks)

    def in_force(self) -> Changes:
        return {} if rules.period_matters(self.kernel) else {"cons_sync_period": self.kernel.p_ring.period}

    def derived(self) -> dict[str, Any]:
        config = self.cfg
        return {
            "blocks": config.blocks,
            "waves": -(-config.blocks // self.chip.cube_cores),
            "tiles in the longest block": max(config.most_tiles, 0),
            "sub-tiles in a tile": config.sub_tiles,
            "rows in a slice": config.slice_rows,
            "period in force": self.kernel.p_ring.period,
        }


CONSTANTS, OFFERS = Attention, (AttentionRules, AttentionSearch, AttentionFacts, AttentionNumerics, UpstreamForms)
