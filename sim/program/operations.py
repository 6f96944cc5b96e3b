"""The table of operations. The language, the checker, the engine, the interpreter and listings all read its rows."""

from sim.chips import Chip
from sim.program import costs, limits, meanings
from sim.program import signatures as takes
from sim.program.instructions import BIAS_TABLE, KEEPS, SCALAR_READ, SCALE_TABLE, UNFLAGGED, Instruction, Operand
from sim.program.limits import BF16, FLOATS, FP8, I8, I32, LONGS, needs, one_type
from sim.program.row import SPREADS, Operation, always
from sim.program.vector_rows import VECTOR_ROWS

_LOADS = (limits.copies, limits.load_layouts, limits.load_rows)
_FROM_L0C = (UNFLAGGED, KEEPS)

OPERATIONS: dict[str, Operation] = {
    "load": Operation(
        "dst src", meanings.copy, costs.load, _LOADS, on_cube="MTE2 L1 global", on_vector="MTE2 UB global"
    ),
    "load_padded": Operation(
        "dst src number",
        meanings.padded_copy,
        costs.load,
        _LOADS,
        (takes.WIDENS,),
        on_cube="MTE2 L1 global L1",
        on_vector="MTE2 UB global UB",
        number="must",
    ),
    "store": Operation(
        "dst src",
        meanings.converted,
        costs.store,
        (limits.copies, limits.store_layouts, limits.store_size, limits.quant_mode, limits.atomic_type),
        (takes.ALIKE, takes.conversion),
        on_cube="FIX global L0C",
        on_vector="MTE3 global UB",
        options=("quant", "relu", "adds"),
        modes=("word", *_FROM_L0C),
    ),
    "extract": Operation(
        "dst src",
        meanings.copy,
        costs.move,
        (limits.extract_types, limits.from_strips, limits.table_row),
        on_cube=f"MTE1 L0A|L0B|{BIAS_TABLE} L1",
        on_vector=None,
    ),
    "extract_scales": Operation(
        "dst src",
        meanings.copy,
        costs.move,
        (one_type(LONGS), limits.table_row),
        on_cube=f"FIX {SCALE_TABLE} L1",
        on_vector=None,
    ),
    "mmad": Operation(
        "dst left right",
        meanings.mmad,
        costs.mmad,
        (limits.mmad_types, limits.into_accumulator, limits.mmad_sides),
        (takes.PRODUCT,),
        on_cube="M L0C L0A L0B",
        on_vector=None,
        optional=BIAS_TABLE,
        options=("init", "final"),
        modes=(UNFLAGGED,),
        accumulates=lambda instruction: not instruction.init,
    ),
    "move": Operation(
        "dst src",
        meanings.moved,
        costs.move_whole,
        (limits.path_to_ub, limits.from_accumulator, limits.quant_mode),
        (takes.ALIKE, takes.conversion),
        on_cube="FIX L1|UB L0C",
        on_vector=None,
        options=("quant", "relu"),
        modes=("vec1", "word", *_FROM_L0C),
    ),
    "move_split": Operation(
        "dst src",
        meanings.split,
        costs.move,
        (needs("direct_paths"), limits.from_accumulator, limits.unscaled, limits.quant_mode),
        (takes.halved, lambda each: None if each.quant == "NoQuant" else takes.conversion(each)),
        on_cube="FIX UB L0C",
        on_vector=None,
        options=("quant", "relu"),
        modes=("columns", *_FROM_L0C),
        writes_both_halves=True,
    ),
    "insert": Operation(
        "dst src",
        meanings.copy,
        costs.move,
        (needs("direct_paths"), one_type(FLOATS + BF16 + FP8 + I8 + I32), limits.same_layout, limits.insert_rows),
        on_vector="MTE3 L1 UB",
    ),
    **VECTOR_ROWS,
    SCALAR_READ: Operation(
        "x",
        lambda *_: iter(()),
        costs.scalar,
        (),
        on_cube="S global",
        on_vector="S UB|global",
        accumulates=always,
        any_address=True,
        estimated=always,
    ),
    "scalar_write": Operation(
        "x",
        meanings.filled,
        costs.scalar,
        (),
        on_cube="S global",
        on_vector="S UB|global",
        number="also",
        any_address=True,
        estimated=always,
    ),
}
_LIMITS = {op: row.limits for op, row in OPERATIONS.items()}
_LIMITS |= {"set": (limits.event_id,), "wait": (limits.event_id,), "barrier": (limits.vector_barrier,)}


def pipe_of(op: str, on_cube: bool) -> str:
    route = OPERATIONS[op].routes.get(on_cube)
    return route.pipe if route else ""


def cycles(instruction: Instruction, chip: Chip) -> float:
    """The time of an instruction that does work, when nothing competes for bandwidth."""
    return OPERATIONS[instruction.op].cost(instruction, chip)


def is_estimated(instruction: Instruction, chip: Chip) -> bool:
    """Whether it does work for which no source gives the cost."""
    return instruction.dst is not None and OPERATIONS[instruction.op].estimated(instruction, chip)


def reads(instruction: Instruction) -> tuple[Operand, ...]:
    return instruction.operands if OPERATIONS[instruction.op].accumulates(instruction) else instruction.sources


def spreads(instruction: Instruction) -> bool:
    """Whether the library first spreads its column to 32 bytes a row. The caller may have done so already."""
    return OPERATIONS[instruction.op].scratch == SPREADS and instruction.sources[1].cols == 1


def inner_barrier(instruction: Instruction) -> tuple[str, int]:
    """Where the library has a barrier on V, if anywhere, and how many of the first sources are read only after it."""
    row = OPERATIONS[instruction.op]
    if row.scratch == SPREADS and not spreads(instruction):
        return "midway" * (instruction.op == "rowexpdif"), 0
    if costs.multiplies_instead(instruction):
        return "", 0
    return row.barrier, min(row.sheltered, len(instruction.sources))


def broken_limit(instruction: Instruction, chip: Chip) -> tuple[str, str] | None:
    """The first, as its rule and its reason."""
    for rule, reason in _LIMITS.get(instruction.op, ()):
        if why := reason(instruction, chip):
            return rule, why
    for operand in instruction.named if instruction.dst else ():
        if broken := limits.of_operand(operand, OPERATIONS[instruction.op].any_address):
            return broken
    return None


def footprint(instruction: Instruction) -> list[tuple[Operand, bool, int]]:
    """Each operand, whether it is written, and 1 if it is in the second vector core's UB. Reads come first."""
    found = [(source, False, 0) for source in reads(instruction)]
    halves = (0, 1) if OPERATIONS[instruction.op].writes_both_halves else (int("vec1" in instruction.modes),)
    return found + [(result, True, half) for result in instruction.writes for half in halves]
