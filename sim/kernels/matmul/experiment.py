"""Sets up the matmul's numerical replay: the whole output if it is small, else a few telling tiles."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError, PastLimit
from sim.kernels.experiment import Experiment, Sampling
from sim.kernels.matmul import inputs as data
from sim.kernels.matmul.layout import Layout, pieces
from sim.kernels.matmul.program import build
from sim.kernels.matmul.reference import expected
from sim.kernels.matmul.schedule import Tasks, all_tasks
from sim.numerics.memory import Tensors
from sim.program.program import Floats, check_block

_BUDGET = 1024  # Mmads and passes; about a second for each schedule
_MAX_WHOLE_ELEMENTS = 2**26  # of a matrix that is held in fp64


class Window(NamedTuple):
    rows: slice
    cols: slice

    def __str__(self) -> str:
        return f"[{self.rows.start}:{self.rows.stop}, {self.cols.start}:{self.cols.stop}]"


@dataclass(frozen=True, eq=False, kw_only=True)
class MatmulExperiment(Experiment):
    windows: list[Window]  # the parts of the output that `reference` stacks, padded with zeros to one width


def experiment(layout: Layout, sampling: Sampling) -> MatmulExperiment:
    config, tasks = layout.config, all_tasks(layout)
    tiles = tasks.where(tasks.k_slice == 0)
    chosen = tiles if sampling.all_blocks else _telling_tiles(layout, tiles)
    if sampling.only is not None:
        own = tasks.tile[tasks.core == sampling.only]
        chosen = tiles.where(np.isin(tiles.tile, own)) if len(own) else tiles  # a block that reduces takes from all
    if len(chosen.tile) == len(tiles.tile):
        windows, coverage = [Window(slice(0, config.m), slice(0, config.n))], f"all {len(tiles.tile):,}"
        if max(config.m * config.n, config.m * config.k, config.n * config.k) > _MAX_WHOLE_ELEMENTS:
            raise PastLimit(f"replaying every tile takes matrices of up to {_MAX_WHOLE_ELEMENTS:,} elements")
    else:
        windows = _windows(layout, chosen)
        coverage = f"{len(windows)} of {len(tiles.tile):,}: {', '.join(f'o{window}' for window in windows)}"
    random = np.random.default_rng(sampling.seed)
    scales = data.column_scales(config, layout.n, random)
    flat = _input_tensors(layout, sampling.inputs, windows, random)
    x, y = data.as_matrix(layout.x, flat["x"]), data.as_matrix(layout.y, flat["y"])
    v = data.as_matrix(layout.v, flat["v"]) if "v" in flat else np.broadcast_to(0, (layout.m, layout.n))
    parts = [expected(config, x[rows], y[cols], v[rows, cols], scales[cols]) for rows, cols in windows]
    written = [layout.o, *[layout.partials] * layout.reduces]

    def result(outputs: Tensors) -> Floats:
        o = data.as_matrix(layout.o, outputs["o"])
        return _stack([o[rows, cols].astype(np.float64) / scales[cols] for rows, cols in windows])

    program = build(layout, tasks.where(np.isin(tasks.tile, chosen.tile)))
    check_block(sampling.only or 0, program.blocks)
    return MatmulExperiment(
        program=program,
        blocks=np.flatnonzero(np.diff(program.spans).any(axis=(1, 2))).tolist(),
        inputs={**flat, "scales": scales.astype(np.float32)},
        new_outputs=lambda: {tensor.name: data.allocate(tensor) for tensor in written},
        result=result,
        reference=_stack([part.values for part in parts]),
        rows=np.concatenate([np.arange(rows.start, rows.stop) for rows, _ in windows]),
        tolerance=max(part.tolerance for part in parts),
        windows=windows,
        coverage=("tiles", coverage),
    )


def _telling_tiles(layout: Layout, tiles: Tasks) -> Tasks:
    """All that the budget allows. Else the far corner, where the edges meet, and enough of core 0's to wrap a ring."""
    config = layout.config
    work = pieces(config.tile_m, config.base_m) * pieces(config.tile_n, config.base_n)
    work *= config.split_k * pieces(layout.last_slice_k, config.base_k)
    if layout.reduces or layout.hands_over:
        work += pieces(config.tile_m, layout.pass_rows)
    if work * len(tiles.tile) <= _BUDGET:
        return tiles
    count = min(_BUDGET // work - 1, config.workspace_buffers + 2)
    return tiles.where((np.arange(len(tiles.tile)) < count) | (tiles.tile == tiles.tile.max()))


def _windows(layout: Layout, tiles: Tasks) -> list[Window]:
    """Without the padding of basic-block."""
    bottoms = np.minimum(tiles.top + tiles.rows, layout.config.m)
    rights = np.minimum(tiles.left + tiles.cols, layout.config.n)
    edges = np.stack([tiles.top, bottoms, tiles.left, rights], axis=1).tolist()
    return [Window(slice(top, bottom), slice(left, right)) for top, bottom, left, right in edges]


def _input_tensors(
    layout: Layout, inputs: str | Tensors, windows: list[Window], random: np.random.Generator
) -> dict[str, NDArray[Any]]:
    """Only the rows that the windows need are filled."""
    config, flat = layout.config, {}
    shapes = {"x": (config.m, config.k), "y": (config.n, config.k), "v": (config.m, config.n)}
    for name in () if isinstance(inputs, str) else inputs.keys() - shapes.keys():
        raise InputError(f"the matmul's inputs are x, y and v, not {name!r}")
    for tensor in (layout.x, layout.y, *[layout.v] * (config.epilogue == "add")):
        name, shape = tensor.name, shapes[tensor.name]
        flat[name] = data.allocate(tensor)
        given = None if isinstance(inputs, str) else data.given_matrix(name, inputs.get(name), shape)
        for window in windows:
            rows = window.cols if name == "y" else window.rows
            values = data.random_rows(config, name, rows.stop - rows.start, random) if given is None else given[rows]
            data.as_matrix(tensor, flat[name])[rows, : shape[1]] = values
    return flat


def _stack(parts: list[Floats]) -> Floats:
    width = max(part.shape[1] for part in parts)
    return np.concatenate([np.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in parts])
