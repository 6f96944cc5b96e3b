"""How the stages pass tiles between the cube and the vector cores. This is all that A5 changes."""

from dataclasses import dataclass
from functools import cached_property

from sim.chips import Chip
from sim.kernels.attention.config import Attention
from sim.program.instructions import SECOND_VECTOR, Instruction, set_flag, wait_flag
from sim.program.program import Flag

QK_READY, QK_CREDIT, P_READY, P_CREDIT, PV_READY, PV_CREDIT = range(6)
VECTORS_DONE, GROUP_READY = 7, 12  # A2/A3
SCORES_FREE, PV_IN_UB, PV_FREE = 7, 8, 9  # A5, direct paths

_CREDIT = "FIFO credit"
_RING_FLAGS = {
    QK_READY: Flag("QK ready", "data from QK"),
    QK_CREDIT: Flag("qk_ring slot freed", _CREDIT),
    P_READY: Flag("P ready", "data from P"),
    P_CREDIT: Flag("p_ring slot freed", _CREDIT),
    PV_READY: Flag("PV ready", "data from PV"),
    PV_CREDIT: Flag("pv_ring slot freed", _CREDIT),
}
_A2_FLAGS = {VECTORS_DONE: Flag("vectors done", "block end"), GROUP_READY: Flag("group ready", "dispatch")}
_A5_FLAGS = {
    SCORES_FREE: Flag("UB score buffer freed", _CREDIT),
    PV_IN_UB: Flag("PV is in UB", "data from PV"),
    PV_FREE: Flag("UB PV buffer freed", _CREDIT),
}


@dataclass(frozen=True)
class HandOver:
    a5: bool
    direct_results: bool  # scores and PV go from L0C to UB
    direct_p: bool  # P goes from UB to L1

    @classmethod
    def of(cls, config: Attention, chip: Chip) -> "HandOver":
        a5 = chip.direct_paths
        return cls(a5, a5 and config.fifo_mode in (1, 2), a5 and config.fifo_mode == 1)

    @property
    def flags(self) -> dict[int, Flag]:
        return _RING_FLAGS | (_A5_FLAGS if self.a5 else _A2_FLAGS)

    @cached_property
    def _pipes(self) -> dict[int, tuple[str, str]]:
        """For each flag, the pipe that sets it and the pipe that waits for it on A5."""
        pv_reader = "V" if self.direct_results else "MTE2"
        return {
            QK_READY: ("FIX", "MTE2"),
            QK_CREDIT: ("MTE2", "FIX"),
            P_READY: ("MTE3", "MTE1" if self.direct_p else "MTE2"),
            P_CREDIT: ("MTE1" if self.a5 else "MTE2", "MTE3"),
            PV_READY: ("FIX", pv_reader),
            PV_CREDIT: (pv_reader, "FIX"),
            SCORES_FREE: ("V" if self.a5 else "MTE2", "FIX"),
            PV_IN_UB: ("FIX", "V"),
            PV_FREE: ("V", "FIX"),
            GROUP_READY: ("MTE2", ""),
        }

    def _ids(self, flag: int, on_cube: bool) -> tuple[int, ...]:
        return (flag, flag + SECOND_VECTOR) if self.a5 and on_cube else (flag,)

    def send(self, flag: int, times: int = 1, *, on_cube: bool) -> list[Instruction]:
        return [set_flag(self._pipes[flag][0], each) for each in self._ids(flag, on_cube)] * times

    def receive(self, flag: int, times: int = 1, *, on_cube: bool) -> list[Instruction]:
        pipe = self._pipes[flag][1] if self.a5 else ""
        return [wait_flag(pipe, each) for each in self._ids(flag, on_cube)] * times
