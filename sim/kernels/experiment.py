"""Sets up a numerical replay from a kernel's file: which blocks, on which numbers, and how close is close enough."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.checker.schedules import Schedule
from sim.chips import Chip
from sim.errors import InputError, PastLimit
from sim.kernels.inputs import allocate, as_matrix, given_inputs, random_inputs
from sim.lang.excerpts import sizes_of, telling_items
from sim.lang.guard import at, guarded, site_of
from sim.lang.kernel import Constants, GlobalTensor, Kernel
from sim.lang.recorder import block_labels, declared, record
from sim.numerics.dtypes import float_info
from sim.numerics.memory import Tensors
from sim.program.instructions import CORES, ELEMENT_BYTES
from sim.program.program import Floats, Ints, Program, check_block

_SMALL, _SMALL_AND_QUICK = 30_000, 4_000  # instructions; up to here every block is replayed
_MOST_ITEMS = 3  # of a persistent block that is replayed whole
_ROWS_AT_ONCE = 256  # of the reference
_MOST_IN_FP64 = 2**24  # elements; a larger input reaches the reference as fp32, which holds it exactly too
_LEAST_ROUNDING = 1e-5


class StageValues(NamedTuple):
    """One quantity of a block as computed and in fp64, each [tile, row, column]."""

    computed: NDArray[np.float32]
    reference: NDArray[np.float32]


class OutputError(NamedTuple):
    """What one of the types that a kernel can write does to its result."""

    out_dtype: str
    quant_mode: str
    max_abs_error: float  # against fp64, without any quant scale
    tolerance: float


class StageNames(NamedTuple):
    """How to show an experiment's `stages`."""

    tiles: Sequence[str] = ()  # those that are matrices. The last is the output
    running: Sequence[tuple[str, str]] = ()  # those with one value a row, and their titles
    masked: str = ""  # the one in which −inf stands for a masked score
    first_shown: str = ""


NO_STAGES = StageNames()


class Sampling(NamedTuple):
    """What to replay: a few telling blocks, unless it says otherwise."""

    inputs: str | Tensors  # one of the kernel's patterns, or the user's own tensors
    seed: int = 0
    all_blocks: bool = False
    also: Sequence[int] = ()  # blocks that must be among them
    only: int | None = None  # this block, and what it takes to judge its output
    quick: bool = False  # as few as will do


class Output(NamedTuple):
    """The tensor that is judged."""

    name: str
    shape: tuple[int, int]
    judged_part: Callable[[NDArray[Any]], Floats]  # of such a matrix, laid out as the reference is
    in_fp64: Callable[[], Iterator[Floats]]  # all of it, some rows at a time
    tensor: GlobalTensor
    scale: float = 1  # on the stored values, which the references leave out


def given_output_names(output: str) -> tuple[str, str]:
    """Among the user's tensors: the expected output, and the board's."""
    return output, f"{output}_out"


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiment:
    """A numerical replay, ready to run."""

    program: Program
    blocks: Sequence[int]  # those to run, in order
    inputs: Tensors
    new_outputs: Callable[[], Tensors]  # zeroed tensors that the blocks write
    result: Callable[[Tensors], NDArray[np.float64]]  # the part of those that `reference` describes
    reference: NDArray[np.float64]
    rows: Ints  # the output row of each row of `reference`
    lefts: Ints | None = None  # the output column at which each of those rows starts, if not 0
    tolerance: float
    coverage: tuple[str, str]  # for people: the kind of part that is replayed, and which of them
    output: Output | None = None
    has_upstream_test: bool = False
    stages: Callable[[int, Schedule], dict[str, StageValues]] | None = None  # of a block, in pipeline order
    stage_names: StageNames = NO_STAGES
    stand_in: Program | None = None  # runs in place of the block that it was cut from

    @property
    def runs(self) -> list[tuple[Program, int]]:
        cut = self.stand_in
        return [(cut, 0) if cut and cut.first_block == block else (self.program, block) for block in self.blocks]


def plain_experiment(config: Constants, chip: Chip, sampling: Sampling) -> Experiment:
    kernel = declared(config, chip)
    tensors = kernel.declared.tensors
    name = next((name for name, tensor in tensors.items() if tensor.role == "output"), None)
    if name is None or type(kernel).reference is Kernel.reference:
        raise InputError(f"a replay needs an output and a reference, and {config.kernel} lacks one")
    output, given = tensors[name], sampling.inputs
    inputs = random_inputs(tensors, sampling.seed) if isinstance(given, str) else given_inputs(tensors, given)
    with guarded(config):
        labels = block_labels(kernel)
    is_whole = sampling.all_blocks or sampling.only is not None or kernel.second_phase is not None
    if (
        excerpt := None
        if is_whole or not kernel.is_persistent
        else telling_items(sizes_of(kernel), _MOST_ITEMS, 1, sampling.also)
    ):
        program, blocks = record(config, chip, excerpt), list(excerpt)
        coverage = (
            "items",
            "; ".join(f"{', '.join(map(str, each))} of group {block}" for block, each in excerpt.items()),
        )
    else:
        program, blocks = _chosen(config, chip, labels, sampling, kernel.second_phase is not None)
        coverage = ("blocks", _coverage(blocks, len(labels)))
    whole = (slice(0, output.rows), slice(0, output.cols))
    windows = (
        [whole]
        if len(blocks) == len(labels) and not excerpt
        else list(_written(program, blocks, name, output)) or [whole]
    )
    rows = np.unique(np.concatenate([np.arange(down.start, down.stop) for down, _ in windows]))
    judged = np.zeros((len(rows), output.cols), bool)
    for down, across in windows:
        judged[slice(*np.searchsorted(rows, [down.start, down.stop])), across] = True
    reference = np.where(judged, np.concatenate(list(_reference(kernel, inputs, rows, output.cols))), 0)

    def judged_part(matrix: NDArray[Any]) -> Floats:
        return np.where(judged, matrix[rows].astype(np.float64), 0)

    return Experiment(
        program=program,
        blocks=blocks,
        inputs=inputs,
        new_outputs=lambda: {name: allocate(name, each) for name, each in tensors.items() if each.role != "input"},
        result=lambda outputs: judged_part(as_matrix(output, outputs[name])),
        output=Output(
            name,
            (output.rows, output.cols),
            judged_part,
            lambda: _reference(kernel, inputs, np.arange(output.rows), output.cols),
            output,
        ),
        reference=reference,
        rows=rows,
        tolerance=kernel.tolerance or _tolerance(kernel, reference),
        coverage=coverage,
    )


def _chosen(config: Constants, chip: Chip, labels: Ints, sampling: Sampling, phased: bool) -> tuple[Program, list[int]]:
    """A second phase reads what the first has written, so none of that can be left out."""
    count, ends = len(labels), {0, len(labels) - 1, int(labels.argmin()), int(labels.argmax())}
    check_block(sampling.only or 0, count)
    if sampling.only is not None and not phased:
        return record(config, chip, [sampling.only]), [sampling.only]
    blocks = sorted({*ends, *sampling.also, *(() if sampling.quick else (min(1, count - 1), (count - 1) // 2))})
    program = record(config, chip, blocks)
    size = int(program.block_lengths[blocks].max()) * count
    if phased and sampling.quick and size > 5 * _SMALL:
        raise PastLimit("a kernel of two phases is replayed whole, and at this size only verify does that")
    if phased or sampling.all_blocks or size <= (_SMALL_AND_QUICK if sampling.quick else _SMALL):
        return record(config, chip), list(range(count))
    return program, sorted({*ends, *sampling.also}) if (program.spans[blocks] == program.spans[0]).all() else blocks


def _written(program: Program, blocks: Sequence[int], name: str, output: GlobalTensor) -> Iterator[tuple[slice, slice]]:
    """The rows and columns of each store to the output; whole rows, where it is no window of that matrix."""
    for stream in (program.stream(block, core) for block in blocks for core in range(len(CORES))):
        for call in range(len(stream.calls)):
            for each in stream.template(call).instructions:
                if each.dst and each.dst.space == name:
                    part, size = stream.shifted(each.dst, call), ELEMENT_BYTES[output.dtype]
                    top, left = divmod(part.address // size - output.offset, output.pitch)
                    run, count, stride = part.runs
                    bottom = top + (left + ((count - 1) * stride + run) // size - 1) // output.pitch + 1
                    is_window = part.layout == "ND" and part.pitch == output.pitch
                    if (down := slice(max(top, 0), min(bottom, output.rows))).start < down.stop:
                        yield down, slice(left, left + part.cols) if is_window else slice(0, output.cols)


def _reference(kernel: Kernel[Any], inputs: Tensors, rows: Ints, cols: int) -> Iterator[Floats]:
    tensors = kernel.declared.tensors
    wide = {
        name: as_matrix(tensors[name], values).astype(np.float64 if values.size <= _MOST_IN_FP64 else np.float32)
        for name, values in inputs.items()
    }
    breaks = np.flatnonzero((np.diff(rows) > 1) | (rows[1:] % _ROWS_AT_ONCE == 0)) + 1
    for run in np.split(rows, breaks):
        with guarded(kernel.cfg), np.errstate(all="ignore"):
            returned = kernel.reference(slice(int(run[0]), int(run[-1]) + 1), wide)
            if (part := np.asarray(returned)).shape != (len(run), cols) or part.dtype.kind in "cOSU":
                found = f"{' × '.join(map(str, part.shape))} of {part.dtype}" if part.shape else f"{returned!r:.40}"
                with at(site_of(kernel.reference)):
                    raise InputError(
                        f"for {len(run)} rows, reference must return {len(run)} × {cols} reals, not {found}"
                    )
        yield part.astype(np.float64)


def _tolerance(kernel: Kernel[Any], reference: Floats) -> float:
    """A rounding in the narrowest type that the kernel uses, at the size of its inputs or its output."""
    made = kernel.declared
    types = {each.dtype for each in (*made.tensors.values(), *made.regions.values())}  # type: ignore[attr-defined]
    rounding = max([_LEAST_ROUNDING, *(float(float_info(name).eps) for name in types if "int" not in name)])
    largest = float(np.abs(reference).max())
    return rounding * max(largest if math.isfinite(largest) else 0, *(1.5 * t.deviation for t in made.tensors.values()))


def _coverage(blocks: Sequence[int], total: int) -> str:
    if len(blocks) < total:
        return f"{', '.join(map(str, blocks))} of {total}"
    return f"all {total}" if total > 1 else "the only one"
