"""Which instructions exist: each operation's pipe, and the operands that it takes."""

from collections.abc import Iterator, Mapping

from sim.numerics.quant import MODES
from sim.program.instructions import (
    ELEMENT_BYTES,
    SCALAR_UNIT,
    SECOND_VECTOR,
    STRIP,
    Instruction,
    Operand,
    pipes_of,
)

GLOBAL = "global memory"
MAX_SIDE, MAX_ADDRESS, MAX_EVENT = 2**24, 2**42, 2**16
MAX_ELEMENTS = 2**22  # of one matrix: many times what any on-chip buffer holds
_FIXPIPE_ROWS, _FIXPIPE_COLS, _FIXPIPE_PITCH = 8192, 4095, 2**16 - 1
_SCALES = (2.0**-126, 3.4e38)  # the normal numbers of fp32
LAYOUTS = ("ND", "DN", "NZ", "ZN")
# For each operation on V: how many values it takes. The last may be a number.
VECTOR_ARITY = {
    **dict.fromkeys(("exp", "cast", "cvt", "rowmax", "rowsum", "nd_to_nz", "tri", "fill"), 1),
    **dict.fromkeys(("add", "adds", "sub", "mul", "muls", "div", "max", "mins", "rowsub", "rowmul", "rowdiv"), 2),
    "rowfma": 3,
}
_TAKE_NUMBER = ("add", "adds", "sub", "mul", "muls", "div", "max", "mins", "tri", "fill")
# By operation and by whether the cube runs it: the pipe, and the spaces of the destination and of each source.
_ROUTES: Mapping[tuple[str, bool], tuple[str, ...]] = {
    ("load", True): ("MTE2", "L1", GLOBAL),
    ("load", False): ("MTE2", "UB", GLOBAL),
    ("store", True): ("FIX", GLOBAL, "L0C"),
    ("store", False): ("MTE3", GLOBAL, "UB"),
    ("extract", True): ("MTE1", "L0A or L0B", "L1"),
    ("mmad", True): ("M", "L0C", "L0A", "L0B"),
    ("move_split", True): ("FIX", "UB", "L0C"),
    ("insert", False): ("MTE3", "L1", "UB"),
    ("ramp", False): ("", "UB"),
    ("fused", False): ("V", "UB"),
    **{(op, False): ("V", *["UB"] * (1 + count)) for op, count in VECTOR_ARITY.items()},
}
OPERATIONS = tuple(dict.fromkeys(op for op, _ in _ROUTES))


def pipe_of(op: str, on_cube: bool) -> str:
    return _ROUTES.get((op, on_cube), ("",))[0]


def faults(instruction: Instruction, on_cube: bool, point_to_point: bool) -> Iterator[str]:
    """Why no core could run it. Only the first can be relied on."""
    op, core = instruction.op, "the cube core" if on_cube else "a vector core"
    if instruction.dst is None:
        yield from _of_synchronisation(instruction, on_cube, point_to_point, core)
        return
    if (op, on_cube) not in _ROUTES:
        yield f"{core} has no {op}"
    if instruction.quant not in MODES:
        yield f"Fixpipe has no mode {instruction.quant!r}"
    spaces = list(_ROUTES[op, on_cube][1:])
    if instruction.scalar is not None:
        mode = MODES[instruction.quant]
        if op not in _TAKE_NUMBER and not (instruction.pipe == "FIX" and mode.scaled and not mode.per_column):
            yield f"{op} takes no number"
        spaces = spaces[:-1] if op in _TAKE_NUMBER else spaces
    elif op in ("tri", "fill"):
        yield f"{op} takes a number"
    if op == "fused":
        spaces *= len(instruction.operands)
        if instruction.function is None:
            yield "fused ends in its function, as fn=NAME:CYCLES:RESULTS"
    spaces += [GLOBAL] * (instruction.quant.startswith("V") and instruction.pipe == "FIX")
    if len(spaces) != len(instruction.operands):
        yield f"{op} takes {len(spaces)} operands here, the destination first, not {len(instruction.operands)}"
    for number, (operand, space) in enumerate(zip(instruction.operands, spaces, strict=True)):
        if (GLOBAL if operand.is_global else operand.space) not in space.split(" or "):
            yield f"on {core}, {op} {'reads from' if number else 'writes to'} {space}, not {operand.space}"
        yield from operand_faults(operand)
    if op != "fused":
        yield from _of_shapes(instruction, instruction.dst)
    if (op, on_cube) == ("store", True) or instruction.quant != "NoQuant":
        yield from _of_conversion(instruction, instruction.dst)


def operand_faults(operand: Operand) -> Iterator[str]:
    name = operand.buffer or operand.space
    if min(operand.rows, operand.cols) < 1 or operand.rows * operand.cols > MAX_ELEMENTS:
        yield f"a matrix has 1 to {MAX_ELEMENTS:,} elements, and this one of {name} is {_shape(operand)}"
    least = operand.stored_shape[operand.layout in ("ND", "DN")]
    if not least <= operand.pitch <= MAX_SIDE:
        yield f"the pitch of {name} must be between {least} and {MAX_SIDE:,}, not {operand.pitch}"
    if abs(operand.address) > MAX_ADDRESS or operand.address % ELEMENT_BYTES[operand.dtype]:
        yield f"{operand.address} is not the address of a {operand.dtype} in {name}"


def _of_synchronisation(instruction: Instruction, on_cube: bool, point_to_point: bool, core: str) -> Iterator[str]:
    op, pipes = instruction.op, pipes_of(on_cube)
    if op in ("set", "wait"):
        named = [(instruction.event[0], ()), (instruction.event[1], (SCALAR_UNIT,))]
    else:
        named = [(instruction.pipe, {"barrier": ("ALL",), "xwait": ("",)}.get(op, ()))]
    for pipe, others in named:
        if pipe not in (*pipes, *others):
            yield f"{core} has the pipes {', '.join(pipes)}, and no {pipe[:20] or 'other'} for {op}"
    ids = MAX_EVENT if op in ("set", "wait") else SECOND_VECTOR * (1 + (on_cube and point_to_point))
    if not 0 <= instruction.flag < ids:
        yield f"the ids of {op} on {core} run from 0 to {ids - 1}, not to {instruction.flag}"


def _of_shapes(instruction: Instruction, dst: Operand) -> Iterator[str]:
    op, sources = instruction.op, instruction.sources
    shapes, (rows, cols) = [(source.rows, source.cols) for source in sources], (dst.rows, dst.cols)
    if op == "mmad":
        fits = shapes == [(rows, shapes[0][1]), (shapes[0][1], cols)]
    elif op == "move_split":
        fits = shapes == [(2 * rows, cols)]
    elif op == "nd_to_nz":
        fits = dst.layout == "NZ" and cols % STRIP == 0 and shapes[0][0] <= rows and shapes[0][1] <= cols
    elif op in ("rowmax", "rowsum"):
        fits = (shapes[0][0], 1) == (rows, cols)
    elif op.startswith("row"):
        fits = shapes == [(rows, cols), (rows, 1), (rows, cols)][: len(shapes)]
    else:  # a second source may be one row for all
        fits = shapes[:1] in ([], [(rows, cols)]) and all(s in ((rows, cols), (1, cols)) for s in shapes[1:])
    if not fits:
        yield f"{op} cannot make {_shape(dst)} from {' and '.join(map(_shape, sources))}"
    if instruction.pipe == "FIX":
        if (sources[0].dtype, sources[0].layout, dst.layout) != ("float32", "NZ", "ND"):
            yield f"{op} takes float32 in NZ from L0C, and writes ND"
    elif instruction.pipe.startswith("MTE") and dst.dtype != sources[0].dtype:
        yield f"{op} does not convert, so it cannot make {dst.dtype} from {sources[0].dtype}"
    elif instruction.pipe in ("V", "M") and any("int" in o.dtype for o in instruction.operands[op == "cast" :]):
        yield f"{op} works on floating-point numbers"
    elif op == "rowfma" and {operand.dtype for operand in sources} not in ({"float16"}, {"float32"}):
        yield "rowfma takes sources that are all float16 or all float32"


def _of_conversion(instruction: Instruction, dst: Operand) -> Iterator[str]:
    """A store from L0C, or a cast that rounds as one does."""
    mode, (source, *scales) = MODES[instruction.quant], instruction.sources
    written = mode.output or "float32"
    if "float32" not in [dtype.name for dtype in mode.sources]:
        yield f"{mode.name} reads int32, which no operation here makes"
    if written != dst.dtype.replace("uint8", "int8"):
        yield f"{instruction.op} with the mode {mode.name} writes {written}, not {dst.dtype}"
    if instruction.pipe != "FIX":
        if mode.per_column:
            yield f"only a store from L0C takes a scale for each column, as {mode.name} does"
        return
    if source.rows > _FIXPIPE_ROWS or source.cols > _FIXPIPE_COLS or source.pitch > _FIXPIPE_PITCH:
        yield f"Fixpipe takes {_FIXPIPE_ROWS} × {_FIXPIPE_COLS} at most, at a pitch of up to {_FIXPIPE_PITCH:,}"
    if any((row.rows, row.dtype) != (1, "float32") for row in scales):
        yield f"the scales of {mode.name} are one row of float32"
    if instruction.scalar is not None and not _SCALES[0] <= abs(instruction.scalar) <= _SCALES[1]:
        yield f"a quant scale must be a normal number in float32, not {instruction.scalar:g}"


def _shape(operand: Operand) -> str:
    return f"{operand.rows} × {operand.cols}"
