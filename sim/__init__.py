"""Simulates Ascend kernels: will one compile, hang or compute wrongly, how fast is it, and why?"""

from sim.chips import Chip, load_chip
from sim.errors import InputError
from sim.explanation import Explanation, explain
from sim.formats.listing_reader import read_listing
from sim.kernels.attention.attention import Attention
from sim.kernels.layer.layer import Layer
from sim.kernels.matmul.matmul import Matmul
from sim.lang.files import load_kernel
from sim.numerics.fixpipe import FixpipeParams, fixpipe, to_nz
from sim.numerics.fma import fma
from sim.numerics.quant import quant_word
from sim.results import Check, Result
from sim.run import check, simulate
from sim.verification import Verification, verify

__all__ = [
    "Attention",
    "Check",
    "Chip",
    "Explanation",
    "FixpipeParams",
    "InputError",
    "Layer",
    "Matmul",
    "Result",
    "Verification",
    "check",
    "explain",
    "fixpipe",
    "fma",
    "load_chip",
    "load_kernel",
    "quant_word",
    "read_listing",
    "simulate",
    "to_nz",
    "verify",
]
