"""What the hardware and its instruction library refuse, from the pages and assertions of pto-isa at 3186c381.

Each limit says why a chip refuses an instruction, or nothing. Where two sets of types are given, the second is what a
vector unit that works in registers adds, as A5's does.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from sim.chips import Chip
from sim.numerics.quant import supports
from sim.program.instructions import (
    ALIGNMENT,
    BIAS_TABLE,
    ELEMENT_BYTES,
    EVENT_IDS,
    IN_BANDS,
    LOCAL_SPACES,
    PLAIN,
    SCALE_TABLE,
    STRIP,
    TABLES,
    Instruction,
    Operand,
)
from sim.program.signatures import spell_shape

Reason = Callable[[Instruction, Chip], str | None]
Types = tuple[str, ...]

F32, F16, BF16, FP8, I32 = ("float32",), ("float16",), ("bfloat16",), ("float8_e4m3fn",), ("int32",)
I8, BYTES, FLOATS = ("int8",), ("int8", "uint8"), F32 + F16
I16, I64, UNSIGNED, LONGS = ("int16",), ("int64",), ("uint16", "uint32"), ("int64", "uint64")
SIGNED = I32 + I16
INTEGERS = BYTES + SIGNED + UNSIGNED

_MOST_BURSTS, _MOST_L1_ROWS, _LONGEST_SIDE = 4095, 16384, 4095
_FIXPIPE_ROWS, _FIXPIPE_COLS, _FIXPIPE_PITCH = 8192, 4095, 2**16 - 1
_SMALL_TABLES, _TABLE_ALIGNMENT = {BIAS_TABLE: 1024, SCALE_TABLE: 2048}, 64  # the sizes are A2/A3's
# What each type can be converted to.
_CONVERSIONS: Mapping[str, tuple[Types, Types]] = {
    "float32": (FLOATS + BF16 + SIGNED + I64, FP8),
    "float16": (F32 + BYTES + SIGNED, ()),
    "bfloat16": (F32 + I32, F16),
    "float8_e4m3fn": ((), F32),
    "int64": (F32 + I32, ()),
    "int32": (FLOATS + I16 + I64, ("uint8", "uint16")),
    "int16": (FLOATS, ("uint8", "uint32", "int32")),
    "int8": (F16, SIGNED),
    "uint32": ((), ("uint8", "uint16", "int16")),
    "uint8": (F16, ("uint16",)),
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
    return operand.layout in PLAIN and (rows == 1 or cols == operand.pitch == 1)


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


def of_operand(operand: Operand, any_address: bool = False) -> tuple[str, str] | None:
    """The rule that it breaks on any chip, and the reason. An address that varies is for the caller to judge."""
    space, address, rows, cols, dtype, pitch, layout, _, shift, strip = operand
    if not (rows and cols):
        return "size", f"an operand is never empty, and this one of {_named(operand)} is {spell_shape(operand)}"
    if layout in PLAIN:
        step = pitch * ELEMENT_BYTES[dtype]
        if step % ALIGNMENT and space in ("UB", "L1") and not _is_dense_line(operand):
            return "row-step", (
                f"in {space} the step from row to row is a multiple of {ALIGNMENT} bytes, and in {_named(operand)} it "
                f"is {step}. Pad the rows, and use only some of their columns"
            )
    # UB takes strips of any height, and any space a single row.
    elif pitch % (side := strip if layout in IN_BANDS else STRIP) and pitch > 1 and space != "UB":
        return "fractal", (
            f"a matrix in strips takes whole fractals, so its pitch is a multiple of {side}, and that of "
            f"{_named(operand)} is {pitch}"
        )
    if address % ALIGNMENT and not (shift or any_address) and space in LOCAL_SPACES:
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


def masked(everywhere: Types, in_registers: Types) -> Limit:
    """Of a comparison, which writes a mask, or a selection, which reads one first."""
    values = one_type(everywhere, in_registers)

    def reason(instruction: Instruction, chip: Chip) -> str | None:
        operands = list(instruction.operands)
        if (mask := operands.pop(instruction.op != "cmp")).dtype != "uint8":
            return f"the mask of {instruction.op} is bits in uint8, not {mask.dtype}"
        return values.reason(instruction._replace(dst=operands[0], sources=tuple(operands[1:])), chip)

    return Limit("type", reason)


_copied, _extracted = one_type(FLOATS + BF16 + INTEGERS + LONGS, FP8), one_type(FLOATS + BF16 + I8, FP8)
_gathered = one_type(FLOATS + BF16 + SIGNED + UNSIGNED, BYTES + FP8 + LONGS)


@_limit("type")
def extract_types(instruction: Instruction, chip: Chip) -> str | None:
    dst, source = instruction.operands
    if dst.space != BIAS_TABLE:
        return _extracted.reason(instruction, chip)
    floats = _on(chip, FLOATS, BF16)
    if source.dtype in {"float32": floats, "int32": I32}.get(dst.dtype, ()):
        return None
    return f"a bias is float32 from {_listed(floats)}, or int32 from int32, not {dst.dtype} from {source.dtype}"


@_limit("type")
def atomic_type(instruction: Instruction, chip: Chip) -> str | None:
    dtype, allowed = instruction.operands[0].dtype, FLOATS + BF16 + SIGNED + I8
    return f"an atomic add takes {_listed(allowed)}, not {dtype}" if instruction.adds and dtype not in allowed else None


@_limit("type")
def axpy_types(instruction: Instruction, chip: Chip) -> str | None:
    widens = [each.dtype for each in instruction.operands] == ["float32", "float16"]
    return None if widens else one_type(FLOATS, BF16).reason(instruction, chip)


@_limit("type")
def gather_types(instruction: Instruction, chip: Chip) -> str | None:
    (x, indices), allowed = instruction.sources, _on(chip, ("int32", "uint32"), ("int16", "uint16"))
    if indices.dtype not in allowed:
        return f"the indices of gather are {_listed(allowed)}, not {indices.dtype}"
    return _gathered.reason(instruction._replace(sources=(x,)), chip)


@_limit("type")
def one_size(instruction: Instruction, chip: Chip) -> str | None:
    dst, source = instruction.operands
    if ELEMENT_BYTES[dst.dtype] != ELEMENT_BYTES[source.dtype]:
        return f"{instruction.op} moves bits, so it cannot make {dst.dtype} from {source.dtype}"
    return _gathered.reason(instruction._replace(sources=()), chip)


@_limit("type")
def copies(instruction: Instruction, chip: Chip) -> str | None:
    return None if instruction.pipe == "FIX" else _copied.reason(instruction, chip)


@_limit("type")
def ramp_type(instruction: Instruction, chip: Chip) -> str | None:
    dtype, allowed = instruction.operands[0].dtype, (FLOATS + BF16) * (not chip.register_vectors) + SIGNED + UNSIGNED
    return None if dtype in allowed else f"{instruction.op} takes {_listed(allowed)}, not {dtype}"


@_limit("type")
def converts(instruction: Instruction, chip: Chip) -> str | None:
    """A cast in a mode of Fixpipe stands for as many steps as that takes."""
    dst, source = instruction.operands
    allowed = _on(chip, *_CONVERSIONS.get(source.dtype, ((), ())))
    if dst.dtype in allowed or instruction.quant != "NoQuant":
        return None
    return f"{instruction.op} turns {source.dtype} into {_listed(allowed or ('nothing',))}, not into {dst.dtype}"


@_limit("type")
def mmad_types(instruction: Instruction, chip: Chip) -> str | None:
    dst, left, right, *bias = (each.dtype for each in instruction.operands)
    if bias and bias[0] != dst:
        return f"a bias has the accumulator's type, {dst}, not {bias[0]}"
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
    return row_major.reason(instruction, chip) if chip.register_vectors and instruction.pipe == "V" else None


@_limit("layout")
def same_layout(instruction: Instruction, chip: Chip) -> str | None:
    dst, source = instruction.operands[:2]
    is_line = min(dst.rows, dst.cols) == 1 and dst.layout in PLAIN and source.layout in PLAIN
    if dst.layout == source.layout or is_line:
        return None
    return f"{instruction.op} keeps the layout here, so it cannot make {dst.layout} from {source.layout}"


@_limit("layout")
def dense_column(instruction: Instruction, chip: Chip) -> str | None:
    if _is_dense_line(column := instruction.sources[1]) or column.cols > 1:
        return None
    return (
        f"the column of {instruction.op} is contiguous, and this one of {_named(column)} has a pitch of {column.pitch}"
    )


@_limit("layout")
def load_layouts(instruction: Instruction, chip: Chip) -> str | None:
    dst, source = instruction.operands
    if dst.space != "L1" or dst.layout in PLAIN or source.layout not in PLAIN:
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
    layouts = _on(chip, ("ND", "NZ"), ("DN",) * (not dst.is_global))
    if source.dtype in F32 + I32 and source.layout == "NZ" and dst.layout in layouts:
        return None
    return f"{instruction.op} takes an accumulator of float32 or int32 in NZ from L0C, and writes {_listed(layouts)}"


@_limit("layout")
def into_accumulator(instruction: Instruction, chip: Chip) -> str | None:
    layout = instruction.operands[0].layout
    return None if layout == "NZ" else f"an accumulator is in strips (NZ), not {layout}"


@_limit("layout")
def from_strips(instruction: Instruction, chip: Chip) -> str | None:
    dst, source = instruction.operands
    if source.layout not in PLAIN or (dst.space != "L0B" and source.rows == 1):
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


@_limit("layout")
def divisor_apart(instruction: Instruction, chip: Chip) -> str | None:
    if chip.register_vectors or not (instruction.is_in_place and (instruction.op == "recip" or instruction.modes)):
        return None
    return f"{instruction.op} fills its destination before it reads the divisor, so the two cannot be one tile"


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
    dst, left = instruction.operands[:2]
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


@_limit("size")
def table_row(instruction: Instruction, chip: Chip) -> str | None:
    dst = instruction.operands[0]
    if dst.space not in TABLES:
        return None
    size = (TABLES if chip.register_vectors else _SMALL_TABLES)[dst.space]
    if dst.rows > 1 or dst.address % _TABLE_ALIGNMENT or dst.address + dst.nbytes > size:
        return (
            f"{dst.space} takes single rows, at multiples of {_TABLE_ALIGNMENT} within its {size:,} bytes, "
            f"not {spell_shape(dst)} of {dst.dtype} at byte {dst.address:,}"
        )
    return None


# Of the chip


@_limit("no-such-operation")
def path_to_ub(instruction: Instruction, chip: Chip) -> str | None:
    if instruction.operands[0].space != "UB" or chip.direct_paths:
        return None
    return "it has no move from L0C to UB, which needs a chip with direct_paths"


def needs(switch: str) -> Limit:
    def reason(instruction: Instruction, chip: Chip) -> str | None:
        return None if getattr(chip, switch) else f"it has no {instruction.op}, which needs a chip with {switch}"

    return Limit("no-such-operation", reason)
