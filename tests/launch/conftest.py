import re
from pathlib import Path

import pytest

MANUAL = (Path(__file__).parents[2] / "docs" / "reference" / "cpp.md").read_text(encoding="utf-8")
DOUBLE = """\
#include <pto/pto-inst.hpp>
#include "parts/order.h"
using namespace pto;

template <int COLS>
__global__ AICORE void twice(__gm__ float *x, __gm__ float *out, int rows)
{
    static_assert(COLS <= 1024, "a row must be short");
    using Row = GlobalTensor<float, Shape<1, 1, 1, 1, COLS>, Stride<1, 1, 1, COLS, 1>>;
    Tile<TileType::Vec, float, 1, COLS> tile;
    TASSIGN(tile, 0);
    for (int row = 0; row < rows; ++row) {
        const int64_t at = (int64_t(get_block_idx()) * rows + row) * COLS;
        Row from(x + at), to(out + at);
        TLOAD(tile, from);
        ORDER();
        TMULS(tile, tile, 2.0f);
        pipe_barrier(PIPE_ALL);
        TSTORE(to, tile);
        pipe_barrier(PIPE_ALL);
    }
}
"""
SCALE = """\
#include <pto/pto-inst.hpp>
using namespace pto;

template <int COLS>
__global__ AICORE void scale(__gm__ float *x, __gm__ float *out, __gm__ int32_t *lengths, int rows)
{
    using Row = GlobalTensor<float, Shape<1, 1, 1, 1, COLS>, Stride<1, 1, 1, COLS, 1>>;
    Tile<TileType::Vec, float, 1, COLS> tile;
    TASSIGN(tile, 0);
    const int length = lengths[get_block_idx()];
    for (int row = 0; row < rows; ++row) {
        const int64_t at = (get_block_idx() * rows + row) * COLS;
        Row from(x + at), to(out + at);
        TLOAD(tile, from);
        pipe_barrier(PIPE_ALL);
        TMULS(tile, tile, row < length ? 2.0f : 0.0f);
        pipe_barrier(PIPE_ALL);
        TSTORE(to, tile);
        pipe_barrier(PIPE_ALL);
    }
}
"""
ORDER = "#ifdef HASTY\n#define ORDER()\n#else\n#define ORDER() pipe_barrier(PIPE_ALL)\n#endif\n"


@pytest.fixture
def files(tmp_path, monkeypatch):
    """twice.cpp with its header, and scale.cpp with the manual's launch.py, in the current folder."""
    monkeypatch.chdir(tmp_path)
    launch, use = re.findall(r"^```\w+\n(.*?)^```$", MANUAL, re.M | re.S)
    (tmp_path / "parts").mkdir()
    texts = {"twice.cpp": DOUBLE, "parts/order.h": ORDER, "scale.cpp": SCALE, "launch.py": launch, "use.py": use}
    for name, text in texts.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path


@pytest.fixture
def edit(files):
    def replace(name, old, new):
        text = (files / name).read_text(encoding="utf-8")
        assert old in text
        (files / name).write_text(text.replace(old, new), encoding="utf-8")

    return replace
