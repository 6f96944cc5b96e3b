"""The shapes and types that operations take. Each check says what is wrong with an instruction, or nothing."""

from collections.abc import Callable

from sim.numerics.quant import MODES
from sim.program.instructions import STRIP, Instruction, Operand

Check = Callable[[Instruction], str | None]
Shape = tuple[int, int]
_FIXPIPE_ROWS, _FIXPIPE_COLS, _FIXPIPE_PITCH = 8192, 4095, 2**16 - 1
_SCALES = (2.0**-126, 3.4e38)  # the normal numbers of fp32


def spell_shape(operand: Operand) -> str:
    return f"{operand.rows} × {operand.cols}"


def _shapes(fit: Callable[..., bool]) -> Check:
    """`fit` takes the destination's rows and columns, then each source's shape."""

    def check(instruction: Instruction) -> str | None:
        dst, *sources = instruction.operands
        if fit(dst.rows, dst.cols, *((each.rows, each.cols) for each in sources)):
            return None
        return f"{instruction.op} cannot make {spell_shape(dst)} from {' and '.join(map(spell_shape, sources))}"

    return check


ALIKE = _shapes(lambda m, n, x=None, y=None: x in (None, (m, n)) and y in (None, (m, n), (1, n)))
PRODUCT = _shapes(lambda m, n, a, b: (a[0], b) == (m, (a[1], n)))
HALVED = _shapes(lambda m, n, x: x == (2 * m, n))
REDUCED = _shapes(lambda m, n, x: (x[0], 1) == (m, n))
WITH_COLUMN = _shapes(lambda m, n, x, column, y=None: (x, column) == ((m, n), (m, 1)) and y in (None, x))
INTO_STRIPS = _shapes(lambda m, n, x: n % STRIP == 0 and x[0] <= m and x[1] <= n)


def to_nz(instruction: Instruction) -> str | None:
    return None if instruction.operands[0].layout == "NZ" else f"{instruction.op} writes NZ"


def keeps_type(instruction: Instruction) -> str | None:
    dst, source = instruction.operands[:2]
    if dst.dtype == source.dtype or instruction.pipe == "FIX":
        return None
    return f"{instruction.op} does not convert, so it cannot make {dst.dtype} from {source.dtype}"


def floating(instruction: Instruction, first: int = 0) -> str | None:
    is_whole = any("int" in operand.dtype for operand in instruction.operands[first:])
    return f"{instruction.op} works on floating-point numbers" if is_whole else None


def from_floating(instruction: Instruction) -> str | None:
    return floating(instruction, first=1)


def half_or_single(instruction: Instruction) -> str | None:
    is_one = {operand.dtype for operand in instruction.sources} in ({"float16"}, {"float32"})
    return None if is_one else f"{instruction.op} takes sources that are all float16 or all float32"


def from_accumulator(instruction: Instruction) -> str | None:
    dst, source = instruction.operands[:2]
    if instruction.pipe != "FIX" or (source.dtype, source.layout, dst.layout) == ("float32", "NZ", "ND"):
        return None
    return f"{instruction.op} takes float32 in NZ from L0C, and writes ND"


def conversion(instruction: Instruction) -> str | None:
    """Of a store from L0C, or a cast that rounds as one does."""
    mode, (dst, source, *scales) = MODES[instruction.quant], instruction.operands
    written, on_fixpipe = mode.output or "float32", instruction.pipe == "FIX"
    if not on_fixpipe and instruction.quant == "NoQuant":
        return None
    if "float32" not in [dtype.name for dtype in mode.sources]:
        return f"{mode.name} reads int32, which no operation here makes"
    if written != dst.dtype.replace("uint8", "int8"):
        return f"{instruction.op} with the mode {mode.name} writes {written}, not {dst.dtype}"
    if not on_fixpipe:
        return f"only a store from L0C takes a scale for each column, as {mode.name} does" * mode.per_column
    if source.rows > _FIXPIPE_ROWS or source.cols > _FIXPIPE_COLS or source.pitch > _FIXPIPE_PITCH:
        return f"Fixpipe takes {_FIXPIPE_ROWS} × {_FIXPIPE_COLS} at most, at a pitch of up to {_FIXPIPE_PITCH:,}"
    if any((row.rows, row.dtype) != (1, "float32") for row in scales):
        return f"the scales of {mode.name} are one row of float32"
    if instruction.scalar is not None and not _SCALES[0] <= abs(instruction.scalar) <= _SCALES[1]:
        return f"a quant scale must be a normal number in float32, not {instruction.scalar:g}"
    return None
