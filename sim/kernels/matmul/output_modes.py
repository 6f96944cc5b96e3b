"""The error that each of Fixpipe's output modes brings to one tile."""

from typing import NamedTuple

import numpy as np

from sim.chips import Chip
from sim.errors import InputError
from sim.kernels.matmul.config import Matmul
from sim.kernels.matmul.inputs import column_scales, random_rows
from sim.kernels.matmul.output_types import offered_outputs
from sim.kernels.matmul.reference import expected
from sim.numerics.fixpipe import FixpipeParams, fixpipe, to_nz
from sim.numerics.interpreter import fixpipe_arch
from sim.numerics.quant import quant_word
from sim.program.instructions import padded

# The product has deviation 1 whatever K is, so a larger sample would only take longer.
_MAX_SIDE, _MAX_K = 256, 512


class OutputError(NamedTuple):
    out_dtype: str
    quant_mode: str
    max_abs_error: float  # against fp64, in the units of the product
    tolerance: float


def output_errors(config: Matmul, chip: Chip, seed: int = 0) -> list[OutputError]:
    """For each output that the chip offers, with the configuration's ReLU and scale and without its epilogue."""
    if seed < 0:
        raise InputError(f"seed must be at least 0, not {seed}")
    rows, cols = min(config.m, config.tile_m, _MAX_SIDE), min(config.n, config.tile_n, _MAX_SIDE)
    sample, random = config.replace({"k": min(config.k, _MAX_K), "epilogue": "none"}), np.random.default_rng(seed)
    x, y = random_rows(sample, "x", rows, random), random_rows(sample, "y", cols, random)
    l0c = to_nz(x.astype(np.float32) @ y.astype(np.float32).T)
    errors = []
    for name in offered_outputs(chip):
        variant = sample.replace({"out_dtype": name})
        scales = column_scales(variant, cols, random)
        words = quant_word(scales, signed=name != "uint8")
        scalar = int(words[0]) if variant.output.scaled and not variant.scales_columns else None
        params = FixpipeParams(rows, cols, padded(rows), cols, variant.quant_mode, scalar, variant.relu)
        stored = fixpipe(
            l0c, params, quant_words=words if variant.scales_columns else None, arch=fixpipe_arch(chip.arch)
        )
        reference, tolerance = expected(variant, x, y, np.zeros(()), scales)
        error = np.abs(stored.reshape(rows, cols).astype(np.float64) / scales - reference).max()
        errors.append(OutputError(name, variant.quant_mode, float(error), tolerance))
    return errors
