"""What attention adds to a replay: each stage's values, beside what they should be."""

import itertools
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from sim.interpreter.interpreter import Sample
from sim.interpreter.tensors import Tensor
from sim.kernels.attention.attention import Attention
from sim.lang import MASKED
from sim.offers.numerics import Numerics, StageNames, StageValues
from sim.program.program import Floats

_KEPT_VALUES = 2**25  # of a block's stages; a longer row keeps only its first tiles
_RUNNING = (("max", "Running max"), ("sum", "Running sum"), ("rescale", "Rescale factor"))


class AttentionNumerics(Numerics[Attention]):
    stage_names = StageNames(("QK", "P", "PV", "O"), _RUNNING, masked="QK", first_shown="P")
    has_upstream_test = True

    def stages(
        self, inputs: Mapping[str, Tensor], block: int, observe: Callable[[Callable[[Sample], None]], object]
    ) -> dict[str, StageValues]:
        config, stages = self.cfg, dict[str, StageValues]()
        tiles = min(config.tiles(block), _KEPT_VALUES // (2 * config.cube_s0 * (config.tile_s1 + config.head_size)))
        for tile, expected in enumerate(itertools.islice(self._in_fp64(inputs, block), tiles)):
            for name, value in expected.items():
                if name not in stages:
                    shape = (tiles, *value.shape)
                    stages[name] = StageValues(np.full(shape, name == "rescale", "f4"), np.empty(shape, "f4"))
                stages[name].reference[tile] = value

        def keep(sample: Sample) -> None:
            if sample.tile >= tiles:
                return
            rows, cols = sample.value.shape
            top = (sample.core - 1) * config.vector_rows + sample.sub * rows if sample.core else 0
            left = 0 if sample.core else sample.sub * cols
            value = np.where(sample.value.astype(np.float32) < MASKED / 2, -np.inf, sample.value)
            stages[sample.name].computed[sample.tile, top : top + rows, left : left + cols] = value

        observe(keep)
        return stages

    def _in_fp64(self, inputs: Mapping[str, Tensor], block: int) -> Iterator[dict[str, Floats]]:
        """What each stage should hold, tile by tile. The last O is the true output, whatever the kernel leaves out."""
        config = self.cfg
        m, t, scale, tiles = config.cube_s0, config.tile_s1, 1 / np.sqrt(config.head_size), config.tiles(block)
        rows = slice(block * m, (block + 1) * m)
        highest, total, output = np.full((m, 1), -np.inf), np.zeros((m, 1)), np.zeros((m, config.head_size))
        for tile in range(tiles):
            keys, values = (inputs[name].rows(tile * t, (tile + 1) * t).astype(np.float64) for name in "kv")
            scores = np.full((m, t), -np.inf)
            scores[:, : len(keys)] = inputs["q"].rows(rows.start, rows.stop).astype(np.float64) @ keys.T
            if config.causal_mask:
                scores[tile * t + np.arange(t) > rows.start + np.arange(m)[:, None]] = -np.inf
            before, highest = highest, np.maximum(highest, scores.max(axis=1, keepdims=True))
            rescale = np.exp((before - highest) * scale) if tile else np.ones_like(highest)
            p = np.exp((scores - highest) * scale)
            product, total = p[:, : len(values)] @ values, total * rescale + p.sum(axis=1, keepdims=True)
            output = self.expected(inputs, rows, slice(None))[0] if tile == tiles - 1 else output * rescale + product
            yield {"QK": scores, "max": highest, "P": p, "sum": total, "PV": product, "rescale": rescale, "O": output}
