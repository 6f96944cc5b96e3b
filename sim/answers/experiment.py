"""Sets up a replay: which instructions, on which numbers, and against which part of the reference."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sim.answers.sampling import Part, Sampling
from sim.frontends import record
from sim.interpreter.tensors import Tensor, finite, holding, nudged
from sim.offers.numerics import Numerics
from sim.program.instructions import ELEMENT_BYTES
from sim.program.program import Floats, GlobalTensor, Ints, Program
from sim.program.sites import spell_site
from sim.program.steps import spread, steps_of
from sim.support.errors import InputError, PastLimit

if TYPE_CHECKING:
    from sim.answers.selection import Run, Selection
    from sim.checker.footprints import Footprints

_ROWS_AT_ONCE = 256  # of the reference
MOST_JUDGED = 2**27  # elements of the output
_MOST_JOINT = 500_000  # instructions, of blocks that meet or that add to one output
_FEW_COLUMNS = 16  # so few say little of their row's size
_MOST_NAMED = 12  # blocks in a sentence


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiment:
    """A replay, ready to run."""

    numerics: Numerics[Any]
    program: Program
    runs: Sequence["Run"]  # in order
    inputs: Mapping[str, Tensor]
    make_input: Callable[[str], Tensor]
    pattern: str  # of the inputs; empty for the user's own
    rows: Ints  # of the output
    judged: NDArray[np.bool_]  # [one of those rows, column]
    part: Part | None = None  # if only that is judged

    @property
    def blocks(self) -> list[int]:
        return [run.program.first_block + run.block for run in self.runs]

    @property
    def output(self) -> str:
        return self.numerics.output or ""

    @property
    def share(self) -> float:
        """Of the output, that is judged."""
        return float(self.judged.mean()) * len(self.rows) / self.program.tensors[self.output].rows

    @property
    def coverage(self) -> str:
        blocks, count = self.blocks, self.program.blocks
        if len(blocks) == count:
            named = f"all {count} blocks" if count > 1 else "the only block"
        else:
            listed = f"blocks {', '.join(map(str, blocks))}" if len(blocks) <= _MOST_NAMED else f"{len(blocks)} blocks"
            named = f"{listed} of {count}"
        is_cut = any(run.needed is not None for run in self.runs)
        if self.part:
            named, is_cut = str(self.part), is_cut and self.part.item is None
        return f"{'parts of ' * is_cut}{named}, {100 * self.share:.3g}% of the output"

    @property
    def inputs_in_words(self) -> str:
        return f"the pattern {self.pattern}" if self.pattern else "your inputs"

    def new_tensors(self) -> dict[str, Tensor]:
        """An input that something stores into must not spoil the next replay. Sums of atomic adds start at zero."""
        lines = [line for p in {run.program for run in self.runs} for line in steps_of(p).instructions]
        written = {each.space for line in lines for each in line.writes}
        summed = written - {each.space for line in lines if not line.adds for each in line.writes}
        return {
            name: (self.make_input(name) if name in written else self.inputs[name])
            if form.given
            else Tensor(name, form, (lambda _: 0) if name in summed else None)
            for name, form in self.program.tensors.items()
        }

    def judged_part(self, rows: NDArray[Any]) -> Floats:
        """From the values of `self.rows`."""
        part = rows.astype(np.float64)
        part /= self.numerics.scales(self.inputs)
        part[~self.judged] = 0
        return part

    @functools.cached_property
    def expected(self) -> tuple[Floats, Floats]:
        """The judged part in fp64, and each row's tolerance."""
        reference, tolerance = np.zeros(self.judged.shape), np.zeros((len(self.rows), 1))
        differs = (np.diff(self.rows) > 1) | (self.rows[1:] % _ROWS_AT_ONCE == 0)
        for run in np.split(np.arange(len(self.rows)), np.flatnonzero(differs) + 1):
            used = np.flatnonzero(self.judged[run].any(axis=0))
            rows = slice(int(self.rows[run[0]]), int(self.rows[run[-1]]) + 1)
            gaps = np.flatnonzero((np.diff(used) > 1) & self.numerics.computes_windows) + 1
            for cols in (slice(each[0], each[-1] + 1) for each in np.split(used, gaps)):
                reference[run, cols], allowed = self.numerics.expected(self.inputs, rows, cols)
                tolerance[run] = np.maximum(tolerance[run], allowed)
        reference[~self.judged] = 0
        return reference, np.maximum(tolerance, np.median(tolerance) * (self.judged.shape[1] < _FEW_COLUMNS))

    @functools.cached_property
    def nudged(self) -> "Experiment":
        """On inputs that are a few rounding steps away, so that each rounding falls otherwise."""
        inputs, by = self.inputs, 4 * self.numerics.rounding  # a closure on `self` would keep its tensors in a cycle

        def make(name: str) -> Tensor:
            return nudged(inputs[name], by)

        return dataclasses.replace(self, inputs={name: make(name) for name in self.inputs}, make_input=make)

    @property
    def reference(self) -> Floats:
        return self.expected[0]

    def in_fp64(self, rows: int, cols: int) -> Iterator[tuple[Floats, Floats | float]]:
        """All of the output and its tolerance, some rows at a time."""
        for top in range(0, rows, _ROWS_AT_ONCE):
            yield self.numerics.expected(self.inputs, slice(top, min(top + _ROWS_AT_ONCE, rows)), slice(0, cols))


def beyond_a_replay(program: Program) -> str:
    """Why its instructions do not say what it computes, if they don't."""
    if program.has_meetings and program.cut_at is not None:
        return "this is one block of a launch whose blocks wait for one another"
    steps = steps_of(program)
    written = {each.space for line in steps.instructions for each in line.writes}
    for line, on_cube in zip(steps.instructions, steps.on_cube, strict=True):
        if line.pipe or not line.dst or (on_cube and line.dst.space == "UB"):
            continue
        is_read = not line.writes and (line.dst.space in written or not line.dst.is_global)
        if is_read or (line.op == "scalar_write" and line.scalar is None):
            site = spell_site(next(site for each, site in program.lines() if each is line))
            place = f"{line.dst.buffer or line.dst.space}{f' ({site})' * bool(site)}"
            verb = "reads computed values from" if is_read else "writes values that were not recorded to"
            return f"the scalar unit {verb} {place}, and a replay cannot follow its arithmetic"
    return ""


def experiment(numerics: Numerics[Any], program: Program, sampling: Sampling) -> Experiment:
    from sim.answers import selection  # loads numba, which `--help` must not wait for

    if not (output := numerics.output) or not numerics.has_reference:
        why = program.origin if isinstance(program.origin, str) else "it has no output or no method `reference`"
        why += ", so there is no reference"
        if numerics.cfg.is_compiled:
            why = (
                "it needs a launch file with an output and a `reference`, which `new FILE.py --from KERNEL.cpp` starts"
            )
        raise InputError(f"{program.file or numerics.cfg.kernel} cannot be verified: {why}")
    if why := beyond_a_replay(program):
        raise InputError(f"{program.file or numerics.cfg.kernel} cannot be verified: {why}")
    is_joint = program.has_meetings or program.has_atomic_adds
    if program.cut_at is not None:
        program, chosen = _in_its_launch(numerics, program, output, is_joint)
    elif sampling.part:
        chosen = selection.of_part(program, output, sampling.part, sampling)
    elif sampling.only_longest and not program.has_meetings:
        chosen = selection.longest(program, output, sampling.among)
    elif sampling.all_blocks or program.has_meetings:
        if (size := program.tensors[output].elements) > MOST_JUDGED:
            raise PastLimit(f"to replay all blocks, {output} may have {MOST_JUDGED:,} elements, and it has {size:,}")
        chosen = selection.whole(program, output, range(program.blocks))
    else:
        chosen = selection.telling(program, output, sampling)
    if is_joint and sampling.among is not None:
        raise PastLimit("the blocks make the output together, and the launch is too long to list them all")
    if is_joint and not sampling.all_blocks and (size := sum(run.size for run in chosen.runs)) > _MOST_JOINT:
        raise PastLimit(
            f"the blocks make the output together, so a replay takes {size:,} instructions. Past {_MOST_JOINT:,}, "
            "only --all-blocks does that"
        )
    is_whole = sampling.among is None and sum(run.needed is None for run in chosen.runs) == program.blocks
    rows, judged = _judged(program.tensors[output], None if is_whole and not sampling.part else chosen.stores)
    make = _input_maker(numerics, program, sampling)
    inputs = {name: make(name) for name, form in program.tensors.items() if form.given}
    pattern = sampling.inputs if isinstance(sampling.inputs, str) else ""
    return Experiment(
        numerics=numerics, program=program, runs=chosen.runs, inputs=inputs, make_input=make, pattern=pattern,
        rows=rows, judged=judged, part=sampling.part,
    )  # fmt: skip


def _in_its_launch(numerics: Numerics[Any], cut: Program, output: str, is_joint: bool) -> tuple[Program, "Selection"]:
    """One block is judged by what the kernel's own would store, among the kernel's other blocks."""
    from sim.answers import selection

    block, phases = cut.first_block, numerics.kernel.second_phase
    launch = record(numerics.cfg, numerics.chip, None if phases or is_joint else {block: None})
    chosen = selection.whole(launch, output, range(launch.blocks) if block < (phases or 0) else [block])
    stand_in = selection.Run(dataclasses.replace(cut, tensors={**cut.tensors, **launch.tensors}), 0)
    return launch, chosen._replace(runs=[stand_in if run.block == block else run for run in chosen.runs])


def _judged(form: GlobalTensor, stores: "Footprints | None") -> tuple[Ints, NDArray[np.bool_]]:
    """The rows that these stores reach, and the elements. Where nothing is stored, every element is at fault."""
    if stores is not None:
        _, start, end = stores._replace(tensor=0 * stores.tensor).runs()
        start, end = (
            np.clip(each // ELEMENT_BYTES[form.dtype] - form.offset, 0, form.rows * form.pitch) for each in (start, end)
        )
        start, end = start[start < end], end[start < end]
        rows = np.unique(spread(start // form.pitch, (end - 1) // form.pitch - start // form.pitch + 1)[1])
        first = np.searchsorted(rows, start // form.pitch) * form.pitch + start % form.pitch
        edges = np.zeros(len(rows) * form.pitch + 1, np.int32)
        np.add.at(edges, first, 1)
        np.add.at(edges, first + end - start, -1)
        judged = (edges.cumsum(dtype=np.int32)[:-1] > 0).reshape(-1, form.pitch)[:, : form.cols]
        if (used := judged.any(axis=1) & form.is_real(rows)).any():
            return rows[used], judged[used]
    rows = np.flatnonzero(form.is_real(np.arange(form.rows)))[: None if stores is None else _ROWS_AT_ONCE]
    return rows, np.ones((len(rows), form.cols), bool)


def _input_maker(numerics: Numerics[Any], program: Program, sampling: Sampling) -> Callable[[str], Tensor]:
    given, own = sampling.inputs, {}
    if not isinstance(given, str):
        for name, form in (each for each in numerics.tensors().items() if each[1].given):
            if name not in given:
                raise InputError(f"the inputs have no {name}")
            if (shape := np.shape(given[name])) != (form.rows, form.cols):
                raise InputError(f"{name} has shape {shape}, and this configuration needs {form.rows, form.cols}")
            own[name] = finite(name, given[name], form.dtype)

    def make(name: str) -> Tensor:
        def values(rows: range) -> NDArray[Any]:
            random = np.random.default_rng([sampling.seed, list(program.tensors).index(name), rows.start])
            return numerics.values(name, rows, random, given if isinstance(given, str) else "")

        form = program.tensors[name]
        return holding(name, form, own[name]) if name in own else Tensor(name, form, values)

    return make
