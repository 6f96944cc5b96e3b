"""Whether an instruction exists: its core, pipes, spaces and operands. One that does may still break a limit."""

from collections.abc import Iterator

from sim.numerics.quant import MODES
from sim.program.instructions import (
    CUBE_PIPES,
    ELEMENT_BYTES,
    EVERY,
    IN_STRIPS,
    PAIR,
    SCALAR_UNIT,
    SCALE_TABLE,
    SECOND_VECTOR,
    VECTOR_PIPES,
    Instruction,
    Operand,
    pipes_of,
)
from sim.program.operations import OPERATIONS
from sim.program.row import GLOBAL
from sim.program.signatures import spell_shape

MAX_SIDE, MAX_ADDRESS = 2**24, 2**42
MAX_ELEMENTS = 2**22  # of one matrix: many times what any on-chip buffer holds
_STRIPS = (4, 8, 16, 32)  # 32 bytes of each type
_MOST_CORES = 2048


def faults(instruction: Instruction, on_cube: bool, point_to_point: bool, any_pipe: bool = False) -> Iterator[str]:
    """Why no core could run it. Only the first can be relied on.

    With `any_pipe`, a signal may name the scalar unit or the other kind of core's pipes, as C++ for both kinds does.
    """
    op, core = instruction.op, "the cube core" if on_cube else "a vector core"
    if instruction.dst is None:
        yield from _of_synchronisation(instruction, on_cube, point_to_point, any_pipe, core)
        return
    operation = OPERATIONS[op]
    if on_cube not in operation.routes:
        yield f"{core} has no {op}"
    if instruction.quant not in MODES:
        yield f"Fixpipe has no mode {instruction.quant!r}"
    spaces, mode = list(operation.routes[on_cube].spaces), MODES[instruction.quant]
    for word in instruction.modes:
        if word not in operation.modes or instruction.modes.count(word) > 1:
            yield f"{op} cannot take the mode {word[:40]!r}" + " twice" * (word in operation.modes)
    if "vec1" in instruction.modes and instruction.dst.space != "UB":
        yield f"only a move to UB can go to vec1, not one to {instruction.dst.space}"
    if instruction.scalar is None and operation.number == "must":
        yield f"{op} takes a number"
    elif instruction.scalar is not None and operation.number:
        del spaces[len(spaces) - (operation.number != "also") :]
    elif instruction.scalar is not None and not (instruction.pipe == "FIX" and mode.scaled and not mode.per_column):
        yield f"{op} takes no number"
    if "function" in operation.options:
        spaces *= len(instruction.operands)
        if instruction.function is None:
            yield f"{op} ends in its function, as fn=NAME:CYCLES:RESULTS"
    spaces += [f"{GLOBAL}|{SCALE_TABLE}"] * (mode.per_column and instruction.pipe == "FIX")
    if operation.optional and len(instruction.operands) > len(spaces):
        spaces.append(operation.optional)
    if len(spaces) != len(instruction.operands):
        yield f"{op} takes {len(spaces)} operands here, the destination first, not {len(instruction.operands)}"
    for number, (operand, space) in enumerate(zip(instruction.operands, spaces, strict=True)):
        if (GLOBAL if operand.is_global else operand.space) not in space.split("|"):
            wanted = space.replace("|", " or ").replace(GLOBAL, "global memory")
            verb = "reads from" if number or not instruction.writes else "writes to"
            yield f"on {core}, {op} {verb} {wanted}, not {operand.space}"
        yield from operand_faults(operand)
    if scratch := instruction.scratch:
        if scratch.space != "UB":
            yield f"the scratch tile of {op} lies in UB, not in {scratch.space}"
        yield from operand_faults(scratch)
    yield from filter(None, (check(instruction) for check in operation.checks))


def operand_faults(operand: Operand) -> Iterator[str]:
    name = operand.buffer or operand.space
    if min(operand.rows, operand.cols) < 0 or operand.rows * operand.cols > MAX_ELEMENTS:
        yield f"a matrix has 1 to {MAX_ELEMENTS:,} elements, and this one of {name} is {spell_shape(operand)}"
    if operand.strip not in _STRIPS:
        yield f"a strip has {', '.join(map(str, _STRIPS[:-1]))} or {_STRIPS[-1]} columns, not {operand.strip}"
    least = operand.stored_shape[operand.layout not in IN_STRIPS]
    if not least <= operand.pitch <= MAX_SIDE:
        yield f"the pitch of {name} must be between {least} and {MAX_SIDE:,}, not {operand.pitch}"
    if abs(operand.address) > MAX_ADDRESS or (operand.is_global and operand.address % ELEMENT_BYTES[operand.dtype]):
        yield f"{operand.address} is not the address of a {operand.dtype} in {name}"


def _of_synchronisation(
    instruction: Instruction, on_cube: bool, point_to_point: bool, any_pipe: bool, core: str
) -> Iterator[str]:
    op, pipes, modes = instruction.op, pipes_of(on_cube), instruction.modes
    if op in ("set", "wait"):
        named = [(instruction.event[0], ()), (instruction.event[1], (SCALAR_UNIT,))]
    else:
        named = [(instruction.pipe, {"barrier": ("ALL",), "xwait": ("",)}.get(op, ()))]
    allowed = (*CUBE_PIPES, *VECTOR_PIPES, SCALAR_UNIT, "") if any_pipe else pipes
    for pipe, others in named:
        if pipe not in (*allowed, *others):
            yield f"{core} has the pipes {', '.join(pipes)}, and no {pipe[:20] or 'other'} for {op}"
    if modes and (op not in ("xset", "xwait") or modes not in [(EVERY,), *[(PAIR,)] * (not on_cube)]):
        yield f"{op} on {core} cannot take the mode {' '.join(modes)[:40]!r}"
    if (cores := instruction.scalar) is not None and (modes != (EVERY,) or not 1 <= cores <= _MOST_CORES):
        yield f"only a flag among {EVERY} core says how many take part, from 1 to {_MOST_CORES:,}"
    ids = SECOND_VECTOR * (1 + (on_cube and point_to_point and not modes))
    if op not in ("set", "wait") and not 0 <= instruction.flag < ids:
        yield f"the ids of {op} on {core} run from 0 to {ids - 1}, not to {instruction.flag}"
