"""Writes a small C++ kernel to a file, and records it."""

import textwrap

from sim.chips import preset
from sim.frontends.cpp.recording import CppRecording
from sim.frontends.cpp.source import Call, Source

PRELUDE = "#include <pto/pto-inst.hpp>\nusing namespace pto;\n"


def record(folder, text, call="kernel(x, out)", chip="910B2", defines=(), include_dirs=(), name="kernel.cpp", **more):
    """`text` is a whole file, or else the body of `kernel(__gm__ float *x, __gm__ float *out)`. `more` is of a Call."""
    text = textwrap.dedent(text)
    if "__global__" not in text:
        text = f"{PRELUDE}__global__ AICORE void kernel(__gm__ float *x, __gm__ float *out) {{\n{text}\n}}\n"
    (folder / name).write_text(text)
    source = Source(str(folder / name), tuple(defines), tuple(map(str, include_dirs)))
    return CppRecording(source, Call(call, **more), preset(chip) if isinstance(chip, str) else chip)


def line_of(folder, words, name="kernel.cpp"):
    """FILE:LINE of the one line that holds these words."""
    (number,) = (n for n, line in enumerate((folder / name).read_text().split("\n"), 1) if words in line)
    return f"{name}:{number}"


# A row of 64 floats in UB, and one in global memory.
ROWS = """
#include <pto/pto-inst.hpp>
using namespace pto;
using Row = Tile<TileType::Vec, float, 1, 64>;
using Far = GlobalTensor<float, Shape<1, 1, 1, 1, 64>, Stride<1, 1, 1, 64, 1>>;
"""


def with_row(body, before=""):
    """A file whose kernel has a tile `row`, and the tensors `from` and `to`."""
    head = "__global__ AICORE void kernel(__gm__ float *x, __gm__ float *out) {"
    return f"{ROWS}{before}\n{head}\nRow row; TASSIGN(row, 0); Far from(x), to(out);\n{textwrap.dedent(body)}\n}}\n"
