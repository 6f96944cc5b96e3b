"""Which of a block's instructions its stores depend on, so that a replay can leave out the rest."""

import numpy as np

from sim.checker import passes
from sim.checker.accesses import Accesses
from sim.checker.footprints import Footprints
from sim.checker.graph import Graph, Small
from sim.checker.passes import NONE
from sim.program.program import Ints, Program


class Dataflow:
    """Of a block that finishes and has no race."""

    def __init__(self, program: Program, block: int) -> None:
        self.graph = Graph(program, block)
        accesses = Accesses(self.graph)
        self._order = self.graph.walk(assumed=accesses.assumed if program.assumptions else None).order
        self._first, self._cells = accesses.first, accesses.in_cells()

    def instructions(self, rows: Footprints) -> Ints:
        return self.graph.instructions(rows.core, rows.call, rows.position)

    def feeding(self, stores: Footprints) -> Small:
        """For each instruction: one of these stores that depends on it, or NONE."""
        (rows, firsts, cells, count), store = self._cells, np.full(len(self.graph.call), NONE, np.int32)
        store[self.instructions(stores)] = np.arange(len(stores.block))
        wanted = np.full(count, NONE, np.int32)
        passes.trace_back(self._order, self.graph.instruction, self._first, rows, firsts, cells, wanted, store)
        return store
