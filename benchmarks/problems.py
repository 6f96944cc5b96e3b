"""A problem for every kernel, of a usual size and with ten times the work, in shapes drawn from a seed."""

import dataclasses
import json
import random
import subprocess
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks.usage import FA_EXPLORER, ROOT, Failed

SIZES = {"usual": 1, "large": 10}
MEASURED = ("compare", "fit")  # the commands that read measurements
POINTS = 4  # of a sweep, and rows of measurements
_STEP = 1024  # between them
_BOARD_IS_SLOWER = 1.15  # so that `fit` has something to find

Constants = Mapping[str, int]


def _output(*words: str) -> str:
    done = subprocess.run([*FA_EXPLORER, *words], cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise Failed(f"{' '.join(words)}: {done.stderr[-400:]}")
    return done.stdout


def _rounded(value: float, unit: int) -> int:
    return unit * round(value / unit)


def _attention(draw: random.Random, scale: int) -> Constants:
    side = _rounded(draw.uniform(3500, 5000) * scale**0.5, 512)
    return {"s1": side, "s0": side, "causal_mask": draw.random() < 0.5}


def _layer(draw: random.Random, scale: int) -> Constants:
    side, kv_heads = _rounded(draw.uniform(2250, 3000) * scale**0.5, 512), draw.choice((7, 8))
    return {"s1": side, "s0": side, "heads": 4 * kv_heads, "kv_heads": kv_heads, "causal_mask": True}


def _decode(draw: random.Random, scale: int) -> Constants:
    return {"s1": draw.randint(3000, 8000) * scale, "batch": draw.randint(8, 24), "heads": 32, "kv_heads": 8}


def _matmul(draw: random.Random, scale: int) -> Constants:
    return {name: _rounded(draw.uniform(3600, 4600) * scale ** (1 / 3), 128) for name in "mnk"}


def _rows(draw: random.Random, scale: int) -> Constants:
    return {"rows": 256 * draw.randint(32, 96) * scale}


class Kernel(NamedTuple):
    start: str  # one of ours, or what `new` copies
    shape: Callable[[random.Random, int], Constants]
    suffix: str = ""  # of a copy
    chip: str = "910B2"


KERNELS = {
    "attention": Kernel("attention", _attention),
    "attention-a5": Kernel("attention", _attention, chip="A5"),
    "layer": Kernel("layer", _layer),
    "decode": Kernel("decode", _decode),
    "matmul": Kernel("matmul", _matmul),
    "minimal.py": Kernel("minimal", _rows, ".py"),
    "attention.py": Kernel("attention", _attention, ".py"),
    "layer.py": Kernel("layer", _layer, ".py"),
    "decode.py": Kernel("decode", _decode, ".py"),
    "lite.py": Kernel("lite", _attention, ".py", "A5"),
    "attention.cpp": Kernel("attention", _attention, ".cpp"),
}


@dataclasses.dataclass(frozen=True)
class Problem:
    kernel: Kernel
    constants: Constants
    folder: Path  # for its files

    def __str__(self) -> str:
        return " ".join(f"{name}={value:d}" for name, value in self.constants.items())

    @property
    def axis(self) -> str:
        """The constant that a sweep and the measurements vary: a shape names it first."""
        return next(iter(self.constants))

    @property
    def neighbours(self) -> list[int]:
        """Values of the axis, from the problem's own."""
        return [self.constants[self.axis] + _STEP * step for step in range(POINTS)]

    def source(self) -> str:
        """For --kernel. A file is a new copy every time, and C++ has new code, so that no cache holds its build."""
        start, _, suffix, _ = self.kernel
        if not suffix:
            return start
        original, name = self.folder / f"{start}{suffix}", f"edit_{uuid.uuid4().hex}"
        if not original.exists():
            _output("new", str(original), "--from", start)
        copy = self.folder / f"{name}{suffix}"
        copy.write_bytes(original.read_bytes() + f"\nint {name};\n".encode() * (suffix == ".cpp"))
        return str(copy)

    def flags(self, varied: bool = False) -> list[str]:
        """With `varied`, something else gives the axis."""
        fixed = [f"{name}={value:d}" for name, value in self.constants.items() if not (varied and name == self.axis)]
        return ["--kernel", self.source(), "--chip", self.kernel.chip, *["--set"] * bool(fixed), *fixed]

    def sweep_flags(self) -> list[str]:
        return [*self.flags(varied=True), "--vary", f"{self.axis}={','.join(map(str, self.neighbours))}"]

    def measurements(self) -> Path:
        """Made up from our own predictions: only the time to read and fit them matters."""
        path = self.folder / f"{self.kernel.start}{self.kernel.suffix} {self.kernel.chip} {self}.csv"
        if not path.exists():
            rows = _output("sweep", "--json", *self.sweep_flags())
            times = (_BOARD_IS_SLOWER * json.loads(row)["time_us"] for row in rows.splitlines())
            lines = (f"{value},{time_us:.2f}\n" for value, time_us in zip(self.neighbours, times, strict=True))
            path.write_text(f"{self.axis},time_us\n{''.join(lines)}")
        return path


def drawn(name: str, size: str, seed: int, folder: Path) -> Problem:
    """Both sizes share their draw, and so do a kernel and its copies."""
    kernel = KERNELS[name]
    return Problem(kernel, kernel.shape(random.Random(f"{seed} {kernel.start}"), SIZES[size]), folder)
