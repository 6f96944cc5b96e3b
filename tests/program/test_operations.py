"""Each row of the table: through the language, the checker, the engine, the interpreter and a listing."""

import re
from pathlib import Path

import numpy as np
import pytest

from sim import record, simulate, verify
from sim.formats.listings import parse_listing
from sim.frontends.listing.writer import full_listing
from sim.lang import Constants, Kernel, fp32
from sim.program.operations import OPERATIONS
from tests.program import test_meanings

# The arguments after the destination, and what they make of x and y. A column is y's first.
CASES = {
    "add": ("x y", lambda x, y: x + y),
    "sub": ("x row", lambda x, y: x - y[:1]),
    "mul": ("x y", lambda x, y: x * y),
    "div": ("x 4", lambda x, y: x / 4),
    "max": ("x y", np.maximum),
    "adds": ("x 3", lambda x, y: x + 3),
    "muls": ("x 3", lambda x, y: x * 3),
    "mins": ("x 0", lambda x, y: np.minimum(x, 0)),
    "exp": ("x", lambda x, y: np.exp(x)),
    "rowsub": ("x column", lambda x, y: x - y[:, :1]),
    "rowmul": ("x column", lambda x, y: x * y[:, :1]),
    "rowdiv": ("x column", lambda x, y: x / y[:, :1]),
    "rowfma": ("x column y", lambda x, y: x * y[:, :1] + y),
    "rowmax": ("x", lambda x, y: x.max(axis=1, keepdims=True)),
    "rowsum": ("x", lambda x, y: x.sum(axis=1, keepdims=True)),
    "cvt": ("x", lambda x, y: x),
    "cast": ("x", lambda x, y: x),
    "fill": ("7", lambda x, y: np.full_like(x, 7)),
    "tri": ("2", lambda x, y: np.triu(np.ones_like(x), 2)),
    "divs": ("x 4 reversed", lambda x, y: 4 / x),
    "ramp": ("", lambda x, y: 0 * x[:1] - np.arange(64)),
}
IN_OUR_KERNELS = {"load", "store", "extract", "mmad", "move_split", "insert", "nd_to_nz", "fused"}


def kernel_with(op):
    arguments, function = CASES[op]
    shape = function(np.ones((16, 64)), np.ones((16, 64))).shape

    class Nothing(Constants):
        default_chip = "A5" if op == "rowfma" else "910B2"

    class One(Kernel[Nothing]):
        def declare(self):
            self.x, self.y = (self.input(name, 16, 64, fp32) for name in "xy")
            self.o, self.result = self.output("o", *shape, fp32), self.buffer("UB", "result", *shape)
            self.ub = {"x": self.buffer("UB", "x", 16, 64), "y": self.buffer("UB", "y", 16, 64)}
            self.ub |= {"row": self.ub["y"][:1], "column": self.buffer("UB", "column", 16, 1)}

        def vector(self, c):
            if c.half == 0:
                for name, source in (("x", self.x), ("y", self.y), ("column", self.y[:, :1])):
                    c.load(self.ub[name], source)
                c.barrier()
                words, mode, _ = arguments.partition("reversed")
                given = [self.ub.get(word) or float(word) for word in words.split()]
                getattr(c, op)(self.result, *given, **({"mode": mode} if mode else {}))
                c.barrier()
                c.store(self.o, self.result)

        def reference(self, rows, inputs):
            return function(inputs["x"], inputs["y"])[rows]

    return Nothing()


def test_every_operation_has_a_case():
    assert CASES.keys() | IN_OUR_KERNELS | {line.split()[0] for line in test_meanings.CASES} == OPERATIONS.keys()


def test_the_manual_names_every_operation_and_mode():
    page = (Path(__file__).parents[2] / "docs/reference/operations.md").read_text("utf-8")
    named = set(re.findall(r"`(\w+)", page.partition("## Types")[0]))  # the generated tables follow
    assert {word for op, row in OPERATIONS.items() for word in (op, *row.modes)} <= named


@pytest.mark.parametrize("op", CASES)
def test_an_operation(op):
    config = kernel_with(op)
    assert verify(config).passed
    listing = parse_listing("\n".join(full_listing(record(config), 0)), kernel=type(config))
    assert verify(listing).passed
    assert simulate(listing).time_us == simulate(config).time_us
