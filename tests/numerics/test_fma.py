import json
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim.numerics.fma import fma
from sim.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

DTYPES = {"half": np.float16, "float": np.float32}
ONES = np.ones(4, np.float32)


def rounded_once(a, b, c, dtype):
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    info = np.finfo(dtype)
    # The denominator is a power of two, so this is the floor of log2.
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    spacing = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    nearest = float(round(exact / spacing) * spacing)
    return nearest if abs(nearest) <= float(info.max) else math.copysign(math.inf, nearest)


def assert_rounded_once(a, b, c):
    expected = [rounded_once(*operands, a.dtype) for operands in zip(a, b, c, strict=True)]
    result = fma(a, b, c)
    assert result.dtype == a.dtype
    assert result.tolist() == expected


@pytest.mark.parametrize("width", [16, 32])
@given(data=st.data())
def test_equals_exact_fractions_rounded_once(width, data):
    finite = st.floats(width=width, allow_nan=False, allow_infinity=False)
    triples = data.draw(st.lists(st.tuples(finite, finite, finite), min_size=1))
    assert_rounded_once(*np.array(triples, f"float{width}").T)


@pytest.mark.parametrize("dtype", DTYPES.values())
def test_cancellation_keeps_the_products_low_bits(dtype):
    a, b = np.random.default_rng(0).normal(size=(2, 500)).astype(dtype)
    assert_rounded_once(a, b, -(a * b))


def test_a_tiny_addend_breaks_a_tie_that_float64_would_see():
    rng = np.random.default_rng(0)
    # Products of two odd 13-bit numbers that have 25 bits are ties in float32.
    a, b = (rng.integers(2048, 2896, (2, 500)) * 2 + 1) * rng.choice([-1, 1], (2, 500))
    c = rng.choice([-(2.0**-60), 2.0**-60], 500)
    operands = np.array([a, b, c], np.float32)
    assert_rounded_once(*operands)
    assert (fma(*operands) != (a * b + c).astype(np.float32)).sum() > 200


@pytest.mark.parametrize("dtype", DTYPES.values())
def test_ieee_special_values(dtype):
    inf, nan = np.inf, np.nan
    a, b, c, expected = np.array(
        [(inf, 0, 1, nan), (inf, 1, -inf, nan), (inf, -2, 1, -inf), (1, 1, inf, inf), (nan, 1, 1, nan)], dtype
    ).T
    np.testing.assert_array_equal(fma(a, b, c), expected)
    zeros = fma(np.array([-0.0, -0.0, 1], dtype), 1, np.array([-0.0, 0.0, -1], dtype))
    assert np.signbit(zeros).tolist() == [True, False, False]


def test_saturation_applies_to_half_only():
    values = [300, -np.inf, np.nan]
    assert fma(np.array(values, np.float16), 300, 0, saturate=True).tolist() == [65504, -65504, 0]
    kept = fma(np.array(values, np.float32), 300, 0, saturate=True)
    np.testing.assert_array_equal(kept, [90000, -np.inf, np.nan])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [3, 3, 3, 3]),
        ({"count": 0}, [9, 9, 9, 9]),
        ({"count": 3}, [3, 3, 3, 9]),
        ({"mask": [False, True, False, True]}, [9, 3, 9, 3]),
        ({"count": 3, "mask": [False, True, False, True]}, [9, 3, 9, 9]),
    ],
)
def test_count_and_mask_leave_the_rest_untouched(options, expected):
    out = 9 * ONES
    assert fma(ONES, 2, 1, out=out, **options) is out
    assert out.tolist() == expected


def test_broadcasts_and_counts_in_row_major_order():
    row_factors = np.array([[2], [3]], np.float32)
    assert fma(ONES[:3], row_factors, 1, count=4).tolist() == [[3, 3, 3], [4, 0, 0]]


def test_updates_an_operand_in_place():
    total = 2 * ONES
    fma(total, total, total, out=total)
    assert total.tolist() == [6] * 4


@pytest.mark.parametrize(
    ("operands", "options", "message"),
    [
        ((ONES, ONES.astype(np.float16), 1), {}, "not float16 and float32"),
        ((np.ones(4), 1, 1), {}, "not float64"),
        ((1, 2, 3), {}, "Python numbers alone"),
        ((ONES, None, 1), {}, "object"),
        ((ONES, [[1], [2, 3]], 1), {}, "not an array of numbers"),
        ((ONES, ONES[:3], 1), {}, "shapes"),
        ((ONES, 1, 1), {"count": 5}, "from 0 to 4"),
        ((ONES, 1, 1), {"count": 1.5}, "whole number"),
        ((ONES, 1, 1), {"mask": [1, 0, 1, 0]}, "bool"),
        ((ONES, 1, 1), {"mask": [True, False]}, "mask has shape"),
        ((ONES, 1, 1), {"out": np.ones(4)}, "out must be a writable float32"),
    ],
)
def test_bad_input(operands, options, message):
    with pytest.raises(InputError, match=message):
        fma(*operands, **options)


def test_known_answers(shared):
    known = json.loads((shared / "data/kat_fma.json").read_text(encoding="utf-8"))
    for case in known["vendor_cases"]:
        operands = [np.full(case["count"], case[f"src{i}_fill"], DTYPES[case["dtype"]]) for i in range(3)]
        assert fma(*operands, count=case["count"]).tolist() == [case["expected_fill"]] * case["count"]
    for case in known["derived_cases"]:
        operands = [np.array([case[f"src{i}"]], DTYPES[case["dtype"]]) for i in range(3)]
        assert fma(*operands).tolist() == [case["expected"]], case["name"]
    a, b, c, expected = (
        np.array([int(bits, 16) for bits in known["related_vendor_case"][key]], np.uint16).view(np.float16)
        for key in ("src0", "src1", "src2", "derived_single_rounding")
    )
    np.testing.assert_array_equal(fma(a, b, c), expected)
