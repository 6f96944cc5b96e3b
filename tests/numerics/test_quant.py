import ml_dtypes
import numpy as np
import pytest

from sim.numerics.fixpipe import FixpipeParams, fixpipe, to_nz
from sim.numerics.quant import MODES, effective_scale, modes_for, output_dtype, quant_word, supports
from sim.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


def drain(values, mode, word=None, *, relu=False, **options):
    """One row through Fixpipe."""
    src = to_nz(np.array([values], MODES[mode].sources[0]))
    params = FixpipeParams(1, len(values), 16, len(values), mode, word, relu)
    return fixpipe(src, params, **options).astype(float).tolist()


def test_word_fields():
    assert quant_word(1.0, signed=False) == 0x3F80_0000
    assert quant_word(1.0) == 0x3F80_0000 | 1 << 46
    assert quant_word(0, offset=-1, signed=False) == 0x1FF << 37
    assert quant_word(0, shift=16, signed=False) == 0x1F << 32
    assert quant_word([1, 2], offset=[3, 4]).tolist() == [quant_word(1, offset=3), quant_word(2, offset=4)]


def test_the_scale_is_truncated_to_ten_bits():
    assert effective_scale(quant_word(0.1)) == 0.0999755859375
    assert effective_scale(0x3FFF_FFFF) == 2 - 2**-10
    assert effective_scale(quant_word([-1, 0.5])).tolist() == [-1, 0.5]


@pytest.mark.parametrize(
    ("mode", "word", "values", "expected"),
    [
        ("F322F16", None, [2049, 2051, 1e6, np.nan], [2048, 2052, 65504, 0]),
        ("F322BF16", None, [257, 259], [256, 260]),
        ("DEQF16", quant_word(0.25, offset=9), [1, -6, 2**30], [0.25, -1.5, 65504]),
        ("REQ8", quant_word(0.25), [2, 6, -10, 600, -600], [0, 2, -2, 127, -128]),
        ("REQ8", quant_word(1, offset=7, signed=False), [-9, 0, 300], [0, 7, 255]),
        ("REQ8", quant_word(1, offset=-200), [1000], [55]),  # Clamped to 255 before the offset.
        ("QF322B8_PRE", quant_word(1, offset=1), [0.5, 1.5, np.inf, np.nan], [1, 3, 127, 1]),
        ("QF322F16_PRE", quant_word(2), [1024.5, 40000], [2048, 65504]),
        ("QF322BF16_PRE", quant_word(2), [129.5], [260]),
        ("QF322F32_PRE", quant_word(0.1), [1, np.inf], [0.0999755859375, np.inf]),
        ("QF322FP8_PRE", quant_word(2), [8.5, 9.5, 1000], [16, 20, 448]),
        ("QS322BF16_PRE", quant_word(0.5), [518], [260]),
    ],
)
def test_rounding_and_saturation(mode, word, values, expected):
    assert drain(values, mode, word, arch=3510) == expected


def test_without_saturation_overflow_and_nan_survive():
    np.testing.assert_array_equal(drain([1e6, np.nan], "F322F16", saturate=False), [np.inf, np.nan])


def test_relu_tests_the_source_and_precedes_the_offset():
    assert drain([-3, 3], "NoQuant", relu=True) == [0, 3]
    assert drain([-3, 3], "REQ8", quant_word(-2, offset=10), relu=True) == [10, 4]


def test_the_shift_floors_and_saturates_int32_on_2201_only():
    word = quant_word(0.5, shift=2)
    assert drain([-5, 7, 2**17 + 2**15], "DEQF16", word) == [-1, 0.5, 16384]
    assert drain([-5, 7], "DEQF16", word, arch=3510) == [-2.5, 3.5]
    assert drain([8], "QF322B8_PRE", word) == [4]


@pytest.mark.parametrize("mode", [name for name, mode in MODES.items() if mode.per_column])
def test_each_column_acts_as_its_scalar_twin(mode):
    values, words = [5, -70, 33], quant_word([0.3, 1.7, -2], offset=[1, -20, 3])
    scalar = [drain([v], mode[1:], int(w), arch=3510)[0] for v, w in zip(values, words, strict=True)]
    assert drain(values, mode, quant_words=words, arch=3510) == scalar


def test_output_types():
    assert output_dtype("NoQuant", source=np.int32) == np.int32
    assert output_dtype("f322bf16") == ml_dtypes.bfloat16
    assert output_dtype("REQ8") == np.int8
    assert output_dtype("REQ8", quant_word(1, signed=False)) == np.uint8


def test_modes_by_arch():
    def names(arch):
        return [mode.name for mode in modes_for(arch)]

    assert names(2201) == ["NoQuant", "F322F16", "F322BF16", "QF322B8_PRE", "VQF322B8_PRE"]
    assert names(3003) == ["F322F16", "QF322B8_PRE", "VQF322B8_PRE"]
    assert names(3113) == ["F322F16"]
    assert names(1001) == names(2002) == []
    assert names(3101) == names(3510) == names(5102)
    assert supports(3510, "QF322FP8_PRE")
    assert supports(3003, "NoQuant", np.int32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: supports(3510, "QF322HIF8_PRE_HYBRID"), "hifloat8"),
        (lambda: supports(3510, "VQF322HIF8_PRE"), "hifloat8"),
        (lambda: output_dtype("F32F16"), "Did you mean F322F16"),
        (lambda: quant_word(np.inf), "inf, NaN or subnormal"),
        (lambda: quant_word(1e-40), "inf, NaN or subnormal"),
        (lambda: quant_word("big"), "must be numbers"),
        (lambda: quant_word(1, offset=256), "-256 to 255"),
        (lambda: quant_word(1, offset=0.5), "-256 to 255"),
        (lambda: quant_word(1, shift=17), "0 to 16"),
        (lambda: effective_scale(0.5), "64-bit unsigned"),
        (lambda: drain([1], "DEQF16", 0x7FC0_0000), "inf, NaN or subnormal"),
        (lambda: drain([1], "DEQF16"), "needs deq_scalar"),
        (lambda: drain([1, 2], "VDEQF16", quant_words=quant_word([1])), "each of the 2 columns"),
        (lambda: drain([1], "F322F16", quant_words=[0]), "takes no quant_words"),
        (lambda: drain([1, 2], "VREQ8", quant_words=[0, 1 << 46]), "disagree"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
