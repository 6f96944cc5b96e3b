"""A C++ file that defines LaunchTFA. It has attention's constants, tensors and reference, and none of its rules."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from sim.frontends.cpp.kernels import CppKernel, Loaded
from sim.frontends.cpp.offers import CppFacts, CppSearch
from sim.frontends.cpp.snapshot import Snapshot
from sim.kernels.attention.attention import Attention
from sim.kernels.attention.cpp_cases import without_comments
from sim.kernels.attention.notes import on_padding
from sim.kernels.attention.upstream import launch_line
from sim.lang import attention, fp16, fp32
from sim.lang.config import Changes
from sim.offers.rules import Rules
from sim.program.instructions import padded

__all__ = ["AttentionKernel"]

ENTRY = "LaunchTFA"
_ARGUMENTS = (
    "nullptr, q, k, v, p_tile_fifo, exp_max_ififo, global_sum_out, exp_max_out, o, o_parts_out, qk_tile_fifo, "
    "pv_tile_fifo, nullptr, nullptr, cv_comm_buf"
)
_LEAVES_MODE_OPEN = re.compile(r"#[ \t]*if(?:n?def[ \t]+|.*defined[ \t(]*)FIFO_MODE\b")
# Upstream's names for the defaults of its constants.
_DEFAULTS = {"fifo_mode": r"^[ \t]*#[ \t]*define[ \t]+FIFO_MODE[ \t]+(\d{1,9})\s*$"} | {
    name: rf"\bkFa{theirs}\s*=\s*([1-9]\d{{0,8}})\s*;"
    for name, theirs in zip(
        ("cube_s1", "tile_s1", "qk_preload", "cv_fifo_size", "cons_sync_period"),
        ("CubeS1", "TileS1", "QkPreload", "CvFifoSize", "CvFifoConsSyncPeriod"),
        strict=True,
    )
}
LAUNCH_FILE = '''"""How {file} is launched. It has attention's constants, tensors and reference."""

from sim import Attention
from sim.kernels.attention.in_cpp import AttentionKernel
from sim.lang import constant


class Settings(Attention):
    """Add constants of your own, or give attention's other defaults."""

    # slots: int = constant(2, "SLOTS", "Buffers for K.", "Pipeline")


class Launch(AttentionKernel[Settings]):
    source = {source}
    include_dirs = {folders}
    search_space = {{"cube_s0": (64, 128), "tile_s1": (128, 256, 512), "qk_preload": (2, 4, 6)}}  # for tune

    def declare(self):
        super().declare()
{macros}        # self.define("SLOTS", self.cfg.slots)
        # self.assume("my-race", "a buffer's name in a finding", "a tile is read before the next but one arrives.")
'''
A = TypeVar("A", bound=Attention)


def is_defined_in(snapshot: Snapshot) -> bool:
    return bool(re.search(rf"\b{ENTRY}\s*\([^;{{}}]*\)[\w\s]*\{{", without_comments(snapshot.text)))


class AttentionInCppRules(Rules[A]):
    def notes(self, verdict: str, fix: Changes | None) -> Iterator[str]:
        return on_padding(self.cfg, fix or {})


class AttentionInCppSearch(CppSearch[A]):
    def fix_rounds(self) -> Iterator[Iterable[Changes]]:
        yield from super().fix_rounds()
        steps = {"s0": self.cfg.cube_s0, "s1": self.cfg.tile_s1}
        sizes = {name: (getattr(self.cfg, name), step) for name, step in steps.items()}
        if whole := {name: padded(size, step) for name, (size, step) in sizes.items() if size % step}:
            yield [dict(whole)]


class AttentionInCppFacts(CppFacts[A]):
    def derived(self) -> dict[str, Any]:
        return {"blocks": self.cfg.blocks, "waves": -(-self.cfg.blocks // self.chip.cube_cores)}


class AttentionKernel(CppKernel[A]):
    """The base of a launch file that adds to it."""

    offers: ClassVar[Sequence[Any]] = (AttentionInCppRules, AttentionInCppSearch, AttentionInCppFacts)
    search_space = {"cube_s0": (64, 128), "tile_s1": (128, 256, 512), "qk_preload": (2, 4, 6)}  # noqa: RUF012

    def __init_subclass__(cls) -> None:
        own = vars(cls).get("offers", ())
        cls.offers = (*own, *AttentionKernel.offers) if isinstance(own, tuple | list) else own
        super().__init_subclass__()

    def declare(self) -> None:
        cfg = self.cfg
        self.flops = cfg.flops
        for name, rows in (("q", cfg.s0), ("k", cfg.s1), ("v", cfg.s1)):
            self.input(name, rows, cfg.head_size, fp16, deviation=1.5)
        self.output("o", cfg.s0, cfg.head_size, fp32)
        self.require(not cfg.fused_update, "The Fma update is a what-if of our own kernel: edit the C++.", "no-fma")
        self._declare_mode()
        self.launch(f"{launch_line(cfg)}({_ARGUMENTS})")

    def _declare_mode(self) -> None:
        """FIFO_MODE is a macro, and only in A5's sources."""
        cfg = self.cfg
        text = without_comments(cfg._snapshot.text) if isinstance(cfg, Loaded) else ""
        is_fixed = re.search(r"#[ \t]*define[ \t]+FIFO_MODE\b", text) and not _LEAVES_MODE_OPEN.search(text)
        if re.search(r"#[ \t]*(?:el)?if.*\bFIFO_MODE\b", text) and not is_fixed:
            self.define("FIFO_MODE", cfg.fifo_mode)
        else:
            message = f"The file takes no macro FIFO_MODE from outside, so that cannot be {cfg.fifo_mode}."
            self.require(cfg.fifo_mode == cfg.constants()["fifo_mode"].default, message, "fifo-mode")

    def _fault_of_call(self, cause: str) -> str:
        return f"{self.cfg.kernel}: if its {ENTRY} has other parameters than pto-isa's, give --call. {cause}"

    @classmethod
    def _defaults(cls, snapshot: Snapshot) -> Changes:
        text, found = without_comments(snapshot.text), Changes()
        for name, pattern in _DEFAULTS.items():
            if len(values := set(re.findall(pattern, text, re.M))) == 1:
                found[name] = int(*values)
        slots = found.get("cv_fifo_size")
        if re.search(r"kFaCvFifoConsSyncPeriod\s*=\s*kFaCvFifoSize\s*/\s*2\s*;", text) and isinstance(slots, int):
            found["cons_sync_period"] = max(slots // 2, 1)
        for name, has_value, value in (each.partition("=") for each in snapshot.source.defines):
            found |= {"fifo_mode": value if has_value else 1} if name == "FIFO_MODE" else {}
        return found

    def reference(self, rows: slice, inputs: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
        last_keys = np.arange(rows.start, rows.stop) if self.cfg.causal_mask else None
        return attention(inputs["q"][rows], inputs["k"], inputs["v"], last_keys)


class AttentionInCpp(Attention):
    def describe(self) -> str:
        """Also the defaults that the file has changed."""
        return Attention().replace(self.as_dict()).describe()


class Unadorned(AttentionKernel[AttentionInCpp]):
    pass
