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
