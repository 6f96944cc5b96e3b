"""Shorthand for instructions in programs that the tests write directly."""

from sim.program.instructions import Instruction, Operand, set_event, wait_event


def hand_on(source: str, target: str, event_id: int = 0) -> list[Instruction]:
    """Hold the target pipe until the source pipe has finished what precedes."""
    return [set_event(source, target, event_id), wait_event(source, target, event_id)]


def load(dst: Operand, source: Operand) -> Instruction:
    return Instruction("load", "MTE2", dst, (source,))


def store(dst: Operand, source: Operand) -> Instruction:
    return Instruction("store", "FIX" if source.space == "L0C" else "MTE3", dst, (source,))


def extract(dst: Operand, source: Operand) -> Instruction:
    return Instruction("extract", "MTE1", dst, (source,))


def mmad(dst: Operand, left: Operand, right: Operand, init: bool, final: bool) -> Instruction:
    return Instruction("mmad", "M", dst, (left, right), init=init, final=final)


def vector(op: str, dst: Operand, *sources: Operand, scalar: float | None = None) -> Instruction:
    return Instruction(op, "V", dst, sources, scalar)
