"""Each instruction of the tile library in a line of C++, beside what NumPy makes of the same inputs."""

import re

import ml_dtypes
import numpy as np

f16, f32 = np.float16, np.float32
_random = np.random.default_rng(0)
X, Y = _random.normal(0, 2, (2, 64, 64)).astype(f32)
P = np.abs(Y) + f32(0.5)
INTS, J = _random.integers(-999, 999, (64, 64), np.int32), _random.integers(1, 9, (64, 64), np.int32)
X16, Y16, BRAIN, I16 = X.astype(f16), Y.astype(f16), X.astype(ml_dtypes.bfloat16), INTS.astype(np.int16)
BYTES = _random.integers(-9, 9, (64, 64), np.int8)
SCALES = np.tile(2.0 ** -_random.integers(0, 4, 64), (64, 1)).astype(f32)
INPUTS = [X, Y, P, INTS, J, X16, Y16, BRAIN, I16, BYTES, SCALES.view(np.uint32).astype(np.uint64)]
x, y, p, i, j, h, k = X[:16], Y[:16], P[:16], INTS[:16], J[:16], X16[:16], I16[:16]
column, row = P[0, :16, None], P[:1]

# A case gets those of these tiles that it names.
TILES = {
    **{name: f"loaded<Vec<float>>({source})" for name, source in (("x", "X"), ("y", "Y"), ("p", "POSITIVE"))},
    **{"i": "loaded<Vec<int32_t>>(I)", "j": "loaded<Vec<int32_t>>(J)"},
    **{"h": "loaded<Vec<half>>(X16)", "k": "loaded<Vec<int16_t>>(I16)"},
    **{"column": "loaded<Column<float>>(POSITIVE)", "row": "loaded<Vec<float, 1>>(POSITIVE)"},
    **{"d": "placed<Vec<float>>()", "t": "placed<Vec<float>>()", "u": "placed<Vec<int32_t>>()"},
    **{"v": "placed<Vec<int16_t>>()", "mask": "placed<Vec<uint8_t, 16, 32, 16, 8>>()"},
    "a": "staged<TileLeft<half, 32, 64>>(loaded<Nz<half, 32, 64>>(X16))",
    "b": "staged<TileRight<half, 64, 32>>(loaded<Nz<half, 64, 32>>(Y16))",
    "c": "placed<TileAcc<float, 32, 32>>()",
    "ints": "product<int32_t>(staged<TileLeft<int8_t, 32, 64>>(loaded<Nz<int8_t, 32, 64>>(BYTES)),"
    "staged<TileRight<int8_t, 64, 32>>(loaded<Zn<int8_t, 64, 32>>(BYTES)))",
}


def with_tiles(code):
    """Declared, and with the first argument of the last instruction kept, unless the case stores for itself."""
    declared = "".join(f"auto {name} = {made}; " for name, made in TILES.items() if re.search(rf"\b{name}\b", code))
    results = re.findall(r"\bT[A-Z_0-9]+(?:<[^;]*>)?\((\w+)", code)
    ending = "" if re.search(r"keep|TSTORE|tell_", code) else f"keep({results[-1]});"
    return f"{declared}{code.replace(';', '; sync();')}; {ending}"


def padded(values, number, shape=(16, 64)):
    return np.pad(
        values, [(0, all_ - some) for all_, some in zip(shape, values.shape, strict=True)], constant_values=number
    )


def bits(truths):
    return np.packbits(truths, axis=1, bitorder="little")


_ARITHMETIC = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": np.divide,
    "MAX": np.maximum,
    "MIN": np.minimum,
}
_BROADCAST = {**_ARITHMETIC, "EXPDIF": lambda left, right: np.exp(left - right)}
_REDUCTIONS = {"SUM": np.sum, "MAX": np.max, "MIN": np.min, "PROD": np.prod}
_ROUNDINGS = {"RINT": np.rint, "FLOOR": np.floor, "CEIL": np.ceil, "TRUNC": np.trunc}
_COMPARISONS = {
    "EQ": np.equal,
    "NE": np.not_equal,
    "LT": np.less,
    "LE": np.less_equal,
    "GT": np.greater,
    "GE": np.greater_equal,
}
_PATTERNS = {
    "0101": (0, 2),
    "1010": (1, 2),
    "0001": (0, 4),
    "0010": (1, 4),
    "0100": (2, 4),
    "1000": (3, 4),
    "1111": (0, 1),
}
_RAGGED = "auto s = loaded<Vec<float, 16, 64, -1, -1>>(X, 11, 21)"
_PADS = {"Zero": 0, "Min": -np.inf, "Max": np.inf}

VECTOR = {
    **{f"T{name}(d, x, p)": of(x, p) for name, of in _ARITHMETIC.items()},
    **{f"T{name}S(d, x, 1.5f)": of(x, f32(1.5)) for name, of in _ARITHMETIC.items()},
    **{f"TROWEXPAND{name}(d, x, column)": of(x, column) for name, of in _BROADCAST.items()},
    **{f"TCOLEXPAND{name}(d, x, row)": of(x, row) for name, of in _BROADCAST.items()},
    **{f"TROW{name}(column, p, t)": of(p, axis=1) for name, of in _REDUCTIONS.items()},
    **{f"TCOL{name}(row, p)": of(p, axis=0) for name, of in _REDUCTIONS.items()},
    **{f"TCVT(u, x, RoundMode::CAST_{name})": of(x).astype(np.int32) for name, of in _ROUNDINGS.items()},
    **{
        f"TMAX(y, x, y); TCMP(mask, x, y, CmpMode::{name})": bits(of(x, np.maximum(x, y)))
        for name, of in _COMPARISONS.items()
    },
    **{
        f"auto o = placed<Vec<float, 16, {64 // step}>>(); "
        f"TGATHER<decltype(o), decltype(x), MaskPattern::P{name}>(o, x)": x[:, first::step]
        for name, (first, step) in _PATTERNS.items()
    },
    **{
        f"{_RAGGED}; auto o = placed<Vec<float, 16, 64, 16, 64, PadValue::{name}>>(); TFILLPAD(o, s)": padded(
            x[:11, :21], number
        )
        for name, number in _PADS.items()
    },
    "TABS(d, x)": np.abs(x),
    "TNEG(d, x)": -x,
    "TRELU(d, x)": np.maximum(x, 0),
    "TEXP(d, x)": np.exp(x),
    "TEXP<ExpAlgorithm::HIGH_PRECISION>(h, h)": np.exp(h),
    "TLOG(d, p)": np.log(p),
    "TSQRT(d, p)": np.sqrt(p),
    "TRSQRT(d, p, t)": 1 / np.sqrt(p),
    "TRECIP(d, p)": 1 / p,
    "TDIVS(d, 3.0f, p)": 3 / p,
    "TMULS(h, h, 0.1f)": h * f16(0.1),
    "TMULS(column, column, 2)": 2 * column,
    "TLRELU(d, x, 0.25f)": np.where(x > 0, x, x / 4),
    "TPRELU(d, x, p, t)": np.where(x > 0, x, x * p),
    "TPOW(d, p, x, t)": p**x,
    "TPOWS(d, p, 2.5f, t)": p**2.5,
    "TFMOD(d, x, p)": np.fmod(x, p),
    "TFMODS(d, x, 0.75f)": np.fmod(x, 0.75),
    "TREM(d, x, p, t)": np.remainder(x, p),
    "TREMS(d, x, 0.75f, t)": np.remainder(x, 0.75),
    "TAXPY(y, x, 3)": y + 3 * x,
    "TMULADDDST(y, x, p)": x * p + y,
    "TFUSEDMULADD(y, x, p)": y * x + p,
    "TADD(u, i, j)": i + j,
    "TNOT(v, k)": ~k,
    "TSHLS(v, k, 2); TAND(v, v, k)": (k << 2) & k,
    "TSHRS(v, k, 2); TOR(v, v, k)": (k >> 2) | k,
    "auto s = placed<Vec<int16_t>>(); TANDS(v, k, 0x5a); TXOR(v, v, k, s)": (k & 0x5A) ^ k,
    "auto s = placed<Vec<int16_t>>(); TORS(k, k, 9); TXORS(v, k, 5, s)": (k | 9) ^ 5,
    "TSHL(u, i, j)": i << j,
    "TSHR(u, i, j)": i >> j,
    "auto s = loaded<Vec<float, 16, 64, 5, 64>>(Y); TPARTADD(d, x, s)": x + padded(y[:5], 0),
    "auto s = loaded<Vec<float, 16, 64, 16, 21>>(Y); TPARTMAX(d, s, x)": np.maximum(x, padded(y[:, :21], -np.inf)),
    "TROWEXPANDSUB(d, column, x)": column - x,
    "TROWEXPANDDIV(d, x, column, t)": x / column,
    "TCOLEXPANDSUB(d, row, x)": row - x,
    "auto s = placed<Vec<float, 16, 8>>(); TROWEXPAND(s, column); TROWEXPANDMUL(d, x, s)": x * column,
    "TROWEXPAND(d, x)": np.tile(x[:, :1], 64),
    "TCOLEXPAND(d, x)": np.tile(x[:1], (16, 1)),
    "TCOLSUM(row, p, t, true)": p.sum(axis=0),
    f"{_RAGGED}; auto o = placed<Vec<float, 16, 8, 11, 1>>(); TROWMAX(o, s, t)": x[:11, :21].max(axis=1),
    "TEXPANDS(d, -2.5f)": np.full_like(x, -2.5),
    "auto o = placed<Vec<bfloat16_t>>(); TEXPANDS(o, 0.3f)": np.full((16, 64), 0.3, ml_dtypes.bfloat16),
    "TEXPANDS(h, 3e-7f)": np.full_like(h, 3e-7),
    "TTRI<decltype(d), 0>(d, -1)": np.tril(np.ones_like(x), -1),
    "TTRI<decltype(d), 1>(d, 3)": np.triu(np.ones_like(x), 3),
    "auto o = placed<Vec<int32_t, 1>>(); TCI<decltype(o), int32_t, 0>(o, 5)": np.arange(5, 69, dtype=np.int32),
    "auto o = placed<Vec<int16_t, 1>>(); TCI<decltype(o), int16_t, 1>(o, 5)": np.arange(5, -59, -1, dtype=np.int16),
    "auto o = placed<Vec<int32_t, 1>>(); TCI<decltype(o), decltype(t), int32_t, 0>(o, 0, t)": np.arange(
        64, dtype=np.int32
    ),
    "TCVT(h, x, RoundMode::CAST_NONE)": h,
    "TCVT(d, h, t, RoundMode::CAST_NONE)": h.astype(f32),
    "auto s = loaded<Vec<bfloat16_t>>(BRAIN); TCVT(d, s, RoundMode::CAST_NONE)": BRAIN[:16].astype(f32),
    "TMULS(i, i, 99); TCVT(v, i, RoundMode::CAST_NONE)": (i * 99).astype(np.int16),
    "TMULS(i, i, 99); TCVT(v, i, RoundMode::CAST_NONE, SaturationMode::ON)": (i * 99)
    .clip(-32768, 32767)
    .astype(np.int16),
    "TCMPS(mask, x, 0.5f, CmpMode::GT); TSEL(d, mask, x, y, t)": np.where(x > 0.5, x, y),
    "TCMPS(mask, x, row, CmpMode::LT); TSELS(d, mask, y, t, 7)": np.where(x < row[0, 0], y, 7),
    "TMULS(j, j, 100); TGATHER(d, x, j, u)": x.ravel()[100 * j],
    "auto o = placed<Vec<float, 8>>(); "
    "TGATHER<decltype(o), decltype(x), MaskPattern::P1010, GatherAxis::GATHER_COL>(o, x)": x[1::2],
    "auto o = placed<Vec<float, 64, 16>>(); TTRANS(o, x, t)": x.T,
    "TMOV(d, x)": x,
    "auto o = placed<Vec<float, 16, 128>>(); TCONCAT(o, x, y)": np.hstack([x, y]),
    "Vec<float, 16, 64, -1, 64> s(0); TRESHAPE(s, x); auto e = place_for<float>(s); TLOAD(s, e); keep(x)": x,
    "auto o = placed<Vec<float, 4, 16>>(); TEXTRACT(o, x, 3, 8)": x[3:7, 8:24],
    "auto s = loaded<Vec<float, 4, 64>>(Y); TINSERT(x, s, 12, 0)": np.vstack([x[:12], y[:4]]),
    "Vec<int32_t, 32, 32> o; TRESHAPE(o, x)": x.view(np.int32),
    "Vec<float, 16, 64, 2, 8> o; TSUBVIEW(o, x, 5, 16)": x[5:7, 16:24],
    f"{_RAGGED}; Vec<float, 16, 64, 16, 64, PadValueCustom(-1.5f)> o; TRESHAPE(o, s); TFILLPAD_INPLACE(o, s)": padded(
        x[:11, :21], -1.5
    ),
    "auto o = placed<Vec<int32_t, 32, 72, 32, 72, PadValue::Max>>(); TFILLPAD_EXPAND(o, i)": padded(
        i, 2**31 - 1, (32, 72)
    ),
    "auto s = loaded<Vec<half, 16, 32, 16, 21, PadValue::Min>>(X16); Vec<half, 16, 32> o; TRESHAPE(o, s)": padded(
        h[:, :21], -np.inf, (16, 32)
    ),
    "GlobalTensor<float, Shape<1, 2, 2, 4, 64>, Stride<1, 2048, 512, 64, 1>> from((float *)inputs); TLOAD(d, from)": X[
        np.r_[0:4, 8:12, 32:36, 40:44]
    ],
    "auto s = loaded<Tile<TileType::Vec, float, 64, 16, BLayout::ColMajor>>(X); TRESHAPE(d, s)": x,
    "auto to = place_for<float>(x); keep(y); TSTORE<decltype(x), decltype(to), AtomicType::AtomicAdd>(to, x)": x + y,
}

A, B = X16[:32].astype(f32), Y16[:, :32].astype(f32)
AB, INT_PRODUCT = A @ B, BYTES[:32].astype(np.int32) @ BYTES[:32].T.astype(np.int32)
_INTO_HALF = "auto to = place_for<half>"
_SCALES = (
    "auto s = loaded<Tile<TileType::Mat, uint64_t, 1, 32>>(WORDS); "
    "auto f = placed<Tile<TileType::Scaling, uint64_t, 1, 32>>();"
    "TMOV(f, s)"
)

CUBE = {
    "TMATMUL(c, a, b)": AB,
    "TMATMUL(c, a, b); TMATMUL_ACC(c, c, a, b); TMATMUL_ACC(c, a, b)": 3 * AB,
    "keep(ints)": INT_PRODUCT,
    "auto l = staged<TileLeft<half, 16, 32>>(loaded<Nz<half, 64, 64>>(X16), 16, 32);"
    "auto r = staged<TileRight<half, 32, 16>>(loaded<Zn<half, 64, 64>>(Y16), 32, 48); auto o = product(l, r); "
    "keep(o)": (X16[16:32, 32:].astype(f32) @ Y16.T[32:, 48:].astype(f32)),
    "auto s = loaded<Nz<half, 32, 64>>(Y16); Zn<half, 64, 32> turned; TRESHAPE(turned, s); TMOV(b, turned); "
    "TMATMUL(c, a, b)": (A @ Y16[:32].T.astype(f32)),
    "auto l = staged<TileLeft<float, 16, 24>>(loaded<Nz<float, 16, 24>>(X));"
    "auto r = staged<TileRight<float, 24, 16>>(loaded<Zn<float, 24, 16>>(Y)); auto o = product(l, r); keep(o)": x[
        :, :24
    ]
    @ y[:, :24].T,
    "auto l = staged<TileLeft<bfloat16_t, 16, 16>>(loaded<Nz<bfloat16_t, 16, 16>>(BRAIN));"
    "auto r = staged<TileRight<bfloat16_t, 16, 16>>(loaded<Nz<bfloat16_t, 16, 16>>(BRAIN)); auto o = product(l, r); "
    "keep(o)": (np.linalg.matrix_power(BRAIN[:16, :16].astype(f32), 2)),
    "auto s = loaded<Tile<TileType::Mat, float, 1, 32>>(X); auto bias = placed<Tile<TileType::Bias, float, 1, 32>>();"
    "TMOV(bias, s); TMATMUL_BIAS(c, a, b, bias)": AB + X[0, :32],
    "auto l = staged<TileLeft<half, 1, 64>>(loaded<Tile<TileType::Mat, half, 1, 64>>(X16));"
    "auto o = placed<TileAcc<float, 16, 32, 1, 32>>(); TGEMV(o, l, b); TGEMV_ACC(o, o, l, b)": 2 * AB[:1],
    "auto s = loaded<Nz<half, 32, 64>>(X16); auto l = placed<TileLeftCompact<half, 32, 64, -1, -1>>(11, 40); "
    "TEXTRACT(l, s);"
    "auto o = placed<TileAccCompact<float, 32, 32, -1, 32>>(11); TMATMUL(o, l, b)": A[:11, :40] @ B[:40],
    "auto s = loaded<Nz<half, 32, 64, 11, 21>>(X16); TFILLPAD(s, s); TEXTRACT(a, s); TMATMUL(c, a, b)": padded(
        A[:11, :21], 0, A.shape
    )
    @ B,
    "auto s = placed<Nz<half, 32, 64>>(); TEXPANDS(s, 2); TMOV(a, s); TMATMUL(c, a, b)": np.full_like(A, 2) @ B,
    "auto s = placed<Nz<half, 32, 64>>();"
    "GlobalTensor<half, TileShape2D<half, 32, 64, Layout::NZ>, BaseShape2D<half, 32, 64, Layout::NZ>, "
    "Layout::NZ> from((half *)(inputs + X16 * SLOT));"
    "TLOAD(s, from); TMOV(a, s); TMATMUL(c, a, b)": np.hstack(list(A.reshape(4, 32, 16))) @ B,
    f"TMATMUL(c, a, b); {_INTO_HALF}(c); "
    "TSTORE<decltype(c), decltype(to), AtomicType::AtomicNone, ReluPreMode::NormalRelu>(to, c)": (
        np.maximum(AB, 0).astype(f16)
    ),
    f"{_INTO_HALF}(ints); TSTORE(to, ints, __builtin_bit_cast(uint32_t, 0.25f))": (INT_PRODUCT / 4).astype(f16),
    f"{_SCALES}; {_INTO_HALF}(ints); TSTORE_FP(to, ints, f)": (INT_PRODUCT * SCALES[0, :32]).astype(f16),
    "TMATMUL(c, a, b); auto s = placed<Nz<half, 32, 32>>(); TMOV(s, c);"
    "auto o = product(staged<TileLeft<half, 32, 32>>(s), staged<TileRight<half, 32, 32>>(s)); keep(o)": (
        np.linalg.matrix_power(AB.astype(f16).astype(f32), 2)
    ),
}

# On A5: the cube's part, then each vector core's. The result is both cores' tiles, one after the other.
_KEEP_SHARE = "wait_flag_dev(0); auto o = placed<Vec<float, {}>>(); slot += get_subblockid() * 2048; keep(o)"
_SPLIT = (
    "TMATMUL(c, a, b); auto o = placed<Vec<float, {}>>(); "
    "TMOV<decltype(o), decltype(c), AccToVecMode::{}>(o, c); tell_vectors()"
)
BOTH = {
    (_SPLIT.format("16, 32", "DualModeSplitM"), _KEEP_SHARE.format("16, 32")): AB,
    (_SPLIT.format("32, 16", "DualModeSplitN"), _KEEP_SHARE.format("32, 16")): np.vstack(np.hsplit(AB, 2)),
    (
        _SPLIT.format("32, 32", "SingleModeVec1"),
        "wait_flag_dev(0); auto o = placed<Vec<float, 32, 32>>(); if (get_subblockid()) keep(o)",
    ): AB,
    (
        "wait_flag_dev(1); Nz<half, 32, 64> s; TASSIGN(s, 65536); TMOV(a, s); TMATMUL(c, a, b)",
        "auto s = placed<Nz<half, 17, 64, 16, 64, TileType::Vec>>(); TMOV(s, h); Nz<half, 32, 64> o; TASSIGN(o, 65536);"
        "if (get_subblockid()) TINSERT(o, s, 16, 0); "
        "if (!get_subblockid()) TINSERT_CUSTOM<TInsertMode::NZ_PLUS_1>(o, s); tell_cube()",
    ): np.vstack([AB[:16], AB[:16]]),
    (
        "wait_flag_dev(1); Zn<half, 64, 32> s; TASSIGN(s, 65536); TMOV(b, s); TMATMUL(c, a, b)",
        "auto s = placed<Nz<half, 16, 64, 16, 64, TileType::Vec>>(); TMOV(s, h); Zn<half, 64, 32> o; "
        "TASSIGN(o, 65536); TINSERT(o, s, 16 * get_subblockid(), 0); tell_cube()",
    ): A @ np.vstack([A[:16], A[:16]]).T,
}
