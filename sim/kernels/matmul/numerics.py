"""The matmul's reference for a window of its output, its tolerance, and what each output type costs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.interpreter.tensors import Tensor
from sim.kernels.matmul.constants import Matmul
from sim.kernels.matmul.matmul import finished
from sim.kernels.matmul.rules import offered_outputs
from sim.lang import fixpipe_scale
from sim.numerics.dtypes import float_info
from sim.numerics.quant import convert, quant_mode, quant_word
from sim.offers.numerics import Numerics, OutputError
from sim.program.program import Floats, GlobalTensor
from sim.support.errors import InputError

_ACCUMULATION_ROUNDINGS = 8  # of fp32, at the size of the largest sum that the inputs could make
_EPILOGUE_ROUNDINGS = {"none": 0, "add": 2, "gelu": 4}
_OUTPUT_ROUNDINGS = 2  # so that a right kernel has a factor of two to spare
_SAMPLE_SIDE, _SAMPLE_K = 256, 512  # the product has deviation 1 whatever K is, so more would only take longer


class MatmulNumerics(Numerics[Matmul]):
    computes_windows = True

    @property
    def roles(self) -> dict[str, str]:
        return {}

    def tensors(self) -> dict[str, GlobalTensor]:
        """With no strides, offsets or padding."""
        m, n, k, made = self.cfg.m, self.cfg.n, self.cfg.k, self.kernel.declared.tensors
        shapes = {
            name: shape for name, shape in zip("xyvo", ((m, k), (n, k), (m, n), (m, n)), strict=True) if name in made
        }
        return {
            name: made[name]._replace(rows=rows, cols=cols, pitch=cols, offset=0)
            for name, (rows, cols) in shapes.items()
        }

    def values(self, name: str, rows: range, random: np.random.Generator, pattern: str) -> NDArray[Any]:
        if name == "scales":
            return _column_scales(self.cfg, self.kernel.plan.n, random)
        return super().values(name, rows, random, pattern)

    def scales(self, inputs: Mapping[str, Tensor]) -> Floats | float:
        return inputs["scales"].rows()[0].astype(float) if "scales" in inputs else float(fixpipe_scale(self.cfg.scale))

    def expected(self, inputs: Mapping[str, Tensor], rows: slice, cols: slice) -> tuple[Floats, float]:
        x, y = inputs["x"].rows(rows.start, rows.stop), inputs["y"].rows(cols.start, cols.stop)
        v = inputs["v"].rows(rows.start, rows.stop)[:, cols] if "v" in inputs else 0
        return _expected(self.cfg, x, y, v, np.broadcast_to(self.scales(inputs), self.kernel.plan.n)[cols])

    def output_errors(self, seed: int = 0) -> list[OutputError]:
        """On one tile, for each output that the chip offers: with the ReLU and the scale, and without the epilogue."""
        if seed < 0:
            raise InputError(f"seed must be at least 0, not {seed}")
        config, random, errors = self.cfg, np.random.default_rng(seed), []
        rows, cols = min(config.m, config.tile_m, _SAMPLE_SIDE), min(config.n, config.tile_n, _SAMPLE_SIDE)
        k = min(config.k, _SAMPLE_K)
        x, y = ((k**-0.25 * random.standard_normal((count, k))).astype(np.float16) for count in (rows, cols))
        product = x.astype(np.float32) @ y.astype(np.float32).T
        for name in offered_outputs(self.chip):
            variant = config.replace({"out_dtype": name, "epilogue": "none"})
            scales, mode = _column_scales(variant, cols, random), quant_mode(variant.quant_mode)
            words = quant_word(scales, signed=name != "uint8") if mode.scaled else None
            stored = convert(product, mode, words, relu=variant.relu, shifts=False, saturate=True)
            reference, tolerance = _expected(variant, x, y, 0, scales)
            error = np.abs(stored.astype(np.float64) / scales - reference).max()
            errors.append(OutputError(name, variant.quant_mode, float(error), tolerance))
        return errors


def _column_scales(config: Matmul, count: int, random: np.random.Generator) -> Floats:
    return fixpipe_scale(config.scale * (random.uniform(0.5, 1, count) if config.scales_columns else np.ones(count)))


def _expected(config: Matmul, x: NDArray[Any], y: NDArray[Any], v: Any, scales: Floats) -> tuple[Floats, float]:
    """The output in fp64, and how far from it a correct kernel may be. Both are without the quant scale."""
    x, y = x.astype(np.float64), y.astype(np.float64)
    values = finished(config, product := x @ y.T, v, scales) / scales
    largest_sum = np.linalg.norm(x, axis=1).max() * np.linalg.norm(y, axis=1).max()
    largest_product = product.max() if config.relu else np.abs(product).max()
    error = _ACCUMULATION_ROUNDINGS * _rounding("float32", largest_sum)
    error += _EPILOGUE_ROUNDINGS[config.epilogue] * _rounding(config.epilogue_dtype, largest_product)
    error += _rounding("float32", np.abs(values).max())  # applying the scale
    error += _OUTPUT_ROUNDINGS * _rounding(config.output.dtype, np.abs(values).max() * scales.min()) / scales.min()
    return values, float(error)


def _rounding(dtype: str, size: float) -> float:
    """The most that rounding to a type can move a value of up to this size."""
    if "int" in dtype:
        return 0.5
    return max(size, float(float_info(dtype).smallest_normal)) * float(float_info(dtype).eps) / 2
