"""The fused matmul's constants: those of its tiling struct, and of the library that it is built on."""

import math
from typing import Any, NamedTuple

from sim.lang import (
    Constants,
    InputError,
    bf16,
    constant,
    fp16,
    fp32,
)
from sim.program.instructions import STRIP

NORM, MDL, BASIC_BLOCK, IB_SHARE = MODES = ("norm", "mdl", "basic-block", "ib-share")
MAX_SIDE, L0_HALF_ELEMENTS = 2**20, 16384


class OutputType(NamedTuple):
    dtype: str
    quant: str  # Fixpipe's mode
    limits: tuple[float, float] = (-math.inf, math.inf)  # at which it saturates

    @property
    def scaled(self) -> bool:
        return self.quant.startswith("Q")


OUTPUT_TYPES = {
    "fp16": OutputType(fp16, "F322F16"),
    "bf16": OutputType(bf16, "F322BF16"),
    "fp32": OutputType(fp32, "NoQuant"),
    "int8": OutputType("int8", "QF322B8_PRE", (-128, 127)),
    "uint8": OutputType("uint8", "QF322B8_PRE", (0, 255)),
    "fp8": OutputType("float8_e4m3fn", "QF322FP8_PRE", (-448, 448)),
    "scaled-fp16": OutputType(fp16, "QF322F16_PRE", (-65504, 65504)),
    "scaled-bf16": OutputType(bf16, "QF322BF16_PRE"),
    "scaled-fp32": OutputType(fp32, "QF322F32_PRE"),
}


def _optional(label: str, doc: str, group: str = "Variant", **limits: Any) -> Any:
    """A number whose default, 0, has a meaning of its own."""
    return constant(0, label, doc, group, minimum=0, **limits)


def _stride(tensor: str) -> Any:
    doc = f"Elements from one row of {tensor} to the next. 0: dense."
    return _optional(f"stride{tensor.upper()}0", doc, maximum=2 * MAX_SIDE, is_size=True)


def _offset(tensor: str) -> Any:
    return _optional(
        f"offset{tensor.upper()}", f"Elements before the first one of {tensor}.", maximum=2**30, is_size=True
    )


FOREMOST = {
    "m": "Output rows",
    "n": "Output columns",
    "k": "Length of each sum",
    "epilogue": "",
    "out_dtype": "",
    "tile_m": "Rows of a tile",
    "tile_n": "Columns of a tile",
    "tile_k": "Part of K loaded at a time",
    "split_k": "Slices of K",
}


class Matmul(Constants):
    """o = epilogue(x yᵀ) for fp16 x (M × K) and y (N × K), and how it is tiled. A is x, and B is y."""

    m: int = constant(1024, "M", "Rows of x and of the output.", "Problem", maximum=MAX_SIDE)
    n: int = constant(1024, "N", "Rows of y, and columns of the output.", "Problem", maximum=MAX_SIDE)
    k: int = constant(1024, "K", "Columns of x and of y.", "Problem", maximum=MAX_SIDE)
    epilogue: str = constant(
        "none",
        "epilogue",
        "What the vector cores do to the product: add the matrix v, or apply GELU.",
        "Problem",
        choices=("none", "add", "gelu"),
    )
    out_dtype: str = constant(
        "fp16",
        "output type",
        "The 8-bit and scaled types apply the quant scale. fp8 and the scaled ones need arch 3510.",
        "Problem",
        choices=tuple(OUTPUT_TYPES),
    )

    mode: str = constant(
        MDL,
        "mode",
        "How L1 is filled. norm: a transfer for each base block. mdl: one for each panel. "
        "basic-block: as norm, with no tails. ib-share: as norm, and two tiles share an operand that stays in L1.",
        "Tiling",
        choices=MODES,
    )
    tile_m: int = constant(128, "mTile", "Rows of an output tile, and of A in L1.", "Tiling")
    tile_n: int = constant(256, "nTile", "Columns of an output tile, and rows of B in L1.", "Tiling")
    tile_k: int = constant(256, "kTile", "The part of K in one panel of L1.", "Tiling")
    split_k: int = constant(
        1, "splitKSlices", "Tasks into which K is cut. The vector cores then sum their results.", "Tiling", maximum=64
    )
    swizzle_dir: int = constant(
        0, "swizzleDir", "Tiles are dealt in bands of rows (0) or of columns (1).", "Tiling", minimum=0, maximum=1
    )
    swizzle_count: int = constant(3, "swizzleCnt", "Tiles across one band.", "Tiling")
    cores: int = _optional("cores", "Core groups to use. 0: all. The vendor launches 20 (inferred).", "Tiling")

    depth_a1: int = _optional(
        "depthA1", "Base blocks of A that L1 holds. 0: two panels in mdl, else no double buffer.", "Pipeline"
    )
    depth_b1: int = _optional(
        "depthB1", "Base blocks of B that L1 holds. 0: two panels in mdl, else no double buffer.", "Pipeline"
    )
    step_ka: int = _optional("stepKa", "mdl: base blocks along K in a panel of A. 0: kTile.", "Pipeline")
    step_kb: int = _optional("stepKb", "mdl: base blocks along K in a panel of B. 0: kTile.", "Pipeline")
    l0_ping_pong: bool = constant(True, "L0 ping-pong", "L0A and L0B each hold two base blocks.", "Pipeline")
    unit_flag: str = constant(
        "auto",
        "enUnitFlag",
        "Fixpipe overlaps the Mmads next to it. auto: on in norm and ib-share.",
        "Pipeline",
        choices=("auto", "on", "off"),
    )
    workspace_buffers: int = constant(
        2, "workspaceBufferNum", "Slots of each core's ring to the epilogue (inferred).", "Pipeline", maximum=32
    )

    process_m: int = _optional("processM", "Rows of a base block, which is one Mmad. 0: mTile.", is_size=True)
    process_n: int = _optional("processN", "Columns of a base block. 0: nTile.", is_size=True)
    process_k: int = _optional("processK", "The part of K in a base block. 0: what fills half of L0.", is_size=True)
    shuffle_k: int = _optional("shuffleKType", "Unless 0, core i starts at K tile i and wraps around (inferred).")
    workspace_reuse: bool = constant(
        True, "workspaceReuse", "Tiles reach the epilogue through a ring, not a full buffer (inferred).", "Variant"
    )
    p_tiles: int = constant(
        4, "pTiles", "Blocks of 16 rows in one pass of a vector core (inferred). 0: all that fit.", "Variant", minimum=0
    )
    ub_max_bits: int = constant(
        8 * 192 * 1024,
        "ubMaxBitSize",
        "Bits of UB that a vector core's passes may use (inferred). 0: all of it.",
        "Variant",
        minimum=0,
        maximum=2**31,
    )
    tiling_key: int = constant(
        300, "key", "Names the compiled variant, and changes no instruction.", "Variant", minimum=0, maximum=2**53
    )
    shared_operand: str = constant(
        "auto",
        "shared operand",
        "ib-share: the operand that stays in L1. auto: b if it fits, else a.",
        "Variant",
        choices=("auto", "a", "b"),
    )
    single_core_m: int = _optional(
        "singleCoreM", "Rows that a core takes at a time, in place of the swizzle. 0: one tile's.", maximum=MAX_SIDE
    )
    single_core_n: int = _optional(
        "singleCoreN", "Columns that a core takes at a time, in place of the swizzle. 0: one tile's.", maximum=MAX_SIDE
    )
    relu: bool = constant(False, "enableRelu", "Zero the negative products, before any epilogue.", "Variant")
    quant_scale: int = constant(16, "quant scale", "Multiplies the 8-bit and scaled outputs.", "Variant")
    quant_divisor: int = constant(1, "quant divisor", "Divides the quant scale, to make it a fraction.", "Variant")
    quant_per_column: bool = constant(
        False, "per-column scale", "Each column has its own scale, between half of the quant scale and all.", "Variant"
    )
    stride_x: int = _stride("x")
    stride_y: int = _stride("y")
    stride_v: int = _stride("v")
    stride_o: int = _stride("o")
    offset_x: int = _offset("x")
    offset_y: int = _offset("y")
    offset_v: int = _offset("v")
    offset_o: int = _offset("o")

    def __post_init__(self) -> None:
        if str(self.out_dtype).strip().lower().startswith("hif"):
            raise InputError("out_dtype hifloat8 is not simulated; fp8 writes e4m3")
        super().__post_init__()

    @property
    def base_m(self) -> int:
        return self.process_m or min(self.tile_m, L0_HALF_ELEMENTS // STRIP)

    @property
    def base_n(self) -> int:
        return self.process_n or min(self.tile_n, L0_HALF_ELEMENTS // STRIP)

    @property
    def base_k(self) -> int:
        fitting = L0_HALF_ELEMENTS // max(self.base_m, self.base_n) // STRIP * STRIP
        return self.process_k or min(max(fitting, STRIP), self.tile_k)

    @property
    def uses_unit_flag(self) -> bool:
        return self.mode in (NORM, IB_SHARE) if self.unit_flag == "auto" else self.unit_flag == "on"

    @property
    def output(self) -> OutputType:
        return OUTPUT_TYPES[self.out_dtype]

    @property
    def scale(self) -> float:
        return self.quant_scale / self.quant_divisor if self.output.scaled else 1.0

    @property
    def scales_columns(self) -> bool:
        return self.quant_per_column and self.output.scaled

    @property
    def quant_mode(self) -> str:
        return "V" * self.scales_columns + self.output.quant

    @property
    def epilogue_dtype(self) -> str:
        """The vendor's kernel is all fp16. Any other output is worked on in fp32."""
        return fp16 if self.out_dtype == "fp16" else fp32
