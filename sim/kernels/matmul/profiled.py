"""The problem of one of the vendor's MatMul operators."""

import math
import re

from sim.kernels.matmul.constants import OUTPUT_TYPES
from sim.lang.config import Value
from sim.offers.operators import Operator, Problem, Unmodelled, half_type

TYPES = re.compile(r"(Batch)?MatMul(V\d+)?", re.IGNORECASE)


def problem_of(operator: Operator) -> Problem:
    """The output gives M and N, so either operand may be transposed."""
    inputs = [each for each in operator.inputs if each.shape]
    if len(inputs) < 2 or len(operator.outputs) != 1:
        raise Unmodelled("without two operands and one output")
    (a, b, *others), (output,) = inputs, operator.outputs
    if any("FRACTAL" in each.layout for each in (a, b, output)):
        raise Unmodelled("in a fractal format")
    if any(math.prod(each.shape[:-2]) > 1 for each in (a, b, output)):
        raise Unmodelled("with a batch")
    dtype = half_type([a, b])
    if output.dtype not in ("", *OUTPUT_TYPES):
        raise Unmodelled(f"with an output in {output.dtype[:40]}")
    if min(len(each.shape) for each in (a, b, output)) < 2:
        raise Unmodelled("with a vector for a matrix")
    (m, n), left, right = output.shape[-2:], a.shape[-2:], b.shape[-2:]
    k = left[1] if left[0] == m else left[0]
    if left not in ((m, k), (k, m)) or right not in ((n, k), (k, n)):
        raise Unmodelled("whose shapes make no matrix product")
    if any(math.prod(each.shape) != n for each in others):
        raise Unmodelled("with a third input that is no bias")
    constants: dict[str, Value] = {"m": m, "n": n, "k": k, "epilogue": "none"}
    differences = {
        "The inputs are bf16, and are timed as fp16.": dtype == "bf16",
        "The first operand is stored K × M, and is timed as M × K.": left != (m, k),
        "The second operand is stored K × N, and is timed as N × K.": right != (n, k),
        "The bias is not timed.": bool(others),
    }
    constants |= {"out_dtype": output.dtype} if output.dtype else {}
    return Problem(constants, [note for note, holds in differences.items() if holds])
