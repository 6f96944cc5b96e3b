"""What the hardware and its instruction library refuse, from the pages and assertions of pto-isa at 3186c381.

Each limit says why a chip refuses an instruction, or nothing. Where two sets of types are given, the second is what a
vector unit that works in registers adds, as A5's does.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from sim.chips import Chip
from sim.numerics.quant import supports
from sim.program.instructions import ALIGNMENT, ELEMENT_BYTES, EVENT_IDS, ON_CHIP, STRIP, Instruction, Operand
from sim.program.signatures import spell_shape

Reason = Callable[[Instruction, Chip], str | None]
Types = tuple[str, ...]

F32, F16, BF16, FP8, I32 = ("float32",), ("float16",), ("bfloat16",), ("float8_e4m3fn",), ("int32",)
I8, BYTES, FLOATS = ("int8",), ("int8", "uint8"), F32 + F16

_MOST_BURSTS, _MOST_L1_ROWS, _LONGEST_SIDE = 4095, 16384, 4095
_FIXPIPE_ROWS, _FIXPIPE_COLS, _FIXPIPE_PITCH = 8192, 4095, 2**16 - 1
_PLAIN = ("ND", "DN")
# What each type can be converted to.
_CONVERSIONS: Mapping[str, tuple[Types, Types]] = {
    "float32": (FLOATS + BF16 + I32, FP8),
    "float16": (F32 + BYTES + I32, ()),
    "bfloat16": (F32 + I32, F16),
    "float8_e4m3fn": ((), F32),
    "int32": (F32, ("uint8",)),
    "int8": (F16, I32),
    "uint8": (F16, ()),
}


class Limit(NamedTuple):
    rule: str  # of the finding
    reason: Reason


def _limit(rule: str) -> Callable[[Reason], Limit]:
    return lambda reason: Limit(rule, reason)


def _named(operand: Operand) -> str:
    return operand.buffer or operand.space


def _listed(names: Types) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _on(chip: Chip, everywhere: Types, in_registers: Types) -> Types:
    return everywhere + in_registers * chip.register_vectors


def _is_dense_line(operand: Operand) -> bool:
    """One row or one column with no gaps, which has the same bytes in either plain layout."""
    rows, cols = operand.stored_shape
    return operand.layout in _PLAIN and (rows == 1 or cols == operand.pitch == 1)


# Of signals and barriers


@_limit("event-id")
def event_id(instruction: Instruction, chip: Chip) -> str | None:
    if instruction.flag in EVENT_IDS:
        return None
    return f"an event's id is {EVENT_IDS[0]} to {EVENT_IDS[-1]} for each pair of pipes, not {instruction.flag}"


@_limit("vector-barrier")
def vector_barrier(instruction: Instruction, chip: Chip) -> str | None:
    if instruction.pipe == "V" and chip.register_vectors:
        return "the compiler refuses a barrier on V, which orders its own instructions there. Leave it out"
    return None


# Of every operand


def of_operand(operand: Operand) -> tuple[str, str] | None:
    """The rule that it breaks on any chip, and the reason. An address that varies is for the caller to judge."""
    space, address, rows, cols, dtype, pitch, layout, _, shift, _ = operand
    if not (rows and cols):
        return "size", f"an operand is never empty, and this one of {_named(operand)} is {spell_shape(operand)}"
    if layout in _PLAIN:
        step = pitch * ELEMENT_BYTES[dtype]
        if step % ALIGNMENT and space in ("UB", "L1") and not _is_dense_line(operand):
            return "row-step", (
                f"in {space} the step from row to row is a multiple of {ALIGNMENT} bytes, and in {_named(operand)} it "
                f"is {step}. Pad the rows, and use only some of their columns"
            )
    elif pitch % STRIP and pitch > 1 and space != "UB":  # UB takes strips of any height, and any space a single row
        return "fractal", (
            f"a matrix in strips takes whole fractals, so its pitch is a multiple of {STRIP}, and that of "
            f"{_named(operand)} is {pitch}"
        )
    if address % ALIGNMENT and not shift and space in ON_CHIP:
        place = f"this one of {_named(operand)} starts at byte {address:,}"
        return "alignment", f"an operand on the chip starts at a multiple of {ALIGNMENT} bytes, and {place}"
    return None


# Of types


def one_type(everywhere: Types, in_registers: Types = ()) -> Limit:
    def reason(instruction: Instruction, chip: Chip) -> str | None:
        dtype = instruction.operands[0].dtype
        for source in instruction.sources:
            if source.dtype != dtype:
                return f"{instruction.op} has one type throughout, so it cannot make {dtype} from {source.dtype}"
        if dtype in everywhere or (chip.register_vectors and dtype in in_registers):
            return None
        return f"{instruction.op} takes {_listed(_on(chip, everywhere, in_registers))}, not {dtype}"

    return Limit("type", reason)


_copied = one_type(FLOATS + BF16 + BYTES + I32, FP8)


@_limit("type")
def copies(instruction: Instruction, chip: Chip) -> str | None:
    return None if instruction.pipe == "FIX" else _copied.reason(instruction, chip)


@_limit("type")
def ramp_type(instruction: Instruction, chip: Chip) -> str | None:
    dtype, allowed = instruction.operands[0].dtype, I32 if chip.register_vectors else FLOATS + BF16 + I32
    return None if dtype in allowed else f"ramp takes {_listed(allowed)}, not {dtype}"


@_limit("type")
def converts(instruction: Instruction, chip: Chip) -> str | None:
    """A cast in a mode of Fixpipe stands for as many steps as that takes."""
    dst, source = instruction.operands
    allowed = _on(chip, *_CONVERSIONS[source.dtype])
    if dst.dtype in allowed or instruction.quant != "NoQuant":
        return None
    return f"{instruction.op} turns {source.dtype} into {_listed(allowed or ('nothing',))}, not into {dst.dtype}"


@_limit("type")
def mmad_types(instruction: Instruction, chip: Chip) -> str | None:
    dst, left, right = (each.dtype for each in instruction.operands)
    pairs = _on(chip, FLOATS + BF16, FP8)
    if left == right and (left in pairs if dst == "float32" else (dst, left) == ("int32", "int8")):
        return None
    return f"mmad takes a pair of {_listed(pairs)} into float32, or of int8 into int32, not {left} × {right} into {dst}"


@_limit("type")
def unscaled(instruction: Instruction, chip: Chip) -> str | None:
    dst, source = instruction.operands
    allowed = I32 if source.dtype in I32 else FLOATS + BF16
    return None if dst.dtype in allowed else f"{instruction.op} writes {_listed(allowed)}, not {dst.dtype}"


@_limit("quant-mode")
def quant_mode(instruction: Instruction, chip: Chip) -> str | None:
    if instruction.quant == "NoQuant" or supports(chip.fixpipe_arch, instruction.quant):
        return None
    return f"arch {chip.arch} has no mode {instruction.quant}"


# Of layouts


@_limit("layout")
def row_major(instruction: Instruction, chip: Chip) -> str | None:
    for each in instruction.operands:
        if each.layout != "ND" and not _is_dense_line(each):
            return (
                f"{instruction.op} takes row-major operands (ND) only, and this one of {_named(each)} is {each.layout}"
            )
    return None


@_limit("layout")
def fill_layout(instruction: Instruction, chip: Chip) -> str | None:
    return row_major.reason(instruction, chip) if chip.register_vectors else None


@_limit("layout")
def same_layout(instruction: Instruction, chip: Chip) -> str | None:
    dst, source = instruction.operands[:2]
    is_line = min(dst.rows, dst.cols) == 1 and dst.layout in _PLAIN and source.layout in _PLAIN
    if dst.layout == source.layout or is_line:
        return None
    return f"{instruction.op} keeps the layout here, so it cannot make {dst.layout} from {source.layout}"


@_limit("layout")
def dense_column(instruction: Instruction, chip: Chip) -> str | None:
    if _is_dense_line(column := instruction.sources[1]):
        return None
    return (
        f"the column of {instruction.op} is contiguous, and this one of {_named(column)} has a pitch of {column.pitch}"
    )


@_limit("layout")
def load_layouts(instruction: Instruction, chip: Chip) -> str | None:
    dst, source = instruction.operands
    if dst.space != "L1" or dst.layout in _PLAIN or source.layout not in _PLAIN:
        return same_layout.reason(instruction, chip)
    if chip.register_vectors or (source.layout, dst.layout) in (("ND", "NZ"), ("DN", "ZN")):
        return None
    return f"a load into L1 makes NZ from ND and ZN from DN, not {dst.layout} from {source.layout}"


@_limit("layout")
def store_layouts(instruction: Instruction, chip: Chip) -> str | None:
    return (from_accumulator if instruction.pipe == "FIX" else same_layout).reason(instruction, chip)


@_limit("layout")
def from_accumulator(instruction: Instruction, chip: Chip) -> str | None:
    dst, source = instruction.operands[:2]
    if source.dtype in F32 + I32 and source.layout == "NZ" and dst.layout in ("ND", "NZ"):
        return None
    return f"{instruction.op} takes an accumulator of float32 or int32 in NZ from L0C, and writes ND or NZ"


@_limit("layout")
def into_accumulator(instruction: Instruction, chip: Chip) -> str | None:
    layout = instruction.operands[0].layout
    return None if layout == "NZ" else f"an accumulator is in strips (NZ), not {layout}"


@_limit("layout")
def from_strips(instruction: Instruction, chip: Chip) -> str | None:
    dst, source = instruction.operands
    if source.layout not in _PLAIN or (dst.space == "L0A" and source.rows == 1):
        return None
    return f"extract reads strips (NZ or ZN) from L1, and {_named(source)} is {source.layout}"


@_limit("layout")
def into_strips(instruction: Instruction, chip: Chip) -> str | None:
    dst, source = instruction.operands
    if (source.layout, dst.layout) != ("ND", "NZ"):
        return f"{instruction.op} makes NZ from ND, not {dst.layout} from {source.layout}"
    if dst.pitch % STRIP and not chip.register_vectors:
        return f"{instruction.op} writes whole fractals, so its pitch is a multiple of {STRIP}, not {dst.pitch}"
    return None


# Of sizes


@_limit("size")
def load_rows(instruction: Instruction, chip: Chip) -> str | None:
    dst = instruction.operands[0]
    rows, most = dst.stored_shape[0], _MOST_BURSTS if dst.space == "UB" else _MOST_L1_ROWS
    return None if rows <= most else f"a load into {dst.space} has at most {most:,} rows, not {rows:,}"


@_limit("size")
def store_size(instruction: Instruction, chip: Chip) -> str | None:
    source = instruction.sources[0]
    if instruction.pipe == "FIX":
        if source.rows > _FIXPIPE_ROWS or source.cols > _FIXPIPE_COLS or source.pitch > _FIXPIPE_PITCH:
            return f"Fixpipe takes {_FIXPIPE_ROWS} × {_FIXPIPE_COLS} at most, at a pitch of up to {_FIXPIPE_PITCH:,}"
    elif (rows := source.stored_shape[0]) > _MOST_BURSTS and not (chip.register_vectors or _is_dense_line(source)):
        return f"a store from UB has at most {_MOST_BURSTS:,} rows, not {rows:,}"
    return None


@_limit("size")
def mmad_sides(instruction: Instruction, chip: Chip) -> str | None:
    dst, left, _ = instruction.operands
    if max(dst.rows, left.cols, dst.cols) <= _LONGEST_SIDE:
        return None
    return f"an mmad's M, K and N are 1 to {_LONGEST_SIDE}, not {dst.rows}, {left.cols} and {dst.cols}"


@_limit("size")
def insert_rows(instruction: Instruction, chip: Chip) -> str | None:
    source = instruction.sources[0]
    length = source.stored_shape[1] * ELEMENT_BYTES[source.dtype]
    if source.layout == "NZ" or not length % ALIGNMENT:
        return None
    return f"insert moves {source.layout} in rows of a multiple of {ALIGNMENT} bytes, not of {length}"


@_limit("size")
def one_row(instruction: Instruction, chip: Chip) -> str | None:
    rows = instruction.operands[0].rows
    return None if rows == 1 else f"{instruction.op} writes one row, not {rows}"


# Of the chip


def needs(switch: str) -> Limit:
    def reason(instruction: Instruction, chip: Chip) -> str | None:
        return None if getattr(chip, switch) else f"it has no {instruction.op}, which needs a chip with {switch}"

    return Limit("no-such-operation", reason)
