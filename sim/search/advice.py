"""Which single change of a constant gains most, found by simulating the neighbours."""

from typing import NamedTuple

from sim.checker.findings import OK
from sim.errors import InputError
from sim.formats.listing_reader import unedited
from sim.kernels.listed import Listing
from sim.kernels.model import EVIDENCE_NOTES, MEASURED, Changes
from sim.kernels.registry import kernel_of
from sim.progress import Progress
from sim.results import Result
from sim.run import simulate

_WORTHWHILE = 0.005  # a smaller gain is far inside the model's error
_QUICK = 5_000_000  # instructions; past this, simulating the neighbours would keep a command waiting


class Advice(NamedTuple):
    changes: Changes | None
    sentence: str


def advice(result: Result, progress: Progress | None = None) -> Advice:
    """For a result that is `ok`. `progress` may raise to stop the search."""
    kernel, config, chip = kernel_of(result.config), result.config, result.chip
    if isinstance(config, Listing):
        return Advice(None, cost_of_edits(result))
    neighbours = list({tuple(changes.items()): changes for changes in kernel.neighbours(config, chip)}.values())
    best, best_changes, now = result, None, result.time_us or 0
    for done, changes in enumerate(neighbours):
        if progress:
            progress(done, len(neighbours))
        try:
            changed = config.replace(changes)
            if kernel.rejections(changed, chip) or any(f.rules_out for f in kernel.hazards(changed, chip)):
                continue
        except InputError:
            continue
        tried = simulate(changed, chip)
        if any(finding.rules_out for finding in tried.findings):
            continue
        if tried.time_us and tried.time_us < min(best.time_us or 0, now * (1 - _WORTHWHILE)):
            best, best_changes = tried, changes
    if best_changes is None or best.time_us is None:
        return Advice(None, f"No single change to a neighbouring value gains {_WORTHWHILE:.1%}.")
    support = "" if best.evidence == MEASURED else f" ({best.evidence}: {EVIDENCE_NOTES[best.evidence]})"
    gain = f"{1 - best.time_us / now:.1%} less time, {best.time_us:,.1f} µs"
    return Advice(best_changes, f"{config.spell(best_changes)} gains most: {gain}{support}.")


def cost_of_edits(result: Result) -> str:
    """For a listing: its time against that of the block as our kernel has it."""
    original = unedited(result.config) if isinstance(result.config, Listing) else None
    before = simulate(original, result.chip).time_us if original else None
    if before is None or result.time_us is None:
        return ""
    if abs(change := result.time_us - before) < 5e-4:
        return "It takes as long as the unedited block."
    return (
        f"It takes {abs(change):,.3f} µs {'longer' if change > 0 else 'less'} than the unedited block's {before:,.3f}."
    )


def quick_advice(result: Result) -> str:
    """The sentence, or nothing for a result that is not `ok` or would take long."""
    if isinstance(result.config, Listing):
        return cost_of_edits(result)
    return advice(result).sentence if result.verdict == OK and (result.instructions or 0) <= _QUICK else ""
