"""What the page's abbreviations and causes of idle time mean."""

import functools
import re

from markupsafe import Markup

_VECTOR_PIPE = "A vector core's arithmetic pipe"
TERMS = {
    "GM": "Global memory, which all cores share: HBM, read through the L2 cache",
    "HBM": "High-bandwidth memory: the card's main memory",
    "L2": "The cache between all cores and the main memory",
    "L1": "The cube core's buffer for tiles loaded from global memory",
    "L0": "The buffers next to the matrix unit: L0A and L0B for operands, L0C for results",
    "L0A": "The matrix unit's buffer for its left operand",
    "L0B": "The matrix unit's buffer for its right operand",
    "L0C": "The matrix unit's accumulator, which holds its results",
    "UB": "Unified buffer: a vector core's own memory",
    "MTE1": "Memory transfer engine 1: the pipe that moves tiles from L1 to L0",
    "MTE2": "Memory transfer engine 2: the pipe that loads from global memory",
    "MTE3": "Memory transfer engine 3: the pipe that stores from a vector core's buffer",
    **dict.fromkeys(("FIX", "Fixpipe"), "Fixpipe: the pipe that converts the matrix unit's results and stores them"),
    "cube.M": "The cube core's matrix unit",
    "vec0.V": _VECTOR_PIPE,
    "vec1.V": _VECTOR_PIPE,
    "vec0": "The first vector core of a core group",
    "vec1": "The second vector core of a core group",
    "mmad": "Matrix multiply and add: the matrix unit's instruction",
    **dict.fromkeys(("FIFO", "FIFOs"), "First in, first out: a ring of slots that carries tiles between two cores"),
    "CV": "Between the cube core and the vector cores",
    "QK": "The stage that multiplies queries by keys, on the cube, which gives the scores",
    "P": "The stage that turns scores into probabilities (softmax), on the vector cores; also its result",
    "PV": "The stage that multiplies probabilities by values, on the cube",
    "GU": "Global update: the stage that rescales the running output and adds to it, on the vector cores",
    "Q": "The queries",
    "K": "The keys; in a matmul, the dimension that is summed over",
    "V": "As a pipe, vector arithmetic; as a tensor, the values",
    "M": "As a pipe, the matrix unit; in a matmul, the rows of the output",
    "N": "In a matmul, the columns of the output",
    "KV": "Keys and values",
    "GQA": "Grouped-query attention: several query heads share one head of keys and values",
    "S0": "The number of query rows",
    "S1": "The number of key and value rows",
    "FLOP": "Floating-point operation",
    "TFLOPS": "Trillions of floating-point operations a second",
    "GB/s": "Billions of bytes a second",
    "MB": "Millions of bytes",
    "KiB": "1,024 bytes",
    "MiB": "1,048,576 bytes",
    "fp16": "16-bit floating point, with 11 bits of precision",
    "bf16": "16-bit floating point, with the range of fp32 and 8 bits of precision",
    "fp32": "32-bit floating point",
    "fp64": "64-bit floating point, in which the reference is computed",
    "int8": "8-bit integer, with a sign",
    "uint8": "8-bit integer, without a sign",
    "F322F16": "Fixpipe converts fp32 to fp16",
    "F322BF16": "Fixpipe converts fp32 to bf16",
    "GELU": "Gaussian error linear unit: an activation function",
    "MDL": "Multi-data load: the matmul template that brings several tiles into L1 in one transfer",
    "API": "Application programming interface",
    "CSV": "Comma-separated values: a table as a text file",
    "NaN": "Not a number: the result of an undefined operation, such as infinity less infinity",
    "A2": "The Ascend generation of the 910B chips",
    "A3": "The Ascend generation of the 910C chips, with the same cores as A2",
    "A5": "The Ascend generation that has direct paths between the cube and the vector cores",
    "CANN": "Compute Architecture for Neural Networks: Ascend's toolkit and operator library",
    "PTO": "Parallel Tile Operation: the tile instruction library that the kernels are written in",
}
# A chart's script uses it too, so it must mean the same in JavaScript. A part of a path or of a name is no term.
PATTERN = r"(?<![\w/\\-])({})(?![\w/+]|\.\w*[a-z])".format(
    "|".join(term.replace(".", r"\.") for term in sorted(TERMS, key=len, reverse=True))
)
_TERM = re.compile(PATTERN, re.ASCII)
_MARKED = {term: Markup('<abbr title="{}">{}</abbr>').format(meaning, term) for term, meaning in TERMS.items()}

_CAUSES = {
    "FIFO credit": "the consumer to free a slot",
    "operands": "an earlier pipe of its own core",
    "buffer": "a later pipe of its own core to free a buffer",
    "barrier": "the other pipes of its own core to finish",
    "flag service": "a cross-core flag that has been sent but has not arrived",
    "issue": "the scalar unit to reach its next instruction",
    "dispatch": "its block to start",
    "block end": "the other pipes to finish the block",
}


@functools.lru_cache(4096)
def glossed(text: str) -> Markup:
    """Plain text as HTML, in which each abbreviation explains itself on hover."""
    return Markup().join(_MARKED[part] if number % 2 else part for number, part in enumerate(_TERM.split(text)))


def meanings(text: str) -> str:
    """A line for each abbreviation in a text or in a constant's name, for a `title` where no HTML can stand."""
    return "\n".join(f"{term}: {TERMS[term]}" for term in dict.fromkeys(_TERM.findall(text.replace("_", " "))))


def cause_meaning(cause: str) -> str:
    """Empty for a cause that a kernel names in its own words."""
    stage = cause.removeprefix("data from ")
    awaited = f"the stage {stage} to finish a tile" if stage != cause else _CAUSES.get(cause)
    return f"The pipe waits for {awaited}" if awaited else ""
