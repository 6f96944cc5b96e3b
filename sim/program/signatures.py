"""The shapes and modes without which an instruction has no meaning. Each check says what is wrong, or nothing."""

from collections.abc import Callable

from sim.numerics.quant import MODES
from sim.program.instructions import STRIP, Instruction, Operand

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
PRODUCT = _shapes(lambda m, n, a, b: (a[0], b) == (m, (a[1], n)))
HALVED = _shapes(lambda m, n, x: x == (2 * m, n))
REDUCED = _shapes(lambda m, n, x: (x[0], 1) == (m, n))
WITH_COLUMN = _shapes(lambda m, n, x, column, y=None: (x, column) == ((m, n), (m, 1)) and y in (None, x))
INTO_STRIPS = _shapes(lambda m, n, x: n % STRIP == 0 and x[0] <= m and x[1] <= n)


def conversion(instruction: Instruction) -> str | None:
    """Of a store from L0C, or a cast that rounds as one does."""
    mode, (dst, source, *scales) = MODES[instruction.quant], instruction.operands
    written, on_fixpipe = mode.output or "float32", instruction.pipe == "FIX"
    if source.dtype != "float32" if on_fixpipe else instruction.quant == "NoQuant":
        return None  # its limits decide
    if "float32" not in [dtype.name for dtype in mode.sources]:
        return f"{mode.name} reads int32, which no operation here makes"
    if written != dst.dtype.replace("uint8", "int8"):
        return f"{instruction.op} with the mode {mode.name} writes {written}, not {dst.dtype}"
    if not on_fixpipe:
        return f"only a store from L0C takes a scale for each column, as {mode.name} does" * mode.per_column
    if any((row.rows, row.dtype) != (1, "float32") for row in scales):
        return f"the scales of {mode.name} are one row of float32"
    if instruction.scalar is not None and not _SCALES[0] <= abs(instruction.scalar) <= _SCALES[1]:
        return f"a quant scale must be a normal number in float32, not {instruction.scalar:g}"
    return None
