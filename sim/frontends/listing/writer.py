"""Writes a listing that loses nothing. `reader` reads it back."""

import dataclasses
import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote_plus

from sim.chips import presets
from sim.frontends.listing.versions import USUAL, names_any_pipe, version_for
from sim.lang.config import Config
from sim.program.instructions import CORES, ELEMENT_BYTES, STRIP, Instruction, Operand
from sim.program.program import Program
from sim.program.spelling import option_words, spell_instruction

HEADER = "#:"
TYPE_NAMES = {
    **{"float32": "f32", "float16": "f16", "bfloat16": "bf16"},
    "float8_e4m3fn": "f8",
    **{name: name[0] + str(8 * size) for name, size in ELEMENT_BYTES.items() if "int" in name},
}


def full_listing(program: Program, block: int) -> Iterator[str]:
    for key, value in _header(program, block):
        if usual := USUAL.get(key):
            value = {name: given for name, given in value.items() if name not in usual or given != usual[name]}
        yield f"{HEADER} {key} {json.dumps(value)}"
    for core, name in enumerate(CORES):
        yield f"[{name}]"
        stream = program.stream(block, core)
        for call in range(len(stream.calls)):
            template = stream.template(call)
            place = f"in={quote_plus(template.stage)}:{stream.tile(call)}:{stream.sub(call)}"
            for position, instruction in enumerate(template.instructions):
                if instruction.dst is None:
                    yield spell_instruction(instruction) + f" by={quote_plus(instruction.library)}" * bool(
                        instruction.library
                    )
                else:
                    yield f"{_spell_in_full(stream.instruction(call, position))} {place}"


def _header(program: Program, block: int) -> Iterator[tuple[str, Any]]:
    config, chip = program.origin, program.chip
    yield "format_version", version_for(program)
    if isinstance(config, Config):
        yield "kernel", {"name": config.kernel, "constants": config.as_dict()}
    yield "chip", {"name": chip.name} | ({} if chip in presets() else chip.values())
    switches = {"unit_flag": program.unit_flag, "point_to_point": program.point_to_point}
    switches["any_pipe"] = names_any_pipe(program)
    yield "launch", {"block": program.first_block + block, **switches, "cores": program.cores}
    yield "stages", program.stages
    yield "capacities", dict(program.capacities)
    later = program.second_phase is not None and block >= program.second_phase
    for name, tensor in program.tensors.items():
        given = tensor.given or later
        yield "tensor", {"name": name, "nbytes": tensor.nbytes, "given": given, "from_hbm": tensor.from_hbm}
    yield from (("buffer", dataclasses.asdict(region)) for region in program.regions)
    yield from (("flag", {"id": number, **flag._asdict()}) for number, flag in program.flags.items())
    for name, ring in program.rings.items():
        credit = -1 if ring.credit_flag is None else ring.credit_flag
        yield "ring", {"name": name, **ring._asdict(), "region": ring.region.name, "credit_flag": credit}
    yield from (("assumption", assumption._asdict()) for assumption in program.assumptions)


def _spell_in_full(instruction: Instruction) -> str:
    words = [instruction.op, *map(_spell_operand, instruction.named)]
    if function := instruction.function:
        words.append(f"fn={quote_plus(function.name)}:{function.cycles!r}:{len(instruction.writes)}")
    words += option_words(instruction)
    return " ".join(words + ([] if instruction.scalar is None else [repr(instruction.scalar)]))


def _spell_operand(operand: Operand) -> str:
    """space@byte:rows x cols:type:layout, pitch/strip:buffer"""
    buffer = f":{quote_plus(operand.buffer)}" if operand.buffer not in ("", operand.space) else ""
    form = f"{operand.rows}x{operand.cols}:{TYPE_NAMES[operand.dtype]}:{operand.layout}{operand.pitch}"
    form += f"/{operand.strip}" * (operand.strip != STRIP)
    return f"{operand.space}@{operand.address}:{form}{buffer}"
