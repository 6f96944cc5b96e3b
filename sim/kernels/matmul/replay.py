"""The matmul's replay: the whole output if it is small, else a few telling tiles; and what each output type costs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.chips import Chip
from sim.errors import InputError, PastLimit
from sim.kernels.experiment import Experiment, Output, OutputError, Sampling, given_output_names
from sim.kernels.inputs import allocate, as_matrix, given_inputs
from sim.kernels.matmul.matmul import FusedMatmul, Matmul, Task, finished, padded, pieces
from sim.kernels.matmul.rules import offered_outputs
from sim.lang import fixpipe_scale
from sim.lang.kernel import GlobalTensor
from sim.lang.recorder import Recorder
from sim.numerics.dtypes import float_info
from sim.numerics.fixpipe import FixpipeParams, fixpipe, to_nz
from sim.numerics.interpreter import fixpipe_arch
from sim.numerics.memory import Tensors
from sim.numerics.quant import quant_word
from sim.program.program import Floats, check_block

Window = tuple[slice, slice]

_BUDGET = 1024  # Mmads and passes; about a second for each schedule
_MAX_WHOLE_ELEMENTS = 2**26  # of a matrix that is held in fp64
_MAX_ELEMENTS = 2**30  # of any tensor. Only the rows that a replay touches take memory
_ROWS_AT_ONCE = 512  # of x and of y, in fp64
_ACCUMULATION_ROUNDINGS = 8  # of fp32, at the size of the largest sum that the inputs could make
_EPILOGUE_ROUNDINGS = {"none": 0, "add": 1, "gelu": 4}
_SAMPLE_SIDE, _SAMPLE_K = 256, 512  # the product has deviation 1 whatever K is, so more would only take longer


def experiment(config: Matmul, chip: Chip, sampling: Sampling) -> Experiment:
    kernel = FusedMatmul(config, chip)
    kernel.declare()
    tensors, tiles = kernel.declared.tensors, [task for own in kernel.tasks for task in own if task.k_slice == 0]
    chosen = {task.tile for task in _chosen(kernel, tiles, sampling)}
    if len(chosen) == len(tiles):
        windows, coverage = [(slice(0, config.m), slice(0, config.n))], f"all {len(tiles):,}"
        if max(config.m * config.n, config.m * config.k, config.n * config.k) > _MAX_WHOLE_ELEMENTS:
            raise PastLimit(f"replaying every tile takes matrices of up to {_MAX_WHOLE_ELEMENTS:,} elements")
    else:
        windows = [  # without the padding of basic-block
            (slice(top, min(top + rows, config.m)), slice(left, min(left + cols, config.n)))
            for (top, rows), (left, cols) in (task.tile for task in tiles if task.tile in chosen)
        ]
        named = (f"o[{rows.start}:{rows.stop}, {cols.start}:{cols.stop}]" for rows, cols in windows)
        coverage = f"{len(windows)} of {len(tiles):,}: {', '.join(named)}"
    random = np.random.default_rng(sampling.seed)
    scales = _column_scales(config, kernel.n, random)
    inputs = _inputs(kernel, sampling.inputs, windows, random)
    x, y, *v = (as_matrix(tensors[name], values) for name, values in inputs.items())
    parts = [_expected(config, x[rows], y[cols], v[0][rows, cols] if v else 0, scales[cols]) for rows, cols in windows]

    def judged_part(o: NDArray[Any]) -> Floats:
        return _stack([o[rows, cols].astype(np.float64) / scales[cols] for rows, cols in windows])

    kernel.tasks = [[task for task in own if task.tile in chosen] for own in kernel.tasks]
    program = Recorder(kernel, repeats=True, audited=False).run(None, lambda: None)
    check_block(sampling.only or 0, program.blocks)
    written = {name: tensor for name, tensor in tensors.items() if tensor.role != "input"}
    return Experiment(
        program=program,
        blocks=np.flatnonzero(program.block_lengths).tolist(),
        inputs=inputs | ({"scales": scales.astype(np.float32)} if config.scales_columns else {}),
        new_outputs=lambda: {name: allocate(name, tensor, _MAX_ELEMENTS) for name, tensor in written.items()},
        result=lambda outputs: judged_part(as_matrix(tensors["o"], outputs["o"])),
        output=Output(
            "o", (config.m, config.n), judged_part, lambda: _whole(config, sampling.inputs), tensors["o"], scales[0]
        ),
        lefts=np.concatenate([np.full(rows.stop - rows.start, cols.start) for rows, cols in windows]),
        reference=_stack([values for values, _ in parts]),
        rows=np.concatenate([np.arange(rows.start, rows.stop) for rows, _ in windows]),
        tolerance=max(tolerance for _, tolerance in parts),
        coverage=("tiles", coverage),
    )


def _chosen(kernel: FusedMatmul, tiles: list[Task], sampling: Sampling) -> list[Task]:
    """All that the budget allows. Else the far corner, where the edges meet, and enough of core 0's to wrap a ring."""
    if sampling.only is not None:
        return kernel.tasks[sampling.only] if 0 <= sampling.only < kernel.cores else tiles  # Reduce takes from all
    config = kernel.cfg
    work = pieces(config.tile_m, config.base_m) * pieces(config.tile_n, config.base_n)
    work *= config.split_k * pieces(kernel.last_slice_k, config.base_k)
    if kernel.reduces or kernel.hands_over:
        work += pieces(config.tile_m, kernel.pass_rows)
    if sampling.all_blocks or work * len(tiles) <= _BUDGET:
        return tiles
    return [*tiles[: max(min(_BUDGET // work - 1, config.workspace_buffers + 2), 0)], max(tiles)]


def plain_tensors(config: Matmul) -> dict[str, GlobalTensor]:
    """The inputs as a user gives them: with no strides, offsets or padding."""
    shapes = {"x": (config.m, config.k), "y": (config.n, config.k), "v": (config.m, config.n)}
    names = "xyv" if config.epilogue == "add" else "xy"
    return {name: GlobalTensor("input", *shapes[name], "float16", shapes[name][1], 0) for name in names}


def _inputs(
    kernel: FusedMatmul, given: str | Tensors, windows: list[Window], random: np.random.Generator
) -> dict[str, NDArray[Any]]:
    """x, y and perhaps v. Only the rows that the windows need are filled, and basic-block's padding stays zero."""
    dense, tensors = plain_tensors(kernel.cfg), kernel.declared.tensors
    for name in () if isinstance(given, str) else given.keys() - set("xyv"):
        if name not in given_output_names("o"):
            raise InputError(f"the matmul's inputs are x, y and v, not {name!r}")
        if kernel.cfg.scales_columns:
            raise InputError(f"{name} cannot be compared: the replay draws its own per-column scales")
    own = {} if isinstance(given, str) else given_inputs(dense, given, _MAX_ELEMENTS)
    inputs = {name: allocate(name, tensors[name], _MAX_ELEMENTS) for name in dense}
    for name, values in inputs.items():
        for rows in (window[name == "y"] for window in windows):
            shape = (rows.stop - rows.start, dense[name].cols)
            part = own[name][rows] if own else _normal(shape, tensors[name].deviation, random)
            as_matrix(tensors[name], values)[rows, : shape[1]] = part
    return inputs


def _whole(config: Matmul, given: str | Tensors) -> Iterator[Floats]:
    """The output for the user's inputs in fp64, without the quant scale."""
    assert not isinstance(given, str)
    x, y, *v = given_inputs(plain_tensors(config), given, _MAX_ELEMENTS).values()
    scale = fixpipe_scale(config.scale)
    down, across = ([slice(at, at + _ROWS_AT_ONCE) for at in range(0, len(each), _ROWS_AT_ONCE)] for each in (x, y))
    for rows in down:
        left = x[rows].astype(np.float64)
        product = np.hstack([left @ y[cols].astype(np.float64).T for cols in across])
        yield finished(config, product, v[0][rows] if v else 0, scale) / scale


def _normal(shape: tuple[int, int], deviation: float, random: np.random.Generator) -> NDArray[np.float16]:
    return (deviation * random.standard_normal(shape, np.float32)).astype(np.float16)


def _column_scales(config: Matmul, count: int, random: np.random.Generator) -> Floats:
    return fixpipe_scale(config.scale * (random.uniform(0.5, 1, count) if config.scales_columns else np.ones(count)))


def _stack(parts: list[Floats]) -> Floats:
    """One below the other, padded with zeros to one width."""
    width = max(part.shape[1] for part in parts)
    return np.concatenate([np.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in parts])


def _expected(config: Matmul, x: NDArray[Any], y: NDArray[Any], v: Any, scales: Floats) -> tuple[Floats, float]:
    """The output in fp64, and how far from it a correct kernel may be. Both are without the quant scale."""
    x, y = x.astype(np.float64), y.astype(np.float64)
    values = finished(config, product := x @ y.T, v, scales) / scales
    largest_sum = np.linalg.norm(x, axis=1).max() * np.linalg.norm(y, axis=1).max()
    largest_product = product.max() if config.relu else np.abs(product).max()
    error = _ACCUMULATION_ROUNDINGS * _rounding("float32", largest_sum)
    error += _EPILOGUE_ROUNDINGS[config.epilogue] * _rounding(config.epilogue_dtype, largest_product)
    error += _rounding("float32", np.abs(values).max())  # applying the scale
    error += _rounding(config.output.dtype, np.abs(values).max() * scales.min()) / scales.min()
    return values, float(error)


def _rounding(dtype: str, size: float) -> float:
    """The most that rounding to a type can move a value of up to this size."""
    if "int" in dtype:
        return 0.5
    return max(size, float(float_info(dtype).smallest_normal)) * float(float_info(dtype).eps) / 2


def output_errors(config: Matmul, chip: Chip, seed: int = 0) -> list[OutputError]:
    """On one tile, for each output that the chip offers: with the ReLU and the scale, and without the epilogue."""
    if seed < 0:
        raise InputError(f"seed must be at least 0, not {seed}")
    rows, cols = min(config.m, config.tile_m, _SAMPLE_SIDE), min(config.n, config.tile_n, _SAMPLE_SIDE)
    k, random, errors = min(config.k, _SAMPLE_K), np.random.default_rng(seed), []
    x, y = (_normal((count, k), k**-0.25, random) for count in (rows, cols))
    l0c, arch = to_nz(x.astype(np.float32) @ y.astype(np.float32).T), fixpipe_arch(chip.arch)
    for name in offered_outputs(chip):
        variant = config.replace({"out_dtype": name, "epilogue": "none"})
        scales = _column_scales(variant, cols, random)
        words = quant_word(scales, signed=name != "uint8")
        scalar = int(words[0]) if variant.output.scaled and not variant.scales_columns else None
        params = FixpipeParams(rows, cols, padded(rows), cols, variant.quant_mode, scalar, variant.relu)
        stored = fixpipe(l0c, params, quant_words=words if variant.scales_columns else None, arch=arch)
        reference, tolerance = _expected(variant, x, y, 0, scales)
        error = np.abs(stored.reshape(rows, cols).astype(np.float64) / scales - reference).max()
        errors.append(OutputError(name, variant.quant_mode, float(error), tolerance))
    return errors
