"""A C++ file that defines LaunchTFA. It has attention's constants, tensors and reference, and none of its rules."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from sim.frontends.cpp.kernels import CppKernel, Loaded
from sim.frontends.cpp.offers import CppFacts
from sim.frontends.cpp.snapshot import Snapshot
from sim.kernels.attention.attention import Attention
from sim.kernels.attention.cpp_cases import without_comments
from sim.kernels.attention.upstream import launch_line
from sim.lang import attention, fp16, fp32
from sim.offers.rules import Rules

__all__ = ["AttentionKernel"]

ENTRY = "LaunchTFA"
_ARGUMENTS = (
    "nullptr, q, k, v, p_tile_fifo, exp_max_ififo, global_sum_out, exp_max_out, o, o_parts_out, qk_tile_fifo, "
    "pv_tile_fifo, nullptr, nullptr, cv_comm_buf"
)
_TESTS_MODE = re.compile(r"^[ \t]*#[ \t]*(?:if|elif)\w*\b.*\bFIFO_MODE\b", re.M)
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
    def notes(self, verdict: str, fix: Any) -> Iterator[str]:
        if self.kernel.has_modes and self.kernel.given_mode is None:
            yield f"FIFO_MODE is {self.cfg.fifo_mode}, whatever the file's default. --fifo-mode sets it."


class AttentionInCppFacts(CppFacts[A]):
    def derived(self) -> dict[str, Any]:
        return {"blocks": self.cfg.blocks, "waves": -(-self.cfg.blocks // self.chip.cube_cores)}


class AttentionKernel(CppKernel[A]):
    """The base of a launch file that adds to it."""

    offers: ClassVar[Sequence[Any]] = (AttentionInCppRules, AttentionInCppFacts)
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
        """FIFO_MODE is a macro, and only in A5's sources. -D FIFO_MODE holds while the constant is left alone."""
        mode, snapshot = self.cfg.fifo_mode, self.cfg._snapshot if isinstance(self.cfg, Loaded) else None
        defines: Sequence[str] = snapshot.source.defines if snapshot and not mode else ()
        self.given_mode = next((each for each in defines if each.partition("=")[0] == "FIFO_MODE"), None)
        self.has_modes = bool(snapshot and _TESTS_MODE.search(snapshot.text))
        self.require(self.has_modes or not mode, f"The file has no macro FIFO_MODE to set to {mode}.", "fifo-mode")
        if self.has_modes and self.given_mode is None:
            self.define("FIFO_MODE", mode)

    def reference(self, rows: slice, inputs: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
        last_keys = np.arange(rows.start, rows.stop) if self.cfg.causal_mask else None
        return attention(inputs["q"][rows], inputs["k"], inputs["v"], last_keys)


class AttentionInCpp(Attention):
    pass


class Unadorned(AttentionKernel[AttentionInCpp]):
    pass
