"""Tables of the chips, the operations and Fixpipe's modes."""

from collections.abc import Callable, Iterable

from docs.tables.markdown import code, table
from sim.chips import Chip, preset, presets
from sim.chips.catalog import archs
from sim.numerics.quant import MODES, supports
from sim.program import limits
from sim.program.instructions import ELEMENT_BYTES, ON_CHIP, Instruction, Operand
from sim.program.operations import OPERATIONS, is_estimated

_SHORT = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16", "float8_e4m3fn": "fp8"}
_FAMILIES = {
    "floats": limits.FLOATS,
    "signed": limits.SIGNED,
    "unsigned": limits.UNSIGNED,
    "bytes": limits.BYTES,
    "longs": limits.LONGS,
}
_TYPE_OF = {"mask": "uint8", "indices": "int32"}  # whatever the other operands are
_OF_MIXED_TYPES = ("cvt", "cast", "mmad", "move", "move_split", "fused")


def chips() -> str:
    rows = []
    for chip in map(preset, archs()):
        others = sum(each.arch == chip.arch for each in presets()) - 1
        products = chip.name + f" and {others} more" * bool(others)
        sizes = [chip.capacity(space) // 1024 for space in ON_CHIP]
        rows.append([chip.arch, products, "yes" if chip.split else "no", *sizes])
    return table(["Arch", "Products", "Split", *ON_CHIP], rows)


def _instruction(op: str, dtypes: Iterable[str], on_cube: bool = False) -> Instruction:
    """On the vector cores, if they have the operation and the cube is not asked for."""
    routes = OPERATIONS[op].routes
    route = routes.get(on_cube) or routes[not on_cube]
    dst, *sources = (
        Operand(space.split("|")[0], 0, 16, 16, dtype, 16, "ND")
        for space, dtype in zip(route.spaces, dtypes, strict=False)
    )
    return Instruction(op, route.pipe, dst, tuple(sources))


def _takes(instruction: Instruction, chip: Chip) -> bool:
    own = OPERATIONS[instruction.op].limits
    return not any(reason(instruction, chip) for rule, reason in own if rule in ("type", "no-such-operation"))


def _spelled(dtypes: Iterable[str]) -> str:
    given = list(dtypes)
    families = [name for name, family in _FAMILIES.items() if {*family} <= {*given}]
    others = [each for each in given if not any(each in _FAMILIES[name] for name in families)]
    return ", ".join([*families, *(_SHORT.get(each, each) for each in others)])


def _types(instruction_of: Callable[[str], Instruction]) -> tuple[str, ...]:
    """Those that A2 takes, and those that A5 adds or lacks."""
    old, new = ([each for each in ELEMENT_BYTES if _takes(instruction_of(each), preset(chip))] for chip in ("A2", "A5"))
    lacked = _spelled(each for each in old if each not in new)
    return _spelled(old), _spelled(each for each in new if each not in old) + f"lacks {lacked}" * bool(lacked)


def _grouped(titles: list[str], facts: Callable[[str], tuple[str, ...]], ops: Iterable[str]) -> str:
    """A row for all operations with the same facts, if they have any."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for op in ops:
        groups.setdefault(facts(op), []).append(op)
    return table(titles, ([code(*names), *cells] for cells, names in groups.items() if any(cells)))


def types() -> str:
    def facts(op: str) -> tuple[str, ...]:
        names = OPERATIONS[op].parameters.split()
        return _types(lambda dtype: _instruction(op, [_TYPE_OF.get(name, dtype) for name in names]))

    typed = [op for op, row in OPERATIONS.items() if row.limits and op not in _OF_MIXED_TYPES]
    return _grouped(["Operation", "A2/A3", "A5 adds"], facts, typed)


def conversions() -> str:
    def targets(source: str) -> tuple[str, ...]:
        return _types(lambda dtype: _instruction("cvt", [dtype, source]))

    rows = ([_spelled([source]), *targets(source)] for source in ELEMENT_BYTES if any(targets(source)))
    return table(["From", "To, on A2/A3", "A5 adds"], rows)


def library() -> str:
    def facts(op: str) -> tuple[str, ...]:
        row = OPERATIONS[op]
        return "before reading `x`" if row.sheltered else row.barrier, "yes" * bool(row.scratch)

    return _grouped(["Operation", "Barrier on V", "Takes a scratch tile"], facts, OPERATIONS)


def estimates() -> str:
    def facts(op: str) -> tuple[str, ...]:
        on_vector, on_cube = (_instruction(op, ["float32"] * 4, on_cube) for on_cube in (False, True))
        if is_estimated(on_vector, preset("A2")):
            return ("every chip",)
        return ("A5" if is_estimated(on_vector, preset("A5")) else "the cube" * is_estimated(on_cube, preset("A2")),)

    return _grouped(["Operation", "Estimated on"], facts, OPERATIONS)


def fixpipe_modes() -> str:
    rows = (
        [
            code(name),
            _spelled(each.name for each in mode.sources),
            _spelled([mode.output or "the same"]),
            "yes" if mode.scaled else "no",
            ", ".join(str(arch) for arch in archs() if supports(arch, name)),
        ]
        for name, mode in MODES.items()
        if not mode.per_column
    )
    return table(["Mode", "From", "To", "Scaled", "Archs"], rows)


TABLES: dict[str, Callable[[], str]] = {
    "chips": chips,
    "types": types,
    "conversions": conversions,
    "library": library,
    "estimates": estimates,
    "fixpipe-modes": fixpipe_modes,
}
