import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim.numerics.fixpipe import FixpipeParams, fixpipe, to_nz
from sim.numerics.quant import MODES, quant_word
from sim.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

MATRIX = np.arange(16 * 64, dtype=np.float32).reshape(16, 64)
SRC = to_nz(MATRIX)
WHOLE = FixpipeParams(m_size=16, n_size=64, src_stride=16, dst_stride=64)
UNTOUCHED = -1


def test_to_nz_pads_and_orders_strip_by_strip():
    flat = to_nz(MATRIX[:2, :18])
    assert flat.size == 2 * 16 * 16
    assert flat[[0, 15, 16, 32, 256, 257, 258, 272]].tolist() == [0, 15, 64, 0, 16, 17, 0, 80]


def test_nz_to_nd_restores_the_matrix():
    np.testing.assert_array_equal(fixpipe(SRC, WHOLE).reshape(16, 64), MATRIX)


@given(
    sizes=st.tuples(st.integers(1, 3), st.integers(1, 6), st.integers(1, 40)),
    strides=st.tuples(st.integers(1, 20), st.integers(0, 3), st.integers(1, 100), st.integers(0, 300)),
    target=st.sampled_from([(2201, "ND", 256), (3510, "ND", 16), (3510, "COLUMN_MAJOR", 16)]),
)
def test_strides_and_batches_follow_the_address_formulas(sizes, strides, target):
    (nd_num, m, n), (src_stride, src_nd, dst_stride, dst_nd), (arch, layout, unit) = sizes, strides, target
    params = FixpipeParams(
        m, n, src_stride, dst_stride, layout=layout, nd_num=nd_num, src_nd_stride=src_nd, dst_nd_stride=dst_nd
    )
    b, i, j = np.indices(sizes).reshape(3, -1)
    read = b * src_nd * unit + j // 16 * src_stride * 16 + i * 16 + j % 16
    written = b * dst_nd + (i * dst_stride + j if layout == "ND" else j * dst_stride + i)
    src = np.arange(read.max() + 1, dtype=np.int32)
    out = np.full(written.max() + 1, UNTOUCHED, np.int32)
    expected = out.copy()
    expected[written] = src[read]

    if len(set(written)) < len(written):
        with pytest.raises(InputError, match="overlap"):
            fixpipe(src, params, out=out, arch=arch)
    else:
        assert fixpipe(src, params, out=out, arch=arch) is out
        np.testing.assert_array_equal(out, expected)


def test_a_batch_may_lie_side_by_side():
    params = replace(WHOLE, n_size=16, nd_num=4, src_nd_stride=1, dst_nd_stride=16)
    np.testing.assert_array_equal(fixpipe(SRC, params).reshape(16, 64), MATRIX)


@pytest.mark.parametrize("arch", [2201, 3510])
@pytest.mark.parametrize(
    ("changes", "dtype", "widths"),
    [
        ({}, np.float32, [16, 16]),
        ({"channel_split": True}, np.float32, [8, 8, 8]),
        ({"quant": "F322F16"}, np.float16, [16, 16, 16]),
        ({"quant": "QF322B8_PRE", "deq_scalar": quant_word(1)}, np.int8, [32, 32]),
        ({"quant": "QF322B8_PRE", "deq_scalar": quant_word(1)}, np.int8, [32, 16]),
    ],
)
def test_nz_output_strips(arch, changes, dtype, widths):
    rows, stride = 2, 96
    expected = np.zeros((len(widths), stride), dtype)
    for strip, width in enumerate(widths):
        expected[strip, : rows * width] = MATRIX[:rows, strip * widths[0] :][:, :width].ravel()
    dst_stride = stride if arch == 3510 else stride * expected.itemsize // 32
    params = FixpipeParams(rows, sum(widths), 16, dst_stride, layout="NZ", **changes)
    np.testing.assert_array_equal(fixpipe(SRC, params, arch=arch), expected.ravel(), strict=True)


@pytest.mark.parametrize(("dual_dst", "dst_stride", "axis"), [(1, 64, 0), (2, 32, 1)])
def test_dual_destination_gives_each_ub_a_half(dual_dst, dst_stride, axis):
    ubs = fixpipe(SRC, replace(WHOLE, dual_dst=dual_dst, dst_stride=dst_stride), arch=3510, destination="UB")
    np.testing.assert_array_equal(ubs, [half.ravel() for half in np.split(MATRIX, 2, axis)])


@pytest.mark.parametrize("size", ["m_size", "n_size", "nd_num"])
def test_a_size_of_zero_does_nothing(size):
    out = np.full(4, UNTOUCHED, np.float32)
    assert fixpipe(SRC, replace(WHOLE, **{size: 0}), out=out).tolist() == [UNTOUCHED] * 4


@pytest.mark.parametrize(
    ("arch", "allowed"),
    [
        *[(arch, []) for arch in (1001, 2002)],
        *[(arch, ["GM", "L1"]) for arch in (2201, 3003, 3113)],
        (3002, ["GM", "UB"]),
        *[(arch, ["GM", "L1", "UB"]) for arch in (3101, 3102, 3510, 5102)],
    ],
)
@pytest.mark.parametrize("destination", ["GM", "L1", "UB"])
def test_destinations_by_arch(arch, allowed, destination):
    params = FixpipeParams(1, 16, 16, 1, "F322F16", layout="NZ")
    if destination in allowed:
        assert fixpipe(SRC, params, arch=arch, destination=destination).tolist() == list(range(16))
    else:
        with pytest.raises(InputError, match=f"arch {arch}"):
            fixpipe(SRC, params, arch=arch, destination=destination)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"n_size": 4096}, {}, "n_size must be a whole number from 0 to 4095"),
        ({"m_size": 1.5}, {}, "m_size must be a whole number"),
        ({"m_size": 8193}, {}, "at most 8192 on arch 2201"),
        ({"dst_stride": 0}, {}, "dst_stride must be"),
        ({"dst_stride": 2**31}, {}, "past the limit"),
        ({"deq_scalar": 0.5}, {}, "quant_word"),
        ({"relu": "no"}, {}, "True or False"),
        ({"layout": "ZZ"}, {}, "layout must be"),
        ({"layout": "column-major"}, {}, "column-major output needs arch 3510"),
        ({"layout": "NZ", "n_size": 24}, {}, "multiple of 16"),
        ({"layout": "NZ", "nd_num": 2}, {}, "cannot be written as NZ"),
        ({"layout": "NZ", "dst_stride": 31}, {}, "overlap"),
        ({"layout": "NZ"}, {"destination": "L1"}, "narrowing"),
        ({"channel_split": True}, {}, "needs the NZ layout"),
        ({"channel_split": True, "layout": "NZ", "quant": "F322F16"}, {}, "float32 output"),
        ({"quant": "DEQF16"}, {}, "reads int32, not float32"),
        ({"quant": "QF322FP8_PRE"}, {}, "needs arch 3510"),
        ({"dual_dst": 1}, {"arch": 3510}, "destination UB"),
        ({"dual_dst": 1, "m_size": 15}, {}, "even"),
        ({"dual_dst": 2, "n_size": 48}, {}, "multiple of 32"),
        ({"dual_dst": 1, "relu": True}, {}, "excludes"),
        ({"src_stride": 32}, {}, "src has 1024 elements"),
        ({}, {"arch": 3113}, "cannot write float32"),
        ({}, {"src": MATRIX}, "to_nz"),
        ({}, {"out": np.zeros(1023, np.float32)}, "out has 1023 elements"),
        ({}, {"out": np.zeros(1024)}, "out is float64"),
        ({}, {"out": np.zeros((16, 64), np.float32)}, "flat"),
        ({}, {"out": np.zeros(2048, np.float32)[::2]}, "contiguous"),
    ],
)
def test_bad_input(changes, options, message):
    with pytest.raises(InputError, match=message):
        fixpipe(params=replace(WHOLE, **changes), **{"src": SRC} | options)


@pytest.fixture
def known(shared):
    return json.loads((shared / "data/kat_fixpipe.json").read_text(encoding="utf-8"))


def test_the_vendors_known_answers(known):
    for case in known["vendor_cases"]:
        fields = case["params"]
        sizes = [fields[key] for key in ("mSize", "nSize", "srcStride", "dstStride")]
        params = FixpipeParams(*sizes, fields["quantPre"], relu=fields["reluEn"], layout=fields["format"])
        src = to_nz(np.matmul(case["a"], case["b"]).astype(MODES[params.quant].sources[0]))
        result = fixpipe(src, params, quant_words=case.get("quant_words_uint64"))
        assert result.dtype == case["dst_type"]
        assert result.reshape(case["m"], case["n"]).tolist() == case["expected"]


def test_derived_known_answers(known):
    for case in known["derived_cases"]:
        n, mode = len(case["src"]), case["quantPre"]
        params = FixpipeParams(1, n, 16, n, mode, int(case["deqScalar"], 16), case["reluEn"])
        result = fixpipe(to_nz(np.array([case["src"]], MODES[mode].sources[0])), params)
        assert result.dtype == case.get("dst_type", "half")
        assert result.tolist() == case["expected"]
