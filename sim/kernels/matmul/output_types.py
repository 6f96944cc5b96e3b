"""The types that the matmul can write, and Fixpipe's mode for each."""

from typing import NamedTuple

from sim.chips import Chip
from sim.numerics.interpreter import fixpipe_arch
from sim.numerics.quant import quant_mode, supports


class OutputType(NamedTuple):
    dtype: str
    quant: str

    @property
    def scaled(self) -> bool:
        return quant_mode(self.quant).scaled


OUTPUT_TYPES = {
    "fp16": OutputType("float16", "F322F16"),
    "bf16": OutputType("bfloat16", "F322BF16"),
    "fp32": OutputType("float32", "NoQuant"),
    "int8": OutputType("int8", "QF322B8_PRE"),
    "uint8": OutputType("uint8", "QF322B8_PRE"),
    "fp8": OutputType("float8_e4m3fn", "QF322FP8_PRE"),
    "scaled-fp16": OutputType("float16", "QF322F16_PRE"),
    "scaled-bf16": OutputType("bfloat16", "QF322BF16_PRE"),
    "scaled-fp32": OutputType("float32", "QF322F32_PRE"),
}


def offered_outputs(chip: Chip) -> list[str]:
    return [name for name, output in OUTPUT_TYPES.items() if supports(fixpipe_arch(chip.arch), output.quant)]
