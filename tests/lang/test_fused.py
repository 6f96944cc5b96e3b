"""Attention's fused vector functions."""

import numpy as np
import pytest

from sim import load_chip, verify
from sim.frontends import record
from sim.lang import Constants, FusedSoftmax, Kernel, attention, fp32, fused_divide
from sim.lang.fused import FUSED_SOFTMAX_CYCLES

CHIP = load_chip("A5")


class Weights(Constants):
    rows: int = 64
    masked: bool = False
    window: int = 0
    slip: int = 0  # keys by which the mask is off


class Weighing(Kernel[Weights]):
    """Row i sees the keys up to 60 + i."""

    def declare(self):
        rows = self.cfg.rows
        self.x, self.o = self.input("x", 2 * rows, 128, fp32), self.output("o", 2 * rows, 128, fp32)
        self.tile, self.last_keys = self.buffer("UB", "tile", rows, 128), self.buffer("UB", "last", 1, rows, "int32")
        self.columns = [self.buffer("UB", name, rows, 1) for name in ("max", "sum", "factor")]
        self.softmax = FusedSoftmax(1 / np.sqrt(128), self.cfg.window)

    def vector(self, c):
        cfg, tile, top = self.cfg, self.tile, c.half * self.cfg.rows
        c.load(tile, self.x[top : top + cfg.rows])
        c.sync("MTE2", "V")
        c.varange(self.last_keys, 60 + top + cfg.slip)
        self.softmax.step(c, tile, tile, *self.columns, True, last_keys=self.last_keys if cfg.masked else None)
        fused_divide(c, tile, tile, self.columns[1])
        c.sync("V", "MTE3")
        c.store(self.o[top : top + cfg.rows], tile)
        c.barrier()

    def reference(self, rows, inputs):
        last = 60 + np.arange(rows.start, rows.stop)
        edges = (last, last + 1 - (self.cfg.window or 999)) if self.cfg.masked else ()
        return attention(inputs["x"][rows], np.eye(128), np.eye(128), *edges)


def softmax_cycles(**constants):
    lines = (each for template in record(Weights(**constants), CHIP).templates for each in template.instructions)
    return next(each.function.cycles for each in lines if each.function)


@pytest.mark.parametrize("window", [0, 1, 20])
def test_a_row_sees_just_the_keys_of_its_mask(window):
    config = Weights(rows=16, masked=True, window=window)
    assert verify(config, CHIP).passed
    assert not verify(config.replace({"slip": 1}), CHIP).passed


def test_the_cost_is_the_timed_one_at_its_shape_and_grows_with_rows_and_edges():
    assert softmax_cycles() == FUSED_SOFTMAX_CYCLES
    assert FUSED_SOFTMAX_CYCLES / 2 < softmax_cycles(rows=32) < FUSED_SOFTMAX_CYCLES
    assert FUSED_SOFTMAX_CYCLES < softmax_cycles(masked=True) < softmax_cycles(masked=True, window=9)
