"""What `check` and `simulate` return, for any kernel."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sim.analysis import breakdown
from sim.analysis.accesses import occupancy
from sim.analysis.bottleneck import bottleneck
from sim.analysis.caveats import caveats
from sim.analysis.stalls import PipeTime, pipe_times
from sim.checker.findings import DEADLOCK, OK, Finding, verdict_of
from sim.chips import Chip, preset
from sim.kernels.fixing import best_fix
from sim.kernels.model import EVIDENCE_NOTES, Changes
from sim.kernels.registry import kernel_of
from sim.lang.config import Config
from sim.verdict import Proof, checked, unproved_time_us

if TYPE_CHECKING:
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

    @cached_property
    def fix(self) -> Changes | None:
        """The constants to change to reach `ok`, and `chip` if this one cannot run the kernel at all."""
        if self.verdict == OK:
            return None
        chip = self._chip_to_fix_on

        def is_ok(changed: Config) -> bool:
            findings, proof = checked(changed, chip)
            return not any(finding.rules_out for finding in findings) and not (proof and proof.is_too_large)

        if not self.chip.split and is_ok(self.config):
            return {"chip": chip.name}
        changes = best_fix(self.config, chip, is_ok, lambda changed: unproved_time_us(changed, chip))
        return changes if changes is None or self.chip.split else {"chip": chip.name, **changes}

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
            return f"none, since {self._why_no_fix}"
        return f"{self.config.spell(self.fix)}, which takes {self.fix_us:,.1f} µs"

    @cached_property
    def notes(self) -> list[str]:
        cold = ["L2 starts empty, so the first load of each input comes from HBM."] * self.chip.starts_cold
        return [*kernel_of(self.config).notes(self.config, self.chip, self.verdict, self.fix), *cold]

    @property
    def upstream(self) -> dict[str, Any] | None:
        """How to build it with the kernel's own sources. `run_sh` is None if no flags can."""
        forms = kernel_of(self.config).forms
        if forms is None or not (template := forms.launch_line(self.config)):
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
        return kernel_of(self.config).placed(self.config, self.chip)[0]

    @property
    def ub_bytes(self) -> int:
        return kernel_of(self.config).placed(self.config, self.chip)[1]

    @cached_property
    def workspace_bytes(self) -> int:
        return kernel_of(self.config).workspace_bytes(self.config, self.chip)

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

    def summary(self) -> list[tuple[str, str]]:
        """For people: pairs of a label and a line."""
        lines = [
            ("verdict", self.verdict),
            *((finding.severity, finding.message) for finding in self.findings),
        ]
        if self.proof:
            lines += [("checked", str(self.proof)), *(("unchecked", line) for line in self.proof.not_checked)]
        lines += [("fix", self.fix_in_words)] * bool(self.fix_in_words)
        lines += [("note", note) for note in self.notes]
        return [*lines, ("buffers", f"L1 {self.l1_bytes:,} bytes, UB {self.ub_bytes:,} bytes")]

    @property
    def _why_no_fix(self) -> str:
        model = kernel_of(self.config)
        if model.has_rules():
            return "no change of constants helps"
        tried = model.search_space(self.config, self.chip)
        return "no near change in its search space helps" if tried else "the kernel has no search space"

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
    exact: bool = field(default=False, kw_only=True)  # as asked for, so that what-ifs and advice follow suit

    @property
    def _finished(self) -> "Trace | None":
        return self.trace if self.trace and self.trace.finished and self.verdict != DEADLOCK else None

    @cached_property
    def notes(self) -> list[str]:
        return [*super().notes, *(caveats(self._finished.program, self.chip) if self._finished else ())]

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
        return kernel_of(self.config).flops(self.config, self.chip, self.trace.totals) / self.time_us / 1e6

    @property
    def evidence(self) -> str:
        return kernel_of(self.config).evidence(self.config, self.chip)

    @property
    def instructions(self) -> int | None:
        return self.trace.totals.instructions if self.trace else None

    @property
    def shortcut(self) -> str | None:
        """What was carried forward and not simulated, if anything."""
        return self.trace.shortcut if self.trace else None

    @property
    def hbm_bytes(self) -> int | None:
        """Those of `gm_bytes` that miss L2."""
        traffic = self.trace.totals.traffic if self.trace else {}
        return (
            round(sum(share * traffic.get(key, 0) for key, share in self.trace.misses.items())) if self.trace else None
        )

    @property
    def gm_bytes(self) -> dict[str, int] | None:
        return dict(zip(("read", "written"), self.trace.totals.global_bytes, strict=True)) if self.trace else None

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
        return bottleneck(self._finished, self._groups) if self._finished else None

    @property
    def _groups(self) -> int:
        return self.chip.cube_cores if kernel_of(self.config).is_whole_launch else 1

    @property
    def occupancy(self) -> float | None:
        """The share of all core groups' time in which they hold a block."""
        return breakdown.occupancy(self._finished, self._groups) if self._finished else None

    @cached_property
    def breakdown(self) -> dict[str, float] | None:
        """µs by cause, which add up to `time_us`."""
        return breakdown.breakdown(self._finished, self._groups) if self._finished else None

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
