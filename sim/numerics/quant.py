"""Fixpipe's casts and quant modes, and the 64-bit quant word that steers them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sim.numerics.dtypes import dtype_named
from sim.numerics.fixpipe_archs import UNITS
from sim.numerics.rounding import narrow
from sim.support.errors import InputError, suggestion

_F32, _I32 = np.dtype(np.float32), np.dtype(np.int32)

# The fields of a quant word.
_SCALE_MASK = 0xFFFF_E000  # An fp32 without its low 13 bits.
_SHIFT_AT = 32  # 4 bits: the shift, less one.
_SHIFT_ON_AT = 36
_OFFSET_AT = 37  # 9 bits, two's complement.
_SIGNED_AT = 46
_OFFSET_RANGE = (-256, 255)


@dataclass(frozen=True)
class QuantMode:
    name: str
    sources: tuple[np.dtype[Any], ...]
    output: str | None  # None keeps the source's type. The quant word may turn int8 into uint8.
    scaled: bool = True
    per_column: bool = False
    c310_only: bool = False


_SCALAR_MODES = [
    QuantMode("NoQuant", (_F32, _I32), None, scaled=False),
    QuantMode("F322F16", (_F32,), "float16", scaled=False),
    QuantMode("F322BF16", (_F32,), "bfloat16", scaled=False),
    QuantMode("DEQF16", (_I32,), "float16"),
    QuantMode("REQ8", (_I32,), "int8"),
    QuantMode("QF322B8_PRE", (_F32,), "int8"),
    QuantMode("QF322F16_PRE", (_F32,), "float16", c310_only=True),
    QuantMode("QF322BF16_PRE", (_F32,), "bfloat16", c310_only=True),
    QuantMode("QF322F32_PRE", (_F32,), "float32", c310_only=True),
    QuantMode("QF322FP8_PRE", (_F32,), "float8_e4m3fn", c310_only=True),
    QuantMode("QS322BF16_PRE", (_I32,), "bfloat16", c310_only=True),
]
_PER_COLUMN_MODES = [replace(m, name=f"V{m.name}", per_column=True) for m in _SCALAR_MODES if m.scaled]
MODES = {mode.name: mode for mode in _SCALAR_MODES + _PER_COLUMN_MODES}
_BY_UPPER_NAME = {name.upper(): mode for name, mode in MODES.items()}


def quant_mode(name: str) -> QuantMode:
    """The mode with the vendor's name, in any letter case."""
    text = str(name)[:40]
    if mode := _BY_UPPER_NAME.get(text.upper()):
        return mode
    if "HIF" in text.upper():
        raise InputError(f"{text} writes hifloat8, which is not simulated; QF322FP8_PRE writes fp8 e4m3")
    raise InputError(f"there is no quant mode {text!r}.{suggestion(text, MODES)}")


def mode_for(source: str, output: str, *, scaled: bool = False, per_column: bool = False) -> str:
    """The mode that turns accumulators of one type into another."""
    wanted = ("int8" if output == "uint8" else output, scaled or per_column, per_column)
    for mode in MODES.values():
        if (
            source in [each.name for each in mode.sources]
            and (mode.output or source, mode.scaled, mode.per_column) == wanted
        ):
            return mode.name
    raise InputError(f"Fixpipe cannot turn {source} into {output} {'with' if wanted[1] else 'without'} a scale")


def supports(arch: int, mode: str, source: DTypeLike | None = None) -> bool:
    """Whether this arch's Fixpipe has the mode: for any accumulator type, or for `source`."""
    spec, unit = quant_mode(mode), UNITS.get(arch)
    if unit is None or (spec.c310_only and not unit.c310):
        return False
    sources = [dtype for dtype in spec.sources if source is None or dtype == source]
    return any(unit.writes(spec.output or dtype.name) for dtype in sources)


def modes_for(arch: int, source: DTypeLike = np.float32) -> list[QuantMode]:
    """The modes that this arch offers for accumulators of this type."""
    return [mode for mode in MODES.values() if supports(arch, mode.name, source)]


def output_dtype(mode: str, words: ArrayLike | None = None, *, source: DTypeLike = np.float32) -> np.dtype[Any]:
    """The type that a mode writes. Quant words choose between int8 and uint8; without them it is int8."""
    output = quant_mode(mode).output
    if output is None:
        return np.dtype(source)
    if output != "int8" or words is None:
        return dtype_named(output)
    signed = _field(as_words(words), _SIGNED_AT, 1)
    if signed.any() != signed.all() and signed.size:
        raise InputError("the quant words disagree on bit 46: some ask for int8 and some for uint8")
    return np.dtype(np.int8 if signed.all() else np.uint8)


def quant_word(scale: ArrayLike, *, offset: ArrayLike = 0, signed: bool = True, shift: int = 0) -> Any:
    """Pack a quant word: an int, or a uint64 array when `scale` or `offset` has a value for each column.

    `offset` and `signed` apply to 8-bit integer outputs, and `shift` (1 to 16 bits) to int32 on arch 2201.
    The scale keeps 10 bits of mantissa, so 0.1 acts as 0.0999755859375: see `effective_scale`.
    """
    try:
        with np.errstate(over="ignore"):
            scales, offsets = np.broadcast_arrays(np.asarray(scale, np.float32), offset)
    except (TypeError, ValueError, OverflowError):
        raise InputError("scale and offset must be numbers, or arrays of one length") from None
    _check_scales(scales)
    low, high = _OFFSET_RANGE
    if offsets.dtype.kind not in "iu" or ((offsets < low) | (offsets > high)).any():
        raise InputError(f"a quant offset must be a whole number from {low} to {high}")
    if not isinstance(shift, int | np.integer) or not 0 <= shift <= 16:
        raise InputError(f"a quant shift must be a whole number from 0 to 16, not {shift!r}")

    words = scales.view(np.uint32).astype(np.int64) & _SCALE_MASK
    words |= (offsets.astype(np.int64) & 0x1FF) << _OFFSET_AT | bool(signed) << _SIGNED_AT
    if shift:
        words |= (int(shift) - 1) << _SHIFT_AT | 1 << _SHIFT_ON_AT
    return words.astype(np.uint64) if words.ndim else int(words)


def effective_scale(word: ArrayLike) -> Any:
    """The scale that a word applies, which keeps 10 bits of mantissa: a float, or an array for an array."""
    scales = _scales(as_words(word))
    return scales if scales.ndim else float(scales)


def fixpipe_scale(scale: ArrayLike) -> NDArray[np.float64]:
    """A scale as Fixpipe applies it, with 10 bits of mantissa."""
    return np.asarray(effective_scale(quant_word(scale)), np.float64)


def as_words(words: ArrayLike) -> NDArray[np.uint64]:
    try:
        array = np.asarray(words)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "iu" or (array < 0).any():
        raise InputError("a quant word is a 64-bit unsigned integer; quant_word(scale) packs one")
    return array.astype(np.uint64)


def convert(
    x: NDArray[Any],
    mode: QuantMode,
    words: NDArray[np.uint64] | None,
    *,
    relu: bool,
    shifts: bool,
    saturate: bool,
) -> NDArray[Any]:
    """What Fixpipe makes of accumulators `x`. The words run along the last axis; unscaled modes take None."""
    dtype = output_dtype(mode.name, words, source=x.dtype)
    if relu:
        x = np.maximum(x, 0)
    if words is not None:
        if shifts and x.dtype == _I32:
            x = _shifted(x, words)
        scales = _scales(words)
        _check_scales(scales)
        with np.errstate(all="ignore"):
            x = x.astype(np.float32, copy=False) * scales
        if mode.output == "int8":
            return _to_byte(x, words, dtype)
    return x if x.dtype == dtype else narrow(x, dtype, saturate=saturate)


def _shifted(x: NDArray[Any], words: NDArray[np.uint64]) -> NDArray[Any]:
    int16 = np.iinfo(np.int16)
    shifted = np.clip(x >> (_field(words, _SHIFT_AT, 4) + 1), int16.min, int16.max)
    return np.where(_field(words, _SHIFT_ON_AT, 1), shifted, x)


def _to_byte(y: NDArray[Any], words: NDArray[np.uint64], dtype: np.dtype[Any]) -> NDArray[Any]:
    offsets = (_field(words, _OFFSET_AT, 9) ^ 256) - 256
    # The rounded value saturates to the offset's 9 bits before the two are added.
    whole = np.clip(np.rint(np.nan_to_num(y)), *_OFFSET_RANGE).astype(np.int32)
    limits = np.iinfo(dtype)
    return np.asarray(np.clip(whole + offsets, limits.min, limits.max), dtype)


def _field(words: NDArray[np.uint64], at: int, width: int) -> NDArray[np.int32]:
    return np.asarray(words >> at & (1 << width) - 1).astype(np.int32)


def _scales(words: NDArray[np.uint64]) -> NDArray[np.float32]:
    return np.asarray(words & _SCALE_MASK).astype(np.uint32).view(np.float32)


def _check_scales(scales: NDArray[np.float32]) -> None:
    subnormal = (scales != 0) & (np.abs(scales) < np.finfo(np.float32).smallest_normal)
    if (bad := subnormal | ~np.isfinite(scales)).any():
        raise InputError(f"a quant scale must not be inf, NaN or subnormal in fp32, and {scales[bad][0]} is")
