"""The limits that the cube and the memory set."""

from typing import NamedTuple

from sim.chips import Chip


class Roofline(NamedTuple):
    peak_tflops: float
    l2_tb_s: float
    hbm_tb_s: float


def roofline(chip: Chip) -> Roofline:
    peak = 2 * chip.mmad_rate * chip.cube_cores * chip.mhz / 1e6
    return Roofline(peak, chip.pool_rate * chip.mhz / 1e6, chip.delivered_gb_s / 1000)
