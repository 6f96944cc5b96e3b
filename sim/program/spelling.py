"""A block's instruction streams as text, one instruction a line."""

from collections.abc import Iterator

from sim.program.instructions import CORES, SCALAR_UNIT, Instruction, Operand
from sim.program.operations import OPERATIONS
from sim.program.program import Program


def listing(program: Program, block: int) -> Iterator[str]:
    for core, name in enumerate(CORES):
        yield f"[{name}]"
        yield from map(spell_instruction, program.stream(block, core))


def spell_instruction(instruction: Instruction) -> str:
    op = instruction.op
    if op in ("set", "wait"):
        words = [*instruction.event, str(instruction.flag)]
    elif op in ("xset", "xwait"):
        words = [instruction.pipe or SCALAR_UNIT * (op == "xset"), str(instruction.flag)]
    elif op == "barrier":
        words = [instruction.pipe]
    else:
        words = [spell_operand(operand) for operand in instruction.named]
    if instruction.function:
        words.insert(0, instruction.function.name)
    if op == "extract":
        words[1] = words[1].partition(":")[0]
    words += [word for word in option_words(instruction) if word != "round"]  # which is how a plain `cvt` rounds
    if instruction.scalar is not None:
        words.append(f"{instruction.scalar:.4g}")
    return " ".join(filter(None, [op, *words]))


def option_words(instruction: Instruction) -> list[str]:
    words = [instruction.quant] * (instruction.quant != "NoQuant") + ["relu"] * instruction.relu
    if instruction.dst and "init" in OPERATIONS[instruction.op].options:
        words = ["init" if instruction.init else "acc", "final" if instruction.final else "partial"]
    return words + ["atomic"] * instruction.adds + list(instruction.modes)


def spell_operand(operand: Operand) -> str:
    place = f"{operand.space}@{operand.address}"
    return place if operand.is_global else f"{place}:{operand.rows}x{operand.cols}"
