"""Right kernels of the kinds that users write, whose rounding errors differ from attention's."""

import numpy as np

from sim.lang import Constants, Flag, Kernel, bf16, constant, fp16, fp32, stage

TYPES = {"fp16": fp16, "bf16": bf16, "fp32": fp32}


def gelu(c, x, t, column):
    c.mul(t, x, x), c.mul(t, t, x), c.muls(t, t, 0.044715), c.add(t, t, x), c.muls(t, t, -1.5957691)
    c.exp(t, t), c.adds(t, t, 1), c.div(x, x, t)


def exponential(c, x, t, column):
    c.muls(t, x, 1.7), c.adds(t, t, 0.3), c.exp(x, t)


def long_chain(c, x, t, column):
    for _ in range(12):
        c.muls(t, x, 0.75), c.adds(t, t, 0.5), c.add(x, x, t), c.muls(x, x, 0.5)


def softmax(c, x, t, column):
    c.muls(x, x, 3), c.rowmax(column, x), c.rowsub(x, x, column), c.exp(x, x), c.rowsum(column, x)
    c.rowdiv(x, x, column)


def normalise(c, x, t, column):
    """By the variance, as the mean of the squares less the square of the mean."""
    c.adds(x, x, 2), c.rowsum(column, x), c.muls(column, column, 1 / x.cols), c.rowsub(t, x, column)
    c.mul(x, x, x), c.mul(column, column, column), c.rowsub(x, x, column), c.muls(x, x, 1 / x.cols)
    c.rowsum(column, x), c.rowdiv(x, t, column)


def row_sum(c, x, t, column):
    c.fill(t, 0)
    for left in range(0, x.cols, 16):
        c.add(t[:, :16], t[:, :16], x[:, left : left + 16])
    c.rowsum(column, t[:, :16])


def _softmax(x):
    return np.exp(3 * x) / np.exp(3 * x).sum(axis=1, keepdims=True)


RECIPES = {
    gelu: lambda x: x / (1 + np.exp(-1.5957691 * (x + 0.044715 * x**3))),
    exponential: lambda x: np.exp(1.7 * x + 0.3),
    long_chain: lambda x: 0.875**12 * (x - 2) + 2,
    softmax: _softmax,
    normalise: lambda x: (x - x.mean(axis=1, keepdims=True)) / x.var(axis=1, keepdims=True),
    row_sum: lambda x: x.sum(axis=1, keepdims=True),
}
NAMED = {recipe.__name__: recipe for recipe in RECIPES}


class Parted:
    """A core that puts a barrier after each vector instruction."""

    def __init__(self, c):
        self.c = c

    def __getattr__(self, op):
        return lambda *operands: (getattr(self.c, op)(*operands), self.c.barrier("V"))


class Rows(Constants):
    recipe: str = constant("gelu", "RECIPE", choices=tuple(NAMED))
    dtype: str = constant("fp16", "TYPE", choices=tuple(TYPES))
    rows: int = constant(128, "ROWS", maximum=2**30)
    cols: int = 256


class ByRows(Kernel[Rows]):
    def declare(self):
        cfg, dtype = self.cfg, TYPES[self.cfg.dtype]
        self.blocks, self.reduces = range(cfg.rows // 32), cfg.recipe == "row_sum"
        self.x = self.input("x", cfg.rows, cfg.cols, dtype)
        self.o = self.output("o", cfg.rows, 1 if self.reduces else cfg.cols, dtype)
        self.tile, self.spare = (self.buffer("UB", name, 16, cfg.cols, dtype) for name in ("tile", "spare"))
        self.column = self.buffer("UB", "column", 16, 1, dtype)

    @stage("Rows")
    def work(self, c):
        top = 32 * c.block + 16 * c.half
        c.load(self.tile, self.x[top : top + 16])
        c.sync("MTE2", "V")
        NAMED[self.cfg.recipe](Parted(c), self.tile, self.spare, self.column)
        c.sync("V", "MTE3")
        c.store(self.o[top : top + 16], self.column if self.reduces else self.tile)
        c.barrier()

    def vector(self, c):
        self.work(c)

    def reference(self, rows, inputs):
        return RECIPES[NAMED[self.cfg.recipe]](inputs["x"][rows])


class Product(Constants):
    dtype: str = constant("fp16", "TYPE", choices=tuple(TYPES))
    k: int = 4096
    lost: int = constant(-1, "LOST", "A step that is left out.")


class Cancelling(Kernel[Product]):
    """a b + a d − a b with a small d, in one accumulator: the result is far smaller than the partial sums."""

    def declare(self):
        k, dtype = self.cfg.k, TYPES[self.cfg.dtype]
        self.a, self.o = self.input("a", 64, k, dtype), self.output("o", 64, 64, fp32)
        self.b, self.d = self.input("b", k, 64, dtype, deviation=8), self.input("d", k, 64, dtype, deviation=0.125)
        self.minus_b = self.workspace("minus_b", k, 64, dtype)
        self.a1, self.b1 = (self.buffer("L1", name, 64, 64, dtype, "NZ") for name in ("a1", "b1"))
        self.a0, self.b0 = self.buffer("L0A", "a0", 64, 64, dtype, "NZ"), self.buffer("L0B", "b0", 64, 64, dtype, "ZN")
        self.total, self.tile = (
            self.buffer("L0C", "total", 64, 64, fp32, "NZ"),
            self.buffer("UB", "tile", 32, 64, dtype),
        )
        self.negated = Flag(0, "negated", "MTE3")

    def vector(self, c):
        for top in range(32 * c.half, self.cfg.k, 64):
            c.load(self.tile, self.b[top : top + 32]), c.barrier(), c.muls(self.tile, self.tile, -1), c.barrier()
            c.store(self.minus_b[top : top + 32], self.tile), c.barrier()
        c.set(self.negated)

    def cube(self, c):
        c.wait(self.negated)
        for right in (self.b, self.d, self.minus_b):
            for step in range(self.cfg.k // 64):
                if (right, step) != (self.d, self.cfg.lost):
                    self.multiply(c, step, right, (right, step) == (self.b, 0))
        c.store(self.o, self.total), c.barrier()

    @stage("Multiply")
    def multiply(self, c, step, right, first):
        c.load(self.a1, self.a.part(64, 64, 0, 64 * step)), c.load(self.b1, right.part(64, 64, 64 * step)), c.barrier()
        c.extract(self.a0, self.a1), c.extract(self.b0, self.b1), c.barrier()
        c.mmad(self.total, self.a0, self.b0, init=first), c.barrier()

    def reference(self, rows, inputs):
        return inputs["a"][rows] @ inputs["d"]
