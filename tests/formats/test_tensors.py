import io

import numpy as np
import pytest

from sim import Attention, InputError
from sim.formats.tensors import parse_tensors, read_tensor_folder

CONFIG = Attention(s0=16, head_size=32, s1=48)
_random = np.random.default_rng(0)
Q, K, V = (_random.standard_normal((rows, 32)).astype("<f2") for rows in (16, 48, 48))
BINS = {"q.bin": Q.tobytes(), "kt.bin": K.tobytes(), "v.bin": V.tobytes()}


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def without(name):
    return {other: data for other, data in BINS.items() if other != name}


def spoiled(array, value):
    copy = array.copy()
    copy[3, 5] = value
    return copy


def test_upstreams_folder(tmp_path):
    expected = Q.astype("<f4")
    others = {"k.bin": K.T.tobytes(), "o.bin": expected.tobytes(), "O_OUT.BIN": (2 * expected).tobytes()}
    for name, data in (BINS | others).items():
        (tmp_path / name).write_bytes(data)
    tensors = read_tensor_folder(tmp_path, CONFIG)
    assert tensors.keys() == {"q", "k", "v", "o", "o_out"}
    for name, array in {"q": Q, "k": K, "v": V, "o": expected, "o_out": 2 * expected}.items():
        assert np.array_equal(tensors[name], array), name


@pytest.mark.parametrize("saved", [K, K.astype(">f8"), np.asfortranarray(K), K[None, None]])
@pytest.mark.parametrize("name", ["k.npy", "kt.npy"])
def test_npy_of_any_type_order_and_leading_ones(name, saved):
    k = parse_tensors(without("kt.bin") | {name: npy(saved)}, CONFIG)["k"]
    assert (k.dtype, k.tobytes()) == (np.float16, K.tobytes())


def test_the_boards_output_may_hold_nan():
    output = spoiled(Q.astype("<f4"), np.nan)
    assert np.isnan(parse_tensors(BINS | {"o_out.bin": output.tobytes()}, CONFIG)["o_out"][3, 5])


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (without("v.bin"), "no v.bin or v.npy"),
        (without("kt.bin") | {"k.bin": K.T.tobytes()}, "k.bin is its transpose"),
        (BINS | {"q.bin": Q.tobytes()[:-2]}, "q.bin has the wrong size, 1,022 bytes.*16 × 32 float16 = 1,024"),
        (BINS | {"o.bin": Q.tobytes()}, "o.bin has the wrong size.*float32"),
        (BINS | {"v.bin": spoiled(V, np.nan).tobytes()}, "v.bin has NaN at row 3, column 5"),
        (BINS | {"kt.bin": spoiled(K, -np.inf).tobytes()}, "kt.bin has infinity"),
        (without("q.bin") | {"q.npy": npy(spoiled(Q.astype(float), 1e5))}, "q.npy has .* too large for fp16"),
        (without("kt.bin") | {"k.npy": npy(K.T)}, r"k.npy has the wrong size, shape \(32, 48\)"),
        (without("q.bin") | {"q.npy": npy(Q)[:-9]}, "q.npy is not a whole NumPy array file"),
        (without("q.bin") | {"q.npy": npy(Q.astype(object))}, "q.npy is not a whole NumPy array file"),
        (without("q.bin") | {"q.npy": npy(Q.astype(complex))}, "not real numbers"),
    ],
)
def test_bad_files_are_named(files, words):
    with pytest.raises(InputError, match=words):
        parse_tensors(files, CONFIG)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"cannot read the folder .*absent"):
        read_tensor_folder(tmp_path / "absent", CONFIG)
