// Multiplies a vector by a number, on vector cores alone.
#include <pto/pto-inst.hpp>

#include "settings.h"

using namespace pto;
using Row = Tile<TileType::Vec, float, 1, WIDTH>;
using Piece = GlobalTensor<float, Shape<1, 1, 1, 1, WIDTH>, Stride<1, 1, 1, WIDTH, 1>>;

AICORE void fetch(Row &row, __gm__ float *from)
{
    Piece piece(from);
    TLOAD(row, piece);
}

AICORE void step(__gm__ float *x, __gm__ float *out)
{
    Row row;
    Piece to(out);
    TASSIGN(row, 0);
    fetch(row, x);
    set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
    wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
    TMULS(row, row, 2.0f); // <b>twice</b>
    set_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
    wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
    TSTORE(to, row);
    pipe_barrier(PIPE_ALL);
}

__global__ AICORE void scale(__gm__ float *x, __gm__ float *out, int length)
{
    static_assert(WIDTH <= 8192, "a row is too wide");
    for (int at = get_block_idx() * WIDTH; at < length; at += get_block_num() * WIDTH) {
        step(x + at, out + at);
    }
}
