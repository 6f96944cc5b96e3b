"""Simulates Ascend kernels: will one compile, hang or compute wrongly, how fast is it, and why?"""

from sim.answers.explanation import Explanation, explain
from sim.answers.results import Check, Result
from sim.answers.run import check, record, simulate
from sim.answers.synchronisation import Sync, sync
from sim.answers.verification import Verification, verify
from sim.chips import Chip, load_chip
from sim.formats.listings import read_listing
from sim.frontends.cpp.kernels import CppKernel
from sim.kernels.attention.attention import Attention
from sim.kernels.decode.stacks import Decode
from sim.kernels.layer.heads import Layer
from sim.kernels.loading import load_kernel
from sim.kernels.matmul.constants import Matmul
from sim.numerics.fixpipe import FixpipeParams, fixpipe, to_nz
from sim.numerics.fma import fma
from sim.numerics.quant import quant_word
from sim.program.program import Program
from sim.support.errors import InputError

__all__ = [
    "Attention",
    "Check",
    "Chip",
    "CppKernel",
    "Decode",
    "Explanation",
    "FixpipeParams",
    "InputError",
    "Layer",
    "Matmul",
    "Program",
    "Result",
    "Sync",
    "Verification",
    "check",
    "explain",
    "fixpipe",
    "fma",
    "load_chip",
    "load_kernel",
    "quant_word",
    "read_listing",
    "record",
    "simulate",
    "sync",
    "to_nz",
    "verify",
]
