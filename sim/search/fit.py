"""A released import path."""

from sim.board.fit import Fit, fit

__all__ = ["Fit", "fit"]
