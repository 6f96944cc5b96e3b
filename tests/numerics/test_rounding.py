import ml_dtypes
import numpy as np
import pytest

from sim.numerics.rounding import narrow, to_half_ties_away
from sim.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

FINITE_BITS = np.arange(0x7C00, dtype=np.uint16)
FINITE = FINITE_BITS.view(np.float16).astype(np.float32)
TIES = (FINITE + np.append(FINITE[1:], np.float32(65536))) / 2


@pytest.mark.parametrize(("sign", "sign_bit"), [(1, 0), (-1, 0x8000)])
@pytest.mark.parametrize(
    ("values", "steps_up"),
    [(FINITE, 0), (np.nextafter(TIES, 0), 0), (TIES, 1), (np.nextafter(TIES, np.inf), 1)],
    ids=["exact", "below the tie", "tie", "above the tie"],
)
def test_every_half_and_both_sides_of_every_tie(values, steps_up, sign, sign_bit):
    rounded = to_half_ties_away(sign * values)
    np.testing.assert_array_equal(rounded.view(np.uint16), (FINITE_BITS + steps_up) | sign_bit)


def test_agrees_with_numpy_away_from_ties():
    values = np.random.default_rng(0).integers(0, 2**32, 100_000, np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        values = values[~np.isin(np.abs(values), TIES)]
        expected = values.astype(np.float16)
    np.testing.assert_array_equal(to_half_ties_away(values), expected)


def test_inf_nan_and_the_extremes():
    values = np.array([np.inf, -np.inf, np.nan, 3e38, 1e-45], np.float32)
    np.testing.assert_array_equal(to_half_ties_away(values), [np.inf, -np.inf, np.nan, np.inf, 0])


def test_keeps_the_shape_of_views_and_scalars():
    matrix = np.arange(12, dtype=np.float32).reshape(3, 4)
    np.testing.assert_array_equal(to_half_ties_away(matrix.T[::2]), matrix.T[::2])
    assert to_half_ties_away(np.float32(2049)).tolist() == 2050


def test_refuses_other_types():
    with pytest.raises(InputError, match="float32, not float64"):
        to_half_ties_away(np.zeros(2))


@pytest.mark.parametrize(
    ("dtype", "largest", "overflow"),
    [
        (np.float16, 65504, np.inf),
        (ml_dtypes.bfloat16, 255 * 2.0**120, np.inf),
        (ml_dtypes.float8_e4m3fn, 448, np.nan),
    ],
)
def test_narrowing_saturates_only_on_request(dtype, largest, overflow):
    values = np.array([3.4e38, -np.inf, np.nan, 1.5], np.float32)
    assert narrow(values, dtype, saturate=True).astype(float).tolist() == [largest, -largest, 0, 1.5]
    kept = narrow(values, dtype, saturate=False).astype(float)
    np.testing.assert_array_equal(kept, [overflow, -overflow, np.nan, 1.5])
