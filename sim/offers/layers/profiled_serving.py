"""The problem of the vendor's operators that take a cache or packed sequences.

A profile holds shapes and types. It lacks the layout and the count of heads, which are attributes, and each sequence's
length, which is a tensor's content. The places and layouts are those of the operators' prototypes in CANN.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from sim.lang.config import Value
from sim.offers.operators import Argument, Operator, Problem, Unmodelled, half_type


class Places(NamedTuple):
    """Among the inputs, after Q, K, V and the position bias."""

    mask: int
    row_counts: int | None
    key_counts: int
    table: int | None = None
    prefix: int | None = None
    rotary: int | None = None  # Q's further columns, in latent attention


class _Reading(NamedTuple):
    batch: int
    heads: int
    kv_heads: int
    head_size: int
    v_head_size: int
    s0: int  # if packed, of all sequences together
    s1: int  # or the room for them; if paged, a page's
    is_packed: bool


_POSITION_BIAS = 3
_MOST_HEADS, _WIDEST_HEAD = 256, 576
_ABSORBED = {"kv_heads": 1, "head_size": 576, "v_head_size": 512}
_SHORT_CAUSAL_MASK = (2048, 2048)  # stands for a causal mask or a band of any size
MOST_SPECULATED = 8  # rows
_GIVE_KEYS = "give --s1 or --lengths"

Given = Mapping[str, Any]


def is_absorbed(problem: Given) -> bool:
    """Whether it has the one shape in which the vendor's operator takes latent attention's absorbed form."""
    return all(problem.get(name) == size for name, size in _ABSORBED.items())


def problem_of(operator: Operator, places: Places, given: Given) -> Problem:
    def at(place: int | None) -> tuple[int, ...]:
        return operator.inputs[place].shape if place is not None and place < len(operator.inputs) else ()

    dtype, table, mask = half_type(operator.inputs[:3]), at(places.table), at(places.mask)
    if at(places.prefix):
        raise Unmodelled("with a shared prefix")
    packed = math.prod(at(places.row_counts)) if at(places.row_counts) else 0
    found = _the_reading(operator, table, packed, mask, given)
    rotary = math.prod(at(places.rotary)) * found.head_size // math.prod(at(0)) if at(places.rotary) else 0
    size = found.head_size + rotary
    lengths, notes = _lengths(found, table, bool(at(places.key_counts)), given)
    constants: dict[str, Value] = {
        "batch": found.batch,
        "heads": found.heads,
        "kv_heads": found.kv_heads,
        "head_size": size,
        "v_head_size": 0 if found.v_head_size == size else found.v_head_size,
        "mask_align": "bottom-right",
        **lengths,
    }
    constants |= {"latent": is_absorbed(constants)}
    constants |= {"dtype": dtype} if dtype else {}
    constants |= {"page_size": found.s1} if table else {}
    if not mask:
        constants |= {"causal_mask": False, "window": 0}
    elif constants["s0"] != 1 and "causal_mask" not in given:
        constants["causal_mask"] = is_causal = mask[-2:] == _SHORT_CAUSAL_MASK
        taken = "causal" if is_causal else "hiding nothing"
        notes.append(f"A profile does not say what the operator's mask hides. It is taken as {taken}.")
    notes += ["The operator's position bias is not timed."] * bool(at(_POSITION_BIAS))
    return Problem(constants, notes)


def _the_reading(
    operator: Operator, table: tuple[int, ...], packed: int, mask: tuple[int, ...], given: Given
) -> _Reading:
    """Of those that the shapes allow, the user's constants pick one, or else the mask, or else what is usual."""
    q, k, v = (each.shape for each in [*operator.inputs, Argument(), Argument()][:3])
    sums = operator.outputs[1].shape if operator.outputs[1:] else ()  # one for each head and row
    readings = [each for each in _readings(q, k, v, table, packed) if each.heads <= _MOST_HEADS]
    if not readings:
        raise Unmodelled("whose shapes make no attention in BSH, BNSD, BSND or TND")
    preferences: list[Callable[[_Reading], bool]] = [
        lambda each: sums[1:2] == (each.heads,),
        *(_agrees(name, given) for name in ("head_size", "heads", "kv_heads", "batch", "s0")),
        lambda each: each.is_packed,
        lambda each: (each.s0, each.s1) == mask[-2:],
        lambda each: each.s0 == 1,
        lambda each: each.s0 <= each.s1,
    ]
    for is_preferred in preferences:
        readings = [*filter(is_preferred, readings)] or readings
    if len({*readings}) > 1:
        raise Unmodelled(f"with Q of {' × '.join(map(str, q))}, which does not show its heads: give --heads")
    return readings[0]


def _agrees(name: str, given: Given) -> Callable[[_Reading], bool]:
    return lambda reading: getattr(reading, name) == given.get(name)


def _readings(
    q: tuple[int, ...], k: tuple[int, ...], v: tuple[int, ...], table: tuple[int, ...], packed: int
) -> Iterator[_Reading]:
    for layout, batch, heads, rows, size in _queries(q, packed):
        keys = _keys(k, layout, bool(table))
        kv_heads = keys.get("N") or keys.get("H", 0) // size
        if not kv_heads or heads % kv_heads or _width(keys) != kv_heads * size or size > _WIDEST_HEAD:
            continue
        values = _keys(v, layout, bool(table))
        v_size, rest = divmod(_width(values), kv_heads)
        sequences = table[0] if table else keys.get("B", batch)
        if v_size and not rest and values["S"] == keys["S"] and sequences == batch:
            yield _Reading(batch, heads, kv_heads, size, v_size, rows, keys["S"], layout == "SND")


def _queries(q: tuple[int, ...], packed: int) -> Iterator[tuple[str, int, int, int, int]]:
    """Each layout with its batch, heads, rows and head size. In TND, S is the rows of all sequences."""
    if len(q) == len("BNSD"):
        yield "BNSD", q[0], q[1], q[2], q[3]
        yield "BSND", q[0], q[2], q[1], q[3]
    elif len(q) == len("BSH"):
        if 0 < packed <= q[0]:
            yield "SND", packed, q[1], q[0], q[2]
        sizes = (size for size in range(16, _WIDEST_HEAD + 1, 8) if q[2] % size == 0)
        yield from (("BSH", q[0], q[2] // size, q[1], size) for size in sizes)


def _keys(shape: tuple[int, ...], layout: str, is_paged: bool) -> dict[str, int]:
    """Of a paged cache, B counts pages and S is a page's keys."""
    if is_paged and len(shape) == len("BNdSd"):  # in fractals
        shape = (*shape[:2], shape[3], shape[2] * shape[4])
    if is_paged:
        layout = "BSH" if len(shape) == len("BSH") else "BNSD"
    return dict(zip(layout, shape, strict=True)) if len(shape) == len(layout) else {}


def _width(keys: Mapping[str, int]) -> int:
    return keys.get("H") or keys.get("N", 0) * keys.get("D", 0)


def _lengths(
    found: _Reading, table: tuple[int, ...], has_counts: bool, given: Given
) -> tuple[dict[str, Value], list[str]]:
    """The rows and keys of each sequence. The room in a cache is never taken for its contents."""
    batch, rows, listed = found.batch, found.s0, given.get("lengths") or ()
    room = table[-1] * found.s1 if table else found.s1
    is_prefill = rows == found.s1 and not table
    if found.is_packed and batch > 1:
        if len(listed) == batch and sum(listed) == rows:
            return {"s0": max(listed), "s1": max(listed), "lengths": listed}, []
        rows, rest = divmod(rows, batch)
        if rest or (rows > MOST_SPECULATED and given.get("s0") != rows):
            raise Unmodelled(f"with {found.s0} rows in {batch} sequences: give --lengths, which add up to that")
    if not table and (not has_counts or (found.is_packed and (batch == 1 or is_prefill))):
        return {"s0": rows, "s1": rows if is_prefill else room, "lengths": ()}, []
    if listed and len(listed) != batch:
        raise Unmodelled(f"with a batch of {batch}, where {len(listed)} lengths are given")
    if listed and rows > MOST_SPECULATED and not is_prefill:
        raise Unmodelled(f"with {rows} new rows after older keys, which take one length: give --s1")
    if keys := max(listed, default=given.get("s1", 0)):
        if keys > room and not is_prefill:
            raise Unmodelled(f"with room for {room} keys in a sequence, where {keys} are given")
        if not is_prefill or (listed and keys <= room):
            return {"s0": rows, "s1": keys, "lengths": listed}, []
    if is_prefill:
        return {"s0": rows, "s1": rows, "lengths": ()}, ["Each sequence is taken to fill its tensors, unpadded."]
    shape = f"{batch} × {found.heads} heads on {found.kv_heads}"
    raise Unmodelled(f"of {shape}, with a cache whose length no profile holds (at most {room}): {_GIVE_KEYS}")
