"""What attention adds to a replay: patterns of input, a tolerance that follows V, and each stage's values."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator

import numpy as np

from sim.checker.schedules import Schedule
from sim.chips import Chip
from sim.kernels.attention.attention import Attention
from sim.kernels.experiment import Experiment, Sampling, StageNames, StageValues, plain_experiment
from sim.kernels.inputs import random_inputs
from sim.kernels.model import declaration
from sim.lang import MASKED
from sim.lang.recorder import record
from sim.numerics.interpreter import Sample, interpret
from sim.numerics.memory import Tensors
from sim.program.program import Floats

PATTERNS = ("normal", "large-logits", "rising-max", "constant-rows")
_TOLERANCE = 2e-3 / 1.5  # for a V of deviation 1
_HALF_ROUNDING = 2.0**-11
_KEPT_VALUES = 2**25  # of a block's stages; a longer row keeps only its first tiles
_RUNNING = (("max", "Running max"), ("sum", "Running sum"), ("rescale", "Rescale factor"))
_NAMES = StageNames(("QK", "P", "PV", "O"), _RUNNING, masked="QK", first_shown="P")


def experiment(config: Attention, chip: Chip, sampling: Sampling) -> Experiment:
    if isinstance(sampling.inputs, str):
        sampling = sampling._replace(inputs=generate(config, chip, sampling.inputs, sampling.seed))
    plain = plain_experiment(config, chip, sampling)
    v = plain.inputs["v"]
    v_size = float(np.sqrt(np.einsum("ij,ij", v, v, dtype=np.float64) / v.size))
    tolerance = max(_TOLERANCE * v_size, _HALF_ROUNDING * float(np.abs(plain.reference).max()))
    stages = functools.partial(_stages, config, chip, plain)
    return dataclasses.replace(plain, tolerance=tolerance, has_upstream_test=True, stages=stages, stage_names=_NAMES)


def generate(config: Attention, chip: Chip, pattern: str, seed: int) -> Tensors:
    q, k, v = random_inputs(declaration(config, chip).declared.tensors, seed).values()
    if pattern == "large-logits":
        q, k = 4 * q, 4 * k
    elif pattern == "rising-max":
        # One column makes later keys score higher, so that every tile rescales the running output.
        q[:, 0] = np.sqrt(config.head_size)
        k[:, 0] = np.linspace(0, min(3 * config.s1 / config.tile_s1, 1000), config.s1)
    elif pattern == "constant-rows":
        k[:] = k[0]  # every score of a row is the same, so O is the mean of V
    return {"q": q, "k": k, "v": v}


def _stages(config: Attention, chip: Chip, plain: Experiment, block: int, schedule: Schedule) -> dict[str, StageValues]:
    from sim.checker.orders import order_of  # loads numba

    stages: dict[str, StageValues] = {}
    tiles = min(config.tiles(block), _KEPT_VALUES // (2 * config.cube_s0 * (config.tile_s1 + config.head_size)))
    for tile, expected in enumerate(itertools.islice(_in_fp64(config, chip, plain.inputs, block), tiles)):
        for name, value in expected.items():
            if name not in stages:
                shape = (tiles, *value.shape)
                stages[name] = StageValues(np.full(shape, name == "rescale", np.float32), np.empty(shape, np.float32))
            stages[name].reference[tile] = value

    def keep(sample: Sample) -> None:
        if sample.tile >= tiles:
            return
        rows, cols = sample.value.shape
        top = (sample.core - 1) * config.vector_rows + sample.sub * rows if sample.core else 0
        left = 0 if sample.core else sample.sub * cols
        value = np.where(sample.value.astype(np.float32) < MASKED / 2, -np.inf, sample.value)
        stages[sample.name].computed[sample.tile, top : top + rows, left : left + cols] = value

    program = record(config, chip, [block])
    interpret(
        program, block, order_of(program, block, schedule), {**plain.inputs, **plain.new_outputs()}, chip.arch, keep
    )
    return stages


def _in_fp64(config: Attention, chip: Chip, inputs: Tensors, block: int) -> Iterator[dict[str, Floats]]:
    """What each stage should hold, tile by tile. The last O is the true output, whatever the kernel leaves out."""
    m, t, scale, tiles = config.cube_s0, config.tile_s1, 1 / np.sqrt(config.head_size), config.tiles(block)
    rows = slice(block * m, (block + 1) * m)
    highest, total, output = np.full((m, 1), -np.inf), np.zeros((m, 1)), np.zeros((m, config.head_size))
    for tile in range(tiles):
        keys, values = (inputs[name][tile * t : (tile + 1) * t].astype(np.float64) for name in "kv")
        scores = np.full((m, t), -np.inf)
        scores[:, : len(keys)] = inputs["q"][rows].astype(np.float64) @ keys.T
        if config.causal_mask:
            scores[tile * t + np.arange(t) > rows.start + np.arange(m)[:, None]] = -np.inf
        before, highest = highest, np.maximum(highest, scores.max(axis=1, keepdims=True))
        rescale = np.exp((before - highest) * scale) if tile else np.ones_like(highest)
        p = np.exp((scores - highest) * scale)
        product, total = p[:, : len(values)] @ values, total * rescale + p.sum(axis=1, keepdims=True)
        output = declaration(config, chip).reference(rows, inputs) if tile == tiles - 1 else output * rescale + product
        yield {"QK": scores, "max": highest, "P": p, "sum": total, "PV": product, "rescale": rescale, "O": output}
