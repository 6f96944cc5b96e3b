"""The problem of one of the vendor's attention operators. A profile names neither its layout nor its heads."""

import math
import re
from collections.abc import Iterator, Mapping

from sim.lang.config import Value
from sim.offers.layers import profiled_serving
from sim.offers.layers.profiled_serving import Places
from sim.offers.operators import Argument, Operator, Problem, Unmodelled, half_type

_SERVING = {
    "fusedinferattentionscore": Places(mask=4, row_counts=5, key_counts=6, table=14, prefix=21, rotary=24),
    "increflashattention": Places(mask=4, row_counts=None, key_counts=5, table=13),
}
TYPES = re.compile("|".join(["FlashAttentionScore", *_SERVING]), re.IGNORECASE)

_LAYOUTS = ("BSH", "SBH", "BNSD", "BSND")  # batch, rows, heads, a head's columns, and H = N × D
_POSITION_BIAS, _DROPOUT, _MASK = 3, 4, 6  # among the inputs
_PACKED = Places(_MASK, row_counts=8, key_counts=9)
_ROW_STATE = 8  # the first output holds each row's maximum so many times


def problem_of(operator: Operator, given: Mapping[str, Value]) -> Problem:
    if places := _SERVING.get(operator.type.lower()):
        return profiled_serving.problem_of(operator, places, given)
    if any(each.shape for each in operator.inputs[_PACKED.row_counts : _PACKED.key_counts]):
        return profiled_serving.problem_of(operator, _PACKED, given)
    return _of_training(operator, given)


def _of_training(operator: Operator, given: Mapping[str, Value]) -> Problem:
    """The one reading that all the shapes allow. Of several, the user's constants or else the mask pick one."""
    inputs = [*operator.inputs, *[Argument()] * (_MASK + 1)]
    dtype, mask = half_type(inputs[:3]), inputs[_MASK].shape
    readings = list(_readings(inputs[:3], operator.outputs[0].shape if operator.outputs else ()))
    if not readings:
        raise Unmodelled("whose shapes make no attention in BSH, SBH, BNSD or BSND")
    readings = [
        each for each in readings if all(given.get(name, each[name]) == each[name] for name in each)
    ] or readings
    readings = [each for each in readings if (each["s0"], each["s1"]) == mask[-2:]] or readings
    if unsettled := [name for name in readings[0] if len({each[name] for each in readings}) > 1]:
        raise Unmodelled(f"whose layout is ambiguous, unless {unsettled[0]} is given")
    constants: dict[str, Value] = {**readings[0], "lengths": (), **({"dtype": dtype} if dtype else {})}
    if constants["v_head_size"] == constants["head_size"]:
        constants["v_head_size"] = 0
    differences = {
        "The operator has a mask, and a profile does not say if it is causal: check CAUSAL_MASK.": mask,
        "The operator's position bias is not timed.": inputs[_POSITION_BIAS].shape,
        "The operator's dropout is not timed.": inputs[_DROPOUT].shape,
    }
    return Problem(constants, [note for note, holds in differences.items() if holds])


def _readings(qkv: list[Argument], maxima: tuple[int, ...]) -> Iterator[dict[str, int]]:
    for layout in (each for each in _LAYOUTS if all(len(tensor.shape) == len(each) for tensor in qkv)):
        q, k, v = (dict(zip(layout, tensor.shape, strict=True)) for tensor in qkv)
        heads = q.get("N") or math.prod(maxima) // (q["B"] * q["S"] * _ROW_STATE)
        stated = (q["B"], heads, q["S"], _ROW_STATE)
        if not heads or maxima not in (stated, (math.prod(stated),)):
            continue
        size = q.get("D") or q["H"] // heads
        kv_heads = k.get("N") or k["H"] // max(size, 1)
        if not (size and kv_heads):
            continue
        v_size = v.get("D") or v["H"] // kv_heads
        wanted = ((heads, q["S"], size), (kv_heads, k["S"], size), (kv_heads, k["S"], v_size))
        sides = ({"B": q["B"], "N": n, "S": s, "D": d, "H": n * d} for n, s, d in wanted)
        if all(a.items() <= b.items() for a, b in zip((q, k, v), sides, strict=True)) and heads % kv_heads == 0:
            sizes = {"s0": q["S"], "s1": k["S"], "head_size": size, "v_head_size": v_size}
            yield {"batch": q["B"], "heads": heads, "kv_heads": kv_heads, **sizes}
