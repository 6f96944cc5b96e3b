"""The kernel language: all that a kernel's file imports. docs/language.md is its manual."""

from sim.errors import InputError
from sim.lang.config import constant
from sim.lang.core import Core, vector_function
from sim.lang.kernel import Constants, Kernel
from sim.lang.memory import Buffers, Matrix, Turn, bf16, fp16, fp32
from sim.lang.signals import Event, Events, Flag, Flags, Ring
from sim.lang.softmax import MASKED, Softmax, attention, online_softmax
from sim.lang.stages import stage
from sim.numerics.quant import fixpipe_scale
from sim.program.instructions import ELEMENT_BYTES

__all__ = [
    "ELEMENT_BYTES",
    "MASKED",
    "Buffers",
    "Constants",
    "Core",
    "Event",
    "Events",
    "Flag",
    "Flags",
    "InputError",
    "Kernel",
    "Matrix",
    "Ring",
    "Softmax",
    "Turn",
    "attention",
    "bf16",
    "constant",
    "fixpipe_scale",
    "fp16",
    "fp32",
    "online_softmax",
    "stage",
    "vector_function",
]
