"""Sets up attention's numerical replay: which blocks, which schedules, and how close is close enough."""

import functools
import itertools

import numpy as np

from sim.checker.schedules import Schedule
from sim.chips import Chip
from sim.kernels.attention.config import Attention
from sim.kernels.attention.inputs import DEVIATION, generate, validated
from sim.kernels.attention.program import build
from sim.kernels.attention.reference import attention, online_attention
from sim.kernels.attention.vector import MASKED
from sim.kernels.kernel import Experiment, Sampling, StageValues
from sim.numerics.interpreter import Sample, interpret
from sim.numerics.memory import Tensors
from sim.program.program import check_block

_SMALL = 256  # sub-tiles; up to here every block is replayed
_TOLERANCE = 2e-3  # for a V of the default deviation
_HALF_ROUNDING = 2.0**-11
_KEPT_VALUES = 2**25  # of a block's stages; a longer row keeps only its first tiles


def experiment(config: Attention, chip: Chip, sampling: Sampling) -> Experiment:
    inputs = sampling.inputs
    tensors = generate(config, inputs, sampling.seed) if isinstance(inputs, str) else validated(config, inputs)
    blocks = sorted({*(range(config.blocks) if sampling.all_blocks else _telling_blocks(config)), *sampling.also})
    if sampling.only is not None:
        check_block(sampling.only, config.blocks)
        blocks = [sampling.only]
    rows = (config.cube_s0 * np.array(blocks)[:, None] + np.arange(config.cube_s0)).ravel()
    reference = np.concatenate([attention(config, tensors, block) for block in blocks])
    v_size = float(np.sqrt(np.einsum("ij,ij", tensors["v"], tensors["v"], dtype=np.float64) / tensors["v"].size))
    return Experiment(
        program=build(config, chip, only=blocks),
        blocks=blocks,
        inputs=tensors,
        new_outputs=functools.partial(_new_outputs, config),
        result=lambda outputs: outputs["o"][rows].astype(np.float64),
        reference=reference,
        rows=rows,
        tolerance=max(_TOLERANCE * v_size / DEVIATION, _HALF_ROUNDING * float(np.abs(reference).max())),
        coverage=("blocks", _coverage(blocks, config.blocks)),
        has_upstream_test=True,
        stages=functools.partial(_stages, config, chip, tensors),
    )


def _coverage(blocks: list[int], total: int) -> str:
    if len(blocks) < total:
        return f"{', '.join(map(str, blocks))} of {total}"
    return f"all {total}" if total > 1 else "the only one"


def _new_outputs(config: Attention) -> Tensors:
    return {"o": np.zeros((config.s0, config.head_size), np.float32)}


def _telling_blocks(config: Attention) -> list[int]:
    last = config.blocks - 1
    if config.blocks * config.most_tiles * config.sub_tiles <= _SMALL:
        return list(range(config.blocks))
    if not config.causal_mask:
        return sorted({0, last})
    return sorted({0, min(config.cube_s1 // config.cube_s0, last), last // 2, last})


def _stages(config: Attention, chip: Chip, inputs: Tensors, block: int, schedule: Schedule) -> dict[str, StageValues]:
    stages: dict[str, StageValues] = {}
    tiles = min(config.tiles(block), _KEPT_VALUES // (2 * config.cube_s0 * (config.tile_s1 + config.head_size)))
    for tile, expected in enumerate(itertools.islice(online_attention(config, inputs, block), tiles)):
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

    from sim.checker.orders import order_of

    program = build(config, chip, only=[block])
    interpret(program, block, order_of(program, block, schedule), {**inputs, **_new_outputs(config)}, chip.arch, keep)
    return stages
