"""A released import path."""

from sim.board.gemm import GemmRow, gemm_rows

__all__ = ["GemmRow", "gemm_rows"]
