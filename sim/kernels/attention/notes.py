"""Remarks beside a verdict: what the other revision would say, and what a padded problem costs and changes."""

from collections.abc import Iterator

from sim.checker.findings import REJECTED, verdict_of
from sim.chips import Chip
from sim.kernels.attention import fixes, rules
from sim.kernels.attention.attention import REVISIONS, Attention
from sim.lang.config import Changes
from sim.lang.declaring import declaration


def on_revisions(config: Attention, chip: Chip, verdict: str) -> Iterator[str]:
    kernel = declaration(config, chip)
    if not rules.period_matters(kernel):
        period = f"the period in force is {kernel.p_ring.period}"
        yield f"At revision {config.revision} CV_FIFO_CONS_SYNC_PERIOD changes nothing here: {period}."
    for other in (config.replace({"revision": each}) for each in REVISIONS if each != config.revision):
        theirs = declaration(other, chip)
        # On A2/A3 the waits that have moved change no verdict.
        if not chip.split or (not kernel.a5 and theirs.p_ring.period == kernel.p_ring.period):
            continue
        if theirs.declared.failures or any(rules.memory_limits(theirs)):
            there = REJECTED
        elif fixes.can_simulate(other):
            there = verdict_of([*rules.hazards(theirs), *fixes.proved_briefly(other, chip)])
        else:
            continue
        if there != verdict:
            yield f"At revision {other.revision} the verdict would be {there}, not {verdict}."


def on_padding(config: Attention, fix: Changes) -> Iterator[str]:
    grown: Changes = {name: fix[name] for name in ("s0", "s1", "head_size") if name in fix}
    if not grown:
        return
    padded = config.replace(grown)
    extra = padded.flops / config.flops - 1
    yield f"No good tiling serves this shape, so the fix pads it to {config.spell(grown)}: {extra:.1%} more work."
    if "s0" in grown:
        yield "Padding Q with rows of zeros is exact: drop the further rows of O."
    if "s1" in grown and config.causal_mask and config.s0 <= config.s1:
        yield "Padding K and V with zeros is exact: the mask hides those keys from every real row."
    elif "s1" in grown:
        who = f"Rows from {config.s1} on see" if config.causal_mask else "With no mask, every row sees"
        yield (
            f"Padding K and V with zeros is not exact. {who} the zero keys, which score 0 and take weight from the "
            "real ones. The layer kernel's `ragged` masks them."
        )
    if "head_size" in grown:
        yield (
            f"Padding the head with zeros is exact only with the old scale, 1/sqrt({config.head_size}). LaunchTFA "
            f"would use 1/sqrt({padded.head_size}), so scale Q by {(padded.head_size / config.head_size) ** 0.5:.4g}."
        )
