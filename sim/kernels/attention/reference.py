"""Attention in fp64: a block's output, and what each stage should hold tile by tile."""

from collections.abc import Iterator

import numpy as np

from sim.kernels.attention.config import Attention
from sim.numerics.memory import Tensors
from sim.program.program import Floats

_KEYS_AT_ONCE = 2048  # a long row's scores would take gigabytes


def _scores(config: Attention, inputs: Tensors, block: int, first_key: int, end_key: int) -> Floats:
    """Unscaled; −inf where a key is masked or does not exist."""
    rows = np.arange(block * config.cube_s0, (block + 1) * config.cube_s0)
    keys = inputs["k"][first_key:end_key].astype(np.float64)
    scores = np.full((len(rows), end_key - first_key), -np.inf)
    scores[:, : len(keys)] = inputs["q"][rows].astype(np.float64) @ keys.T
    if config.causal_mask:
        scores[np.arange(first_key, end_key) > rows[:, None]] = -np.inf
    return scores


def attention(config: Attention, inputs: Tensors, block: int) -> Floats:
    keys = min(config.s1, (block + 1) * config.cube_s0) if config.causal_mask else config.s1
    chunks = [(first, min(first + _KEYS_AT_ONCE, keys)) for first in range(0, keys, _KEYS_AT_ONCE)]
    highest = np.max([_scores(config, inputs, block, *chunk).max(axis=1, keepdims=True) for chunk in chunks], axis=0)
    output, total = np.zeros((config.cube_s0, config.head_size)), np.zeros((config.cube_s0, 1))
    for first, end in chunks:
        weights = np.exp((_scores(config, inputs, block, first, end) - highest) / np.sqrt(config.head_size))
        output += weights @ inputs["v"][first:end].astype(np.float64)
        total += weights.sum(axis=1, keepdims=True)
    return output / total


def online_attention(config: Attention, inputs: Tensors, block: int) -> Iterator[dict[str, Floats]]:
    """The last tile's O is the block's true output, whatever the kernel leaves out."""
    t, scale, tiles = config.tile_s1, 1 / np.sqrt(config.head_size), config.tiles(block)
    highest, total = np.full((config.cube_s0, 1), -np.inf), np.zeros((config.cube_s0, 1))
    output = np.zeros((config.cube_s0, config.head_size))
    for tile in range(tiles):
        scores = _scores(config, inputs, block, tile * t, (tile + 1) * t)
        values = inputs["v"][tile * t : (tile + 1) * t].astype(np.float64)
        before, highest = highest, np.maximum(highest, scores.max(axis=1, keepdims=True))
        rescale = np.exp((before - highest) * scale) if tile else np.ones_like(highest)
        p = np.exp((scores - highest) * scale)
        product, total = p[:, : len(values)] @ values, total * rescale + p.sum(axis=1, keepdims=True)
        output = attention(config, inputs, block) if tile == tiles - 1 else output * rescale + product
        yield {
            "QK": scores,
            "max": highest,
            "P": p,
            "sum": total,
            "PV": product,
            "rescale": rescale,
            "O": output,
        }
