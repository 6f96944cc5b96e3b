"""What `check` and `simulate` return, for any kernel."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sim.analysis import breakdown
from sim.analysis.accesses import occupancy
from sim.analysis.bottleneck import bottleneck
from sim.analysis.caveats import caveats, l2_at_launch
from sim.analysis.stalls import PipeTime, pipe_times
from sim.answers.fixing import best_fix
from sim.answers.verdict import Proof, checked
from sim.checker.findings import DEADLOCK, OK, Finding, verdict_of
from sim.chips import Chip, preset
from sim.lang.config import Changes, Config
from sim.offers.facts import EVIDENCE_NOTES, Facts
from sim.offers.forms import Forms
from sim.offers.rules import Rules
from sim.offers.search import Search

if TYPE_CHECKING:
    from sim.answers.glimpses import Glimpses
    from sim.answers.timing import Timing
    from sim.engine.launch import Launch
    from sim.engine.trace import Trace

DEFAULT_CHIP = Config.default_chip


@dataclass(frozen=True, eq=False)
class Check:
    """Whether a configuration compiles, finishes and computes the right thing."""

    config: Config
    chip: Chip
    findings: Sequence[Finding]
    proof: Proof | None = field(default=None, kw_only=True)  # None for `rejected`

    @property
    def verdict(self) -> str:
        return verdict_of(self.findings)

    @property
    def caveat(self) -> str:
        """What must stand beside the verdict's word."""
        return "only ordering was checked" if self.verdict == OK and self.proof and self.proof.is_ordering_only else ""

    @cached_property
    def facts(self) -> Facts[Any]:
        """Holding it keeps the kernel from being declared again."""
        return Facts.of(self.config, self.chip)

    @cached_property
    def fix(self) -> Changes | None:
        """The constants to change to reach `ok`, and `chip` if this one cannot run the kernel at all."""
        if self.verdict == OK or not self.config.constants():
            return None
        chip = self._chip_to_fix_on

        def is_ok(changed: Config) -> bool:
            findings, proof = checked(changed, chip)
            return not any(finding.rules_out for finding in findings) and not (proof and proof.is_too_large)

        def is_faulty(changed: Config) -> bool:
            return self.proof is not None and self._glimpses.show_a_fault(changed)

        if not self.chip.split and is_ok(self.config):
            return {"chip": chip.name}
        changes = best_fix(self.config, chip, is_ok, lambda changed: unproved_time_us(changed, chip), is_faulty)
        return changes if changes is None or self.chip.split else {"chip": chip.name, **changes}

    @cached_property
    def _glimpses(self) -> "Glimpses":
        from sim.answers.glimpses import Glimpses  # loads numba

        return Glimpses(self.chip, self.proof.failed_on if self.proof else "")

    @property
    def _chip_to_fix_on(self) -> Chip:
        return self.chip if self.chip.split else preset(DEFAULT_CHIP)

    @cached_property
    def fix_us(self) -> float | None:
        """The predicted time with the fix."""
        if self.fix is None:
            return None
        changes = {name: value for name, value in self.fix.items() if name != "chip"}
        return unproved_time_us(self.config.replace(changes), self._chip_to_fix_on)

    @property
    def fix_in_words(self) -> str:
        """With its time, or why there is none. Empty if none is needed."""
        if self.verdict == OK or not self.config.constants():
            return ""
        if self.fix is None:
            return f"none, since {Search.of(self.config, self.chip).why_no_fix()}"
        return f"{self.config.spell(self.fix)}, which takes {self.fix_us:,.1f} µs"

    @cached_property
    def notes(self) -> list[str]:
        start, recording = l2_at_launch(self.caches, self.chip), self.proof.program.notes if self.proof else ()
        return [*Rules.of(self.config, self.chip).notes(self.verdict, self.fix), *start, *recording]

    @property
    def caches(self) -> list[str]:
        """The inputs that the kernel declares to come from HBM."""
        return [name for name, each in self.proof.program.tensors.items() if each.from_hbm] if self.proof else []

    @property
    def upstream(self) -> dict[str, Any] | None:
        """How to build it with the kernel's own sources. `run_sh` is None if no flags can."""
        forms = Forms.kind_for(self.config)()
        if not (template := forms.launch_line(self.config)):
            return None
        command, notes = forms.run_command(self.config, self.chip)
        return {"template": template, "run_sh": command or None, "notes": notes}

    def upstream_summary(self) -> list[tuple[str, str]]:
        if (upstream := self.upstream) is None:
            return []
        command = upstream["run_sh"] or "none: no flags of upstream's script build this"
        return [("template", upstream["template"]), ("run.sh", command), *(("", note) for note in upstream["notes"])]

    @property
    def l1_bytes(self) -> int:
        return self.facts.placed()[0]

    @property
    def ub_bytes(self) -> int:
        return self.facts.placed()[1]

    @cached_property
    def workspace_bytes(self) -> int:
        return self.facts.workspace_bytes()

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "kernel": self.config.kernel,
            "config": {**self.config.as_dict(), "chip": self.chip.name},
            "verdict": self.verdict,
            "findings": [finding.to_dict() for finding in self.findings],
            "proved_blocks": list(self.proof.blocks) if self.proof else [],
            "not_checked": list(self.proof.not_checked) if self.proof else [],
            "fix": self.fix,
            "fix_us": self.fix_us,
            "notes": self.notes,
            "upstream": self.upstream,
            "l1_bytes": self.l1_bytes,
            "ub_bytes": self.ub_bytes,
            "workspace_bytes": self.workspace_bytes,
        }

    def judgement(self) -> list[tuple[str, str]]:
        """The first lines of `summary`, which need no search for a fix."""
        lines = [
            ("verdict", self.verdict + f" ({self.caveat})" * bool(self.caveat)),
            *((finding.severity, finding.message) for finding in self.findings),
        ]
        if self.proof:
            lines += [("checked", str(self.proof)), *(("unchecked", line) for line in self.proof.not_checked)]
        return lines

    def summary(self) -> list[tuple[str, str]]:
        """For people: pairs of a label and a line."""
        lines = self.judgement() + [("fix", self.fix_in_words)] * bool(self.fix_in_words)
        lines += [("note", note) for note in self.notes]
        is_unbuilt = self.config.is_compiled and not self.facts.regions
        return lines + [("buffers", f"L1 {self.l1_bytes:,} bytes, UB {self.ub_bytes:,} bytes")] * (not is_unbuilt)

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align:left;vertical-align:top">{1}</{0}>'
        rows = "".join(
            f"<tr>{cell.format('th', label)}{cell.format('td', html.escape(line))}</tr>"
            for label, line in [("case", f"{self.config.describe()} on {self.chip.name}"), *self.summary()]
        )
        return f"<table>{rows}</table>"


@dataclass(frozen=True, eq=False)
class Result(Check):
    """A check and a timed run. What needs a finished run is None for `rejected` and `deadlock`."""

    trace: "Trace | None" = field(repr=False)  # also of a deadlock, up to the freeze
    timing: "Timing | None" = field(default=None, kw_only=True, repr=False)

    @property
    def exact(self) -> bool:
        """As asked for, so that what-ifs and advice follow suit."""
        return bool(self.timing and self.timing.exact)

    @property
    def _finished(self) -> "Launch | None":
        return self.trace.launch if self.trace and self.trace.launch.finished and self.verdict != DEADLOCK else None

    @cached_property
    def notes(self) -> list[str]:
        return [*super().notes, *(caveats(self.proof.program, self.chip) if self._finished and self.proof else ())]

    @property
    def kernel_us(self) -> float | None:
        return self._finished.duration if self._finished else None

    @property
    def time_us(self) -> float | None:
        return None if self.kernel_us is None else self.kernel_us + self.chip.launch_us

    @property
    def tflops(self) -> float | None:
        if not (self.trace and self.time_us):
            return None
        stated = self.facts.kernel.flops
        return float(self.trace.launch.totals.flops if stated is None else stated) / self.time_us / 1e6

    @property
    def evidence(self) -> str:
        return self.facts.evidence()

    @property
    def instructions(self) -> int | None:
        return self.trace.launch.totals.instructions if self.trace else None

    @property
    def shortcut(self) -> str | None:
        """What was carried forward and not simulated, if anything."""
        return self.trace.launch.shortcut if self.trace else None

    @property
    def hbm_bytes(self) -> int | None:
        """Those of `gm_bytes` that miss L2."""
        return round(self.trace.launch.hbm_bytes) if self.trace else None

    @property
    def gm_bytes(self) -> dict[str, int] | None:
        return (
            dict(zip(("read", "written"), self.trace.launch.totals.global_bytes, strict=True)) if self.trace else None
        )

    @cached_property
    def pipes(self) -> dict[str, PipeTime] | None:
        return pipe_times(self._finished) if self._finished else None

    @cached_property
    def rings(self) -> dict[str, dict[str, int]] | None:
        if not self.trace:
            return None
        rings = self.trace.program.rings
        return {name: {"peak": int(occupancy(self.trace, ring)[1].max())} for name, ring in rings.items()}

    @cached_property
    def bottleneck(self) -> str | None:
        return bottleneck(self._finished) if self._finished else None

    @property
    def occupancy(self) -> float | None:
        """The share of all core groups' time in which they hold a block."""
        return breakdown.occupancy(self._finished) if self._finished else None

    @cached_property
    def breakdown(self) -> dict[str, float] | None:
        """µs by cause, which add up to `time_us`."""
        return breakdown.breakdown(self._finished) if self._finished else None

    def to_dict(self) -> dict[str, Any]:
        plain = (
            "time_us",
            "kernel_us",
            "tflops",
            "instructions",
            "gm_bytes",
            "hbm_bytes",
            "shortcut",
            "rings",
            "bottleneck",
            "evidence",
        )
        pipes = {name: time._asdict() for name, time in self.pipes.items()} if self.pipes else None
        return super().to_dict() | {name: getattr(self, name) for name in plain} | {"pipes": pipes}

    def summary(self) -> list[tuple[str, str]]:
        if self.bottleneck is None:
            return super().summary()
        mark = "" if self.verdict == OK else ", for a wrong result"
        return [
            *super().summary(),
            (
                "time",
                f"{self.time_us:,.2f} µs ({self.kernel_us:,.2f} in the kernel), {self.tflops:.1f} TFLOPS{mark}",
            ),
            ("evidence", f"{self.evidence}: {EVIDENCE_NOTES[self.evidence]}"),
            *[("shortcut", self.shortcut or "")] * bool(self.shortcut),
            ("why", self.bottleneck),
        ]


def unproved_time_us(config: Config, chip: Chip, exact: bool = False) -> float | None:
    """For searches, which check only what they return. The configuration must compile. None if it hangs."""
    from sim.answers.timing import Timing  # loads numba

    return Timing(config, chip, exact).time_us()
