"""Why a configuration takes its time, what would shorten it, and why it differs from another's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sim.analysis.breakdown import difference
from sim.analysis.change import attribution
from sim.analysis.lines import LineCost
from sim.answers.advice import Advice, Lever, advice_from, levers
from sim.answers.floor import Floor, floor_of
from sim.answers.likeness import other_work
from sim.answers.line_costs import LineCosts, line_costs
from sim.answers.results import Result
from sim.answers.run import ChipLike, Subject, setup_of, simulate
from sim.answers.waste import Waste, waste_of
from sim.answers.what_ifs import NO_SUCH_CHIP, WhatIf, sentence, what_ifs
from sim.checker.findings import OK
from sim.chips import Chip, load_chip
from sim.frontends.recorded import Recorded
from sim.kernels.loading import is_kernel_file, load_beside
from sim.kernels.registry import config_class
from sim.lang.config import Config
from sim.offers.facts import EVIDENCE_NOTES, UNVALIDATED
from sim.support.errors import InputError
from sim.support.progress import Progress, unreported

Baseline = Subject | Result | Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Explanation(Result):
    """A result, and what further simulations say about it. They are empty for `rejected` and `deadlock`."""

    doublings: Sequence[WhatIf] = ()  # of one resource or of several, best first
    levers: Sequence[Lever] = ()
    advice: Advice = field(default=Advice(None, ""))
    baseline: Result | None = None
    waste: Sequence[Waste] = field(default=(), kw_only=True)
    floor: Floor | None = field(default=None, kw_only=True)

    @property
    def floor_us(self) -> float | None:
        return self.floor.time_us if self.floor else None

    @property
    def bounds(self) -> dict[str, Any] | None:
        """Times that no synchronisation can beat: of the busiest pipe, which it names, of L2 and of HBM."""
        return self.floor.to_dict()["bounds"] if self.floor else None

    costs: LineCosts = field(default=LineCosts(), kw_only=True, repr=False)

    @property
    def lines(self) -> Sequence[LineCost]:
        """Dearest first."""
        return self.costs.lines

    @property
    def calls(self) -> Sequence[LineCost]:
        return self.costs.calls

    @property
    def functions(self) -> Sequence[LineCost]:
        return self.costs.functions

    @property
    def what_if(self) -> list[dict[str, Any]]:
        return [{"resource": w.resource, "time_us": w.time_us} for w in self.doublings if len(w.resources) == 1]

    @property
    def what_if_together(self) -> list[dict[str, Any]]:
        return [{"resources": list(w.resources), "time_us": w.time_us} for w in self.doublings if len(w.resources) > 1]

    @property
    def change(self) -> dict[str, float] | None:
        """`breakdown` less the baseline's, if both have a time."""
        theirs = self.baseline.breakdown if self.baseline else None
        return None if self.breakdown is None or theirs is None else difference(self.breakdown, theirs)

    @property
    def attribution(self) -> str | None:
        """`change` in a sentence."""
        if self.baseline is None or self.breakdown is None:
            return None
        if self.baseline.breakdown is None:
            return f"The baseline has no time to compare: its verdict is {self.baseline.verdict}."
        return attribution(self.breakdown, self.baseline.breakdown, other_work(self, self.baseline))

    def to_dict(self) -> dict[str, Any]:
        found = super().to_dict() | {"occupancy": self.occupancy, "breakdown": self.breakdown}
        found |= {"what_if": self.what_if, "what_if_together": self.what_if_together, "what_if_evidence": UNVALIDATED}
        found |= {"floor_us": self.floor_us, "bounds": self.bounds}
        found["waste"] = [each.to_dict() for each in self.waste]
        found["levers"] = [lever.to_dict() for lever in self.levers]
        found |= self.costs.to_dict()
        if self.baseline is None:
            return found
        whole = self.baseline.to_dict()
        baseline = {key: whole[key] for key in ("kernel", "config", "verdict", "time_us", "evidence")}
        baseline["breakdown"] = self.baseline.breakdown
        return found | {"baseline": baseline, "change": self.change, "attribution": self.attribution}

    def summary(self) -> list[tuple[str, str]]:
        lines = super().summary()
        lines += self.floor.summary() if self.floor else []
        if self.doublings:
            lines.append(("what if", f"{sentence(self.doublings)} ({NO_SUCH_CHIP.capitalize()}.)"))
        lines += [("waste", each.sentence()) for each in self.waste]
        if self.levers:
            lines += [("try", lever.sentence()) for lever in self.levers]
        elif self.advice.sentence:
            lines.append(("edits" if isinstance(self.config, Recorded) else "try", self.advice.sentence))
        if other := self.baseline:
            time = (
                f", {other.time_us:,.2f} µs ({other.evidence}: {EVIDENCE_NOTES[other.evidence]})"
                if other.time_us
                else ""
            )
            lines.append(("baseline", f"{other.config.describe()} on {other.chip.name}: {other.verdict}{time}"))
        return lines + [("change", self.attribution or "")] * bool(self.attribution)


def explain(
    config: Subject,
    chip: ChipLike | None = None,
    *,
    baseline: Baseline | None = None,
    progress: Progress | None = None,
    exact: bool = False,
) -> Explanation:
    """`simulate`, and why.

    `baseline` is a result, a configuration for the same chip, or what differs from this one: constants by name, `chip`
    and `kernel`.
    """
    config, chip = setup_of(config, chip)
    if baseline is not None and not isinstance(baseline, Result):
        baseline = simulate(*baseline_of(config, chip, baseline), exact=exact)
    return explained(simulate(config, chip, exact=exact), progress, baseline=baseline)


def explained(result: Result, progress: Progress | None = None, *, baseline: Result | None = None) -> Explanation:
    """`progress` counts each kind of simulation in turn, and may raise to stop."""
    doublings, ranked = what_ifs(result, progress or unreported), levers(result, progress)
    has_advice = result.verdict == OK or isinstance(result.config, Recorded)
    advice = advice_from(ranked, result) if has_advice else Advice(None, "")
    return Explanation(
        result.config,
        result.chip,
        result.findings,
        result.trace,
        doublings,
        ranked,
        advice,
        baseline,
        waste=waste_of(result, progress or unreported),
        proof=result.proof,
        timing=result.timing,
        floor=floor_of(result),
        costs=line_costs(result, progress),
    )


def baseline_of(config: Config, chip: Chip, given: Subject | Mapping[str, Any]) -> tuple[Config, Chip]:
    """Another kernel takes over the constants that it shares: those of the problem, and any other that was changed."""
    if isinstance(given, Subject):
        return setup_of(given, chip)
    if not isinstance(given, Mapping):
        raise InputError(f"a baseline is a configuration, a result or a dict of changes, not a {type(given).__name__}")
    changes = dict(given)
    chip, kernel = load_chip(changes.pop("chip", chip)), changes.pop("kernel", None)
    if isinstance(config, Recorded) and (changes or kernel):
        if config.origin is None and kernel is None:
            raise InputError(
                f"this {config.kernel} names no kernel of ours, so its baseline can only be a chip or a kernel"
            )
        config = config.origin or config
    if kernel is not None:
        kind = load_beside(config, str(kernel)) if is_kernel_file(str(kernel)) else config_class(str(kernel))
        specs, values = config.constants(), config.as_dict()
        kept = (name for name, spec in specs.items() if spec.group == "Problem" or values[name] != spec.default)
        replaced = {kind.constant_named(str(name)) for name in changes}
        config = kind().replace({name: values[name] for name in kept if name in kind.constants().keys() - replaced})
    return config.replace({config.constant_named(str(name)) or name: value for name, value in changes.items()}), chip
