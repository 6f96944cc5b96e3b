// Doubles a vector. One event is missing on purpose.
#include <pto/pto-inst.hpp>
using namespace pto;

template <int N>
__global__ AICORE void scale(__gm__ float *x, __gm__ float *out, int length)
{
    using Piece = GlobalTensor<float, Shape<1, 1, 1, 1, N>, Stride<1, 1, 1, N, 1>>;
    Tile<TileType::Vec, float, 1, N> row;
    TASSIGN(row, 0);
    for (int at = get_block_idx() * N; at < length; at += get_block_num() * N) {
        Piece from(x + at), to(out + at);
        TLOAD(row, from);
        pipe_barrier(PIPE_ALL);
        TMULS(row, row, 2.0f);
        TSTORE(to, row);
        pipe_barrier(PIPE_ALL);
    }
}
