// One product of matrices for each block, on the cube alone.
#include <pto/pto-inst.hpp>

using namespace pto;
template <typename T>
using Square = GlobalTensor<T, Shape<1, 1, 1, 64, 64>, Stride<1, 1, 1, 64, 1>>;

__global__ AICORE void product(__gm__ half *x, __gm__ float *out)
{
    Square<half> from(x + get_block_idx() * 64 * 64);
    Square<float> to(out + get_block_idx() * 64 * 64);
    Tile<TileType::Mat, half, 64, 64, BLayout::ColMajor, 64, 64, SLayout::RowMajor> staged;
    TileLeft<half, 64, 64> left;
    TileRight<half, 64, 64> right;
    TileAcc<float, 64, 64> sum;
    TASSIGN(staged, 0);
    TASSIGN(left, 0);
    TASSIGN(right, 0);
    TASSIGN(sum, 0);
    TLOAD(staged, from);
    pipe_barrier(PIPE_ALL);
    TEXTRACT(left, staged, 0, 0);
    TEXTRACT(right, staged, 0, 0);
    pipe_barrier(PIPE_ALL);
    TMATMUL(sum, left, right);
    pipe_barrier(PIPE_ALL);
    TSTORE(to, sum);
}
