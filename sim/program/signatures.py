"""The shapes and modes without which an instruction has no meaning. Each check says what is wrong, or nothing."""

from collections.abc import Callable, Collection

from sim.numerics.quant import MODES
from sim.program.instructions import ALIGNMENT, ELEMENT_BYTES, PATTERNS, SCALE_TABLE, Instruction, Operand

Check = Callable[[Instruction], str | None]
Shape = tuple[int, int]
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
WIDENS = _shapes(lambda m, n, x: x[0] <= m and x[1] <= n)
PRODUCT = _shapes(lambda m, n, a, b, bias=None: (a[0], b) == (m, (a[1], n)) and bias in (None, (1, n)))
REDUCED = _shapes(lambda m, n, x: (x[0], 1) == (m, n))
TO_ONE_ROW = _shapes(lambda m, n, x: (1, x[1]) == (m, n))
FROM_COLUMN = _shapes(lambda m, n, column: column == (m, 1))
FROM_ROW = _shapes(lambda m, n, row: row == (1, n))
WITH_COLUMN = _shapes(lambda m, n, x, column, y=None: (x, column) == ((m, n), (m, 1)) and y in (None, x))
WITH_ROW = _shapes(lambda m, n, x, row: (x, row) == ((m, n), (1, n)))
TRANSPOSES = _shapes(lambda m, n, x: x == (n, m))
INTO_MASK = _shapes(lambda m, n, x, y=None: (m, n) == (x[0], -(-x[1] // 8)) and y in (None, x, (1, 1)))
BY_MASK = _shapes(lambda m, n, mask, x, y=None: (mask, x) == ((m, -(-n // 8)), (m, n)) and y in (None, x))
BY_INDICES = _shapes(lambda m, n, x, indices: indices == (m, n))
_BY_ROWS, _BY_COLUMNS = _shapes(lambda m, n, x: x == (2 * m, n)), _shapes(lambda m, n, x: x == (m, 2 * n))
_WITH_SPREAD_COLUMN = _shapes(lambda m, n, x, column: (x, column[0]) == ((m, n), m))
_NOTHING_FITS = _shapes(lambda *_: False)


def halved(instruction: Instruction) -> str | None:
    return (_BY_COLUMNS if "columns" in instruction.modes else _BY_ROWS)(instruction)


def with_column(instruction: Instruction) -> str | None:
    """One value for each row, or 32 bytes of them."""
    column = instruction.sources[1]
    is_spread = column.cols * ELEMENT_BYTES[column.dtype] == ALIGNMENT
    return (_WITH_SPREAD_COLUMN if is_spread else WITH_COLUMN)(instruction)


def into_strips(instruction: Instruction) -> str | None:
    dst = instruction.operands[0]
    return (_NOTHING_FITS if dst.cols % dst.strip else WIDENS)(instruction)


def picks(instruction: Instruction) -> str | None:
    (dst, x), (pattern,) = instruction.operands, instruction.modes
    return None if x.rows * len(range(x.cols)[PATTERNS[pattern]]) == dst.rows * dst.cols else _NOTHING_FITS(instruction)


def one_of(words: Collection[str], or_none: bool = False) -> Check:
    def check(instruction: Instruction) -> str | None:
        if (count := sum(word in words for word in instruction.modes)) == 1 or (or_none and not count):
            return None
        return f"{instruction.op} takes one of the modes {', '.join(words)}"

    return check


def finite_number(instruction: Instruction) -> str | None:
    if abs(number := instruction.scalar or 0) <= 2**32:
        return None
    return f"{instruction.op} takes a number of 32 bits, not {number:g}"


def conversion(instruction: Instruction) -> str | None:
    """Of a store or a move from L0C, or a cast that rounds as one does."""
    mode, (dst, source, *scales) = MODES[instruction.quant], instruction.operands
    on_fixpipe, number = instruction.pipe == "FIX", instruction.scalar
    if source.dtype not in ("float32", "int32") if on_fixpipe else instruction.quant == "NoQuant":
        return None  # its limits decide
    read, sources = source.dtype if on_fixpipe else "float32", [dtype.name for dtype in mode.sources]
    if read not in sources:
        return f"{mode.name} reads {sources[0]}, not {source.dtype}"
    if (written := mode.output or read) != dst.dtype.replace("uint8", "int8"):
        return f"{instruction.op} with the mode {mode.name} writes {written}, not {dst.dtype}"
    if not on_fixpipe:
        return f"only a store from L0C takes a scale for each column, as {mode.name} does" * mode.per_column
    for row in scales:
        types = ("uint64", "int64") if row.space == SCALE_TABLE else ("float32",)
        if row.rows != 1 or row.dtype not in types:
            return f"the scales of {mode.name} are one row of {types[0]}"
    if "word" in instruction.modes:
        return None if number is not None and 0 <= number < 2**64 else "a quant word is a 64-bit unsigned integer"
    if number is not None and not _SCALES[0] <= abs(number) <= _SCALES[1]:
        return f"a quant scale must be a normal number in float32, not {number:g}"
    return None
