"""Why one run takes longer than another, in a sentence."""

from collections.abc import Mapping

from sim.analysis.bottleneck import listed
from sim.analysis.breakdown import IDLE, difference
from sim.analysis.resources import LAUNCH

_SHOWN = 0.005  # µs; less would be printed as 0.00
_WORTH_A_WORD = 0.15  # of the largest part


def attribution(ours: Mapping[str, float], theirs: Mapping[str, float], caveat: str = "") -> str:
    """From two breakdowns. `caveat` says how the two differ in work, if they do."""
    return _attribution(ours, theirs) + f" They do {caveat}." * bool(caveat)


def _attribution(ours: Mapping[str, float], theirs: Mapping[str, float]) -> str:
    change, before = difference(ours, theirs), sum(theirs.values())
    total, parts = sum(change.values()), _largest(change)
    if abs(total) < _SHOWN:
        return "It takes as long as the baseline" + (f", with {parts}." if parts else ".")
    share = f" ({total / before:+.1%} time)".replace("-", "−") if before else ""
    lead = f"It takes {abs(total):,.2f} µs {'more' if total > 0 else 'less'} than the baseline{share}"
    idle, idle_before = _idle_share(ours), _idle_share(theirs)
    if idle and abs(idle - idle_before) < 1e-6 and abs(change[IDLE]) >= _SHOWN:
        # As many groups idle on both sides, so their part only follows the time of the others.
        scaled = {cause: time / (1 if cause == LAUNCH else 1 - idle) for cause, time in change.items() if cause != IDLE}
        return f"{lead}, through the groups that work, for which the idle ones wait: {_largest(scaled)}."
    return f"{lead}: {parts}." if parts else f"{lead}."


def _idle_share(parts: Mapping[str, float]) -> float:
    return parts[IDLE] / (sum(parts.values()) - parts.get(LAUNCH, 0)) if IDLE in parts else 0.0


def _largest(change: Mapping[str, float]) -> str:
    ranked = sorted(change.items(), key=lambda part: -abs(part[1]))[:3]
    least = max(_SHOWN, _WORTH_A_WORD * max(map(abs, change.values()), default=0))
    return listed([f"{cause} {time:+,.2f} µs".replace(" -", " −") for cause, time in ranked if abs(time) >= least])
