"""A released import path."""

from sim.board.compare import Comparison, compare

__all__ = ["Comparison", "compare"]
