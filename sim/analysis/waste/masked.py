"""Work on scores that a mask then discards."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.analysis.waste.masks import Constants, Mask
from sim.analysis.waste.rewriting import Suspect, Variants, chief_frames, replaced, streams
from sim.program.formulas import BLOCK, POSITION, mentions
from sim.program.instructions import ELEMENT_BYTES, Instruction, Operand
from sim.program.operations import reads
from sim.program.program import Floats, Program, Stream

Shape = tuple[int, int]
_EXPONENTIALS = {"exp", "rowexpdif", "colexpdif"}


class _Trim(NamedTuple):
    position: int  # of the instruction that applies the mask
    kept: Shape  # of the scores
    masked: Shape  # the part of that which needs the mask


def masked_work(program: Program, uses: Floats) -> Iterator[Suspect]:
    """The rewritten program cuts each masked tile of scores to the matmul tiles in which something is left."""
    lines = {id(each): each for template in program.templates for each in template.instructions}.values()
    granule = min((each.operands[0].cols for each in lines if each.op == "mmad"), default=0)
    has_constants = any(each.writes and not each.sources for each in lines)
    if not (granule and has_constants and any(each.op in _EXPONENTIALS for each in lines)):
        return
    on_vectors = [stream for stream in streams(program) if stream.core]
    constants = {
        core: Constants(program, _first_calls([stream for stream in on_vectors if stream.core == core]))
        for core in program.core_numbers
        if core
    }
    masking = set[int]().union(*(each.masking for each in constants.values()))
    shifts = {n: {each.shift for each in program.templates[n].instructions if each.shift} for n in masking}
    by_block = any(mentions(shift, name) for own in shifts.values() for shift in own for name in (BLOCK, POSITION))
    variants, is_masking = Variants(program), np.isin(np.arange(len(program.templates)), list(shifts))
    by_numbers, by_trims = dict[tuple[int, ...], int](), dict[tuple[int, tuple[_Trim, ...]], int]()
    known, weights, widest = dict[tuple[int, ...], np.ndarray](), [], (0, 0)

    def variant(stream: Stream, call: int, number: int) -> int:
        nonlocal widest
        trims = tuple(filter(None, (_trim(mask, granule) for mask in constants[stream.core].masks(stream, call))))
        if trims and (number, trims) not in by_trims:
            own, changes = program.templates[number], dict[int, Instruction | None]()
            for trim in trims:
                changes |= _trimmed(own.instructions, trim)
                x = own.instructions[trim.position].operands[0]
                widest = max(widest, (x.cols - trim.kept[1], x.cols), (x.rows - trim.kept[0], x.rows))
                weights.append((own.sites[trim.position], uses[number]))
            by_trims[number, trims] = variants.add(replaced(own, changes))
        return by_trims.get((number, trims), number)

    for stream in on_vectors if shifts else ():
        if (key := (stream.first_call, len(stream.calls), stream.core, stream.block * by_block)) not in known:
            templates = known[key] = stream.calls["template"].astype(np.int64)
            for call in np.flatnonzero(is_masking[templates]).tolist():
                number = int(templates[call])
                if (numbers := (number, *(int(stream.offset(s)[call]) for s in shifts[number]))) not in by_numbers:
                    by_numbers[numbers] = variant(stream, call, number)
                templates[call] = by_numbers[numbers]
        variants.assign(stream, known[key])
    if widest[0]:
        message = (
            f"The vector cores do arithmetic on scores that the mask discards: up to {widest[0]} of a tile's "
            f"{widest[1]} keys are hidden from all its rows. Trim those tiles in steps of {granule} keys, and mask "
            "only what is partly hidden"
        )
        # It starts from the program as it was recorded, whose calls still have their arguments.
        yield Suspect("masked", message, chief_frames(weights), lambda _: variants.program())


def _first_calls(given: Sequence[Stream]) -> list[tuple[Stream, int]]:
    firsts: dict[int, tuple[Stream, int]] = {}
    for stream in {(each.first_call, len(each.calls)): each for each in given}.values():
        for call in np.sort(np.unique(stream.calls["template"], return_index=True)[1]).tolist():
            firsts.setdefault(int(stream.calls["template"][call]), (stream, call))
    return list(firsts.values())


def _trim(mask: Mask, granule: int) -> _Trim | None:
    def around(chosen: NDArray[np.bool_]) -> tuple[slice, slice]:
        """Whole granules, and at least one."""
        down, across = (np.flatnonzero(chosen.any(axis=axis)) // granule * granule for axis in (1, 0))
        if not len(down):
            return slice(granule), slice(granule)
        return slice(down[0], down[-1] + granule), slice(across[0], across[-1] + granule)

    touched = mask.touched[around(~mask.hidden)]
    trim = _Trim(mask.position, touched.shape, touched[around(touched)].shape)
    return trim if mask.hidden.any() and trim.masked != mask.hidden.shape else None


def _trimmed(lines: Sequence[Instruction], trim: _Trim) -> dict[int, Instruction | None]:
    """From the loads of the scores and the making of the mask, to the stores of the weights."""
    applied, changes = lines[trim.position], dict[int, Instruction | None]()
    x = applied.operands[0]
    for start in _alike(x, applied.sources):
        tiles, shape = [start], trim.kept if start == x else trim.masked
        for at in range(trim.position - 1, -1, -1):
            each = lines[at]
            if each.writes and (tile := _holder(tiles, each.operands[0])):
                changes[at] = _cut(each, x, shape, tile, each.operands[0])
                if not each.transfer:
                    tiles = [*(other for other in tiles if other != tile), *_alike(x, reads(each))]
            elif each.dst:  # what reads a tile here belongs to its earlier use
                tiles = [tile for tile in tiles if not any(_holder([tile], source) for source in each.sources)]
    tiles, changes[trim.position] = [x], _cut(applied, x, trim.masked, x, x)
    for at, each in enumerate(lines[trim.position + 1 :], trim.position + 1):
        found = [(tile, part) for part in (reads(each) if each.dst else ()) if (tile := _holder(tiles, part))]
        if found:
            changes[at] = _cut(each, x, trim.kept, *found[0])
        tiles = [tile for tile in tiles if not any(_holder([tile], result) for result in each.writes)]
        tiles += _alike(x, each.writes) if found else []
    return changes


def _alike(x: Operand, operands: Sequence[Operand]) -> list[Operand]:
    """Those with an element for each of x."""
    return [each for each in operands if each.space == "UB" and each.rows * each.cols == x.rows * x.cols]


def _cut(each: Instruction, x: Operand, shape: Shape, tile: Operand, part: Operand) -> Instruction | None:
    """An instruction on `part` of a tile like x, once that has this shape. None if nothing is left of it."""
    rows, cols = shape
    if each.transfer:
        pitch = tile.pitch if tile.rows == x.rows else x.cols
        row, col = divmod((part.address - tile.address) // ELEMENT_BYTES[tile.dtype], pitch)
        rows, cols = min(part.rows, rows - row), min(part.cols, cols - col)

    def narrowed(operand: Operand) -> Operand:
        if each.transfer or (operand.rows, operand.cols) == (x.rows, x.cols):
            return operand._replace(rows=rows, cols=cols)
        return operand._replace(rows=1, cols=rows * cols) if _alike(x, [operand]) else operand

    if rows <= 0 or cols <= 0:
        return None
    return each._replace(dst=narrowed(each.operands[0]), sources=tuple(map(narrowed, each.sources)))


def _holder(tiles: Sequence[Operand], part: Operand) -> Operand | None:
    alike = (tile for tile in tiles if (tile.space, tile.shift) == (part.space, part.shift))
    return next((tile for tile in alike if 0 <= part.address - tile.address < tile.extent), None)
