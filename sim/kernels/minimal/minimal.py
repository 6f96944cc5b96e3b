"""o = exp(x) on the vector cores, with two slots so that transfers and arithmetic overlap."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sim.lang import Constants, Core, Events, Kernel, constant, fp32, stage


class Exp(Constants):
    rows: int = constant(1024, "ROWS", "Rows of x and of o.", "Problem", maximum=2**20)
    cols: int = constant(256, "COLS", "Columns of x and of o.", "Problem")
    block_rows: int = constant(256, "BLOCK_ROWS", "Rows of one block. Each vector core takes half.", "Tiling")
    tile_rows: int = constant(16, "TILE_ROWS", "Rows of one transfer.", "Tiling")
    slots: int = constant(2, "SLOTS", "Tiles that UB holds at once.", "Pipeline", maximum=8)


class Exponential(Kernel[Exp]):
    def declare(self) -> None:
        cfg = self.cfg
        self.require(cfg.rows % cfg.block_rows == 0, "BLOCK_ROWS must divide ROWS.")
        self.require(cfg.block_rows % (2 * cfg.tile_rows) == 0, "TILE_ROWS must divide half of BLOCK_ROWS.")
        self.blocks = range(cfg.rows // cfg.block_rows)
        self.search_space = {"block_rows": (32, 64, 128, 256), "tile_rows": (8, 16, 32), "slots": (1, 2, 3)}

        self.x = self.input("x", cfg.rows, cfg.cols, fp32)
        self.o = self.output("o", cfg.rows, cfg.cols, fp32)
        self.tiles = self.buffers(cfg.slots, "UB", "tile", cfg.tile_rows, cfg.cols, fp32, pad_rows=True)
        self.free = Events("MTE3", "MTE2", range(cfg.slots))  # a slot's store has ended

    def vector(self, c: Core) -> None:
        c.set(*self.free)
        for t in range(self.cfg.block_rows // (2 * self.cfg.tile_rows)):
            self.exp(c, t)
        c.wait(*self.free)

    @stage("Exp")
    def exp(self, c: Core, t: int) -> None:
        cfg, slot = self.cfg, c.turn(self.tiles)
        top = c.block * cfg.block_rows + c.half * (cfg.block_rows // 2) + t * cfg.tile_rows
        c.wait(self.free[slot])
        c.load(self.tiles[slot], self.x[top : top + cfg.tile_rows])
        c.sync("MTE2", "V")
        c.exp(self.tiles[slot], self.tiles[slot])
        c.sync("V", "MTE3")
        c.store(self.o[top : top + cfg.tile_rows], self.tiles[slot])
        c.set(self.free[slot])

    def reference(self, rows: slice, inputs: Mapping[str, Any]) -> Any:
        return np.exp(inputs["x"][rows])
