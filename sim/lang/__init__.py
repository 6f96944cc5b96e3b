"""The kernel language: all that a kernel's file imports. docs/reference/language.md is its manual."""

from sim.lang.config import constant
from sim.lang.core import Core, vector_function
from sim.lang.fused import FUSED_SOFTMAX_CYCLES, FusedSoftmax, fused_divide, fused_update
from sim.lang.kernel import Constants, Kernel
from sim.lang.loops import ahead, stage
from sim.lang.memory import Buffers, Matrix, Turn, bf16, fp16, fp32
from sim.lang.multiplier import Fed, Multiplier
from sim.lang.signals import Event, Events, Flag, Flags, Guarded, Ring
from sim.lang.softmax import MASKED, Softmax, attention, online_softmax
from sim.numerics.quant import fixpipe_scale
from sim.program.instructions import ELEMENT_BYTES
from sim.support.errors import InputError

__all__ = [
    "ELEMENT_BYTES",
    "FUSED_SOFTMAX_CYCLES",
    "MASKED",
    "Buffers",
    "Constants",
    "Core",
    "Event",
    "Events",
    "Fed",
    "Flag",
    "Flags",
    "FusedSoftmax",
    "Guarded",
    "InputError",
    "Kernel",
    "Matrix",
    "Multiplier",
    "Ring",
    "Softmax",
    "Turn",
    "ahead",
    "attention",
    "bf16",
    "constant",
    "fixpipe_scale",
    "fp16",
    "fp32",
    "fused_divide",
    "fused_update",
    "online_softmax",
    "stage",
    "vector_function",
]
