// One head of flash attention, O = softmax(Q K^T / sqrt(HEAD_SIZE)) V, for A2/A3 and A5.
// It is fa-explorer's example for pto-isa. No vendor's compiler has built it, and no board has run it.
//
// A block takes CUBE_S0 rows of Q through their keys, TILE_S1 at a time, in four stages. The first two run QK_PRELOAD
// tiles ahead of the others, and FIFOs in global memory lie between them:
//
//     qk (cube) -> scores -> softmax (vectors) -> weights -> pv (cube) -> products -> update (vectors)

#include <acl/acl.h>
#include <pto/pto-inst.hpp>

#ifdef __DAV_C310__
#include <pto/npu/a5/custom/TSync_Custom.hpp>
#define SETTLE() // A5 has no barrier on V, and needs none
#else
#include <pto/npu/a2a3/custom/TSync_Custom.hpp>
#define SETTLE() pipe_barrier(PIPE_V)
#endif

using namespace pto;

constexpr int kFaCubeS1 = 128;   // keys in one matmul
constexpr int kFaTileS1 = 256;   // keys in one step of the softmax
constexpr int kFaQkPreload = 4;  // tiles by which qk and softmax run ahead
constexpr int kFaCvFifoSize = 8; // slots in each FIFO

// Pipe TO goes on once pipe FROM has done all that it was given so far.
#define HAND_OVER(FROM, TO)        \
    set_flag(FROM, TO, EVENT_ID0); \
    wait_flag(FROM, TO, EVENT_ID0)

constexpr int KIB = 1024;
constexpr float MASKED = -1e30f;

constexpr double square_root(double x, double guess = 16, int steps = 12)
{
    return steps == 0 ? guess : square_root(x, (guess + x / guess) / 2, steps - 1);
}

template <typename T, int ROWS, int COLS, int PITCH = COLS>
using Window = GlobalTensor<T, Shape<1, 1, 1, ROWS, COLS>, Stride<1, 1, 1, PITCH, 1>>;
template <int ROWS, int COLS>
using InL1 = Tile<TileType::Mat, half, ROWS, COLS, BLayout::ColMajor, ROWS, COLS, SLayout::RowMajor>;
template <int ROWS, int COLS, typename T = float>
using InUB = Tile<TileType::Vec, T, ROWS, COLS>;
template <int ROWS>
using Column = Tile<TileType::Vec, float, ROWS, 1, BLayout::ColMajor>;

// A ring in global memory. Its flag says that a tile is ready, and the next flag that a slot is free again.
template <SyncOpType WRITER, typename T, int ELEMENTS, int SLOTS>
struct Fifo {
    TSync_Custom<WRITER, SyncOpType::TLOAD> flags;
    __gm__ T *rings; // one for each block
    int tiles;

    AICORE __gm__ T *slot(int tile) { return rings + (int64_t(get_block_idx()) * SLOTS + tile % SLOTS) * ELEMENTS; }
    AICORE void await_room(int tile) { if (tile >= SLOTS) flags.allocate(); }
    AICORE void send() { flags.record(); }
    AICORE void await_tile() { flags.wait(); }
    AICORE void release(int tile) { if (tile + SLOTS < tiles) flags.free(); }
};

// M is CUBE_S0, N is CUBE_S1, T is TILE_S1 and H is HEAD_SIZE.
template <int H, int M, int N, int T, int PRELOAD, int SLOTS, bool CAUSAL>
struct Block {
    static constexpr int ROWS = M / 2;                                      // of one vector core
    static constexpr int SLICE = ROWS * T <= 8 * KIB ? ROWS : 8 * KIB / T; // rows of one softmax
    static constexpr int WIDER = H > N ? H : N;
    static constexpr float SCALE = 1 / square_root(H);

    static_assert(T % N == 0, "CUBE_S1 must divide TILE_S1");
    static_assert(SLICE % 8 == 0 && ROWS % SLICE == 0, "half of CUBE_S0 must be whole slices of 8 rows at this TILE_S1");
    static_assert(M * WIDER <= 16 * KIB, "CUBE_S0 x HEAD_SIZE and CUBE_S0 x CUBE_S1 must fit half of L0A and of L0C");
    static_assert(N * H <= 16 * KIB, "CUBE_S1 x HEAD_SIZE must fit half of L0B");

    // Addresses in L1, and then in UB. The library keeps UB from 184 KiB on.
    static constexpr int Q_AT = 0, K_AT = 2 * M * H, V_AT = K_AT + 4 * N * H, P_AT = V_AT + 4 * N * H;
    static constexpr int OUT_AT = 0, PRODUCT_AT = 4 * ROWS * H, X_AT = 2 * PRODUCT_AT;
    static constexpr int SCRATCH_AT = X_AT + 8 * SLICE * T, WEIGHT_AT = SCRATCH_AT + 4 * SLICE * T;
    static constexpr int MAX_AT = WEIGHT_AT + 2 * SLICE * T, SUM_AT = MAX_AT + 4 * ROWS;
    static constexpr int LOCAL_AT = SUM_AT + 4 * ROWS, FACTORS_AT = LOCAL_AT + 4 * ROWS;
    static_assert(FACTORS_AT + 4 * ROWS * (PRELOAD + 1) <= 184 * KIB, "UB is full: lower CUBE_S0 or QK_PRELOAD");

    Fifo<SyncOpType::TSTORE_C2GM, float, M * T, SLOTS> scores;
    Fifo<SyncOpType::TSTORE_V2GM, half, M * T, SLOTS> weights;
    Fifo<SyncOpType::TSTORE_C2GM, float, M * H, SLOTS> products;
    int top;                       // the block's first row
    int operands = 0, results = 0; // counters, whose parity picks one of two buffers and its event

    // Makes or adds to a product of two matrices that MTE2 is loading into L1.
    template <int DEPTH, int COLS, typename Left, typename Right>
    AICORE void multiply(TileAcc<float, M, COLS> &sum, Left &left, Right &right, bool is_first)
    {
        const auto turn = static_cast<event_t>(operands++ % 2);
        TileLeft<half, M, DEPTH> a;
        TileRight<half, DEPTH, COLS> b;
        TASSIGN(a, turn * 32 * KIB);
        TASSIGN(b, turn * 32 * KIB);

        HAND_OVER(PIPE_MTE2, PIPE_MTE1);
        wait_flag(PIPE_M, PIPE_MTE1, turn);
        TEXTRACT(a, left, 0, 0);
        TEXTRACT(b, right, 0, 0);
        set_flag(PIPE_MTE1, PIPE_MTE2, turn);
        HAND_OVER(PIPE_MTE1, PIPE_M);
        if (is_first) {
            wait_flag(PIPE_FIX, PIPE_M, static_cast<event_t>(results % 2));
            TMATMUL(sum, a, b);
        } else {
            if constexpr (M * COLS < 10 * 16 * 16) { // so small a product is still being written
                pipe_barrier(PIPE_M);
            }
            TMATMUL_ACC(sum, sum, a, b);
        }
        set_flag(PIPE_M, PIPE_MTE1, turn);
    }

    AICORE void qk(__gm__ half *q, __gm__ half *k, int tile)
    {
        InL1<M, H> queries;
        Tile<TileType::Mat, half, H, N, BLayout::RowMajor, H, N, SLayout::ColMajor> keys;
        TileAcc<float, M, N> sum;
        TASSIGN(queries, Q_AT);
        if (tile == 0) {
            Window<half, M, H> from(q + top * H);
            TLOAD(queries, from);
        }
        scores.await_room(tile);
        for (int key = 0; key < T; key += N) {
            GlobalTensor<half, Shape<1, 1, 1, H, N>, Stride<1, 1, 1, 1, H>, Layout::DN> from(k + (tile * T + key) * H);
            Window<float, M, N, T> to(scores.slot(tile) + key);
            TASSIGN(keys, K_AT + operands % 2 * 2 * N * H);
            TASSIGN(sum, results % 2 * 64 * KIB);

            wait_flag(PIPE_MTE1, PIPE_MTE2, static_cast<event_t>(operands % 2));
            TLOAD(keys, from);
            multiply<H, N>(sum, queries, keys, true);
            HAND_OVER(PIPE_M, PIPE_FIX);
            TSTORE(to, sum);
            set_flag(PIPE_FIX, PIPE_M, static_cast<event_t>(results++ % 2));
        }
        scores.send();
    }

    AICORE void softmax(int tile)
    {
        InUB<SLICE, T> x, scratch;
        InUB<SLICE, T, half> weight;
        InUB<1, SLICE> running_max, running_sum, factor, local;
        Column<SLICE> local_column;
        TASSIGN(scratch, SCRATCH_AT);
        TASSIGN(weight, WEIGHT_AT);
        TASSIGN(local, LOCAL_AT);
        TRESHAPE(local_column, local);

        scores.await_tile();
        weights.await_room(tile);
        for (int row = 0; row < ROWS; row += SLICE) {
            const auto turn = static_cast<event_t>(operands++ % 2);
            const int in_block = get_subblockid() * ROWS + row;
            Window<float, SLICE, T> from(scores.slot(tile) + in_block * T);
            Window<half, SLICE, T> to(weights.slot(tile) + in_block * T);
            TASSIGN(x, X_AT + turn * 4 * SLICE * T);
            TASSIGN(running_max, MAX_AT + 4 * row);
            TASSIGN(running_sum, SUM_AT + 4 * row);
            TASSIGN(factor, FACTORS_AT + 4 * (tile % (PRELOAD + 1) * ROWS + row));

            wait_flag(PIPE_V, PIPE_MTE2, turn);
            TLOAD(x, from);
            HAND_OVER(PIPE_MTE2, PIPE_V);
            const int seen = top + in_block + 1 - tile * T; // of its keys, by the first row
            if (CAUSAL && seen < T) {
                TTRI<decltype(scratch), 1>(scratch, seen);
                SETTLE();
                TMULS(scratch, scratch, MASKED);
                SETTLE();
                TADD(x, x, scratch);
                SETTLE();
            }
            TROWMAX(local_column, x, scratch);
            SETTLE();
            TMAX(local, local, running_max);
            SETTLE();
            TSUB(factor, running_max, local); // by which this tile shrinks the earlier ones
            TROWEXPANDSUB(x, x, local_column);
            SETTLE();
            TMULS(running_max, local, 1.0f); // a copy
            TMULS(factor, factor, SCALE);
            TMULS(x, x, SCALE);
            SETTLE();
            TEXP(factor, factor);
            TEXP(x, x);
            SETTLE();
            TMUL(running_sum, running_sum, factor);
            TROWSUM(local_column, x, scratch);
            SETTLE();
            TADD(running_sum, running_sum, local);

            wait_flag(PIPE_MTE3, PIPE_V, EVENT_ID0);
            TCVT(weight, x, RoundMode::CAST_ROUND);
            set_flag(PIPE_V, PIPE_MTE2, turn);
            HAND_OVER(PIPE_V, PIPE_MTE3);
            TSTORE(to, weight);
            set_flag(PIPE_MTE3, PIPE_V, EVENT_ID0);
        }
        scores.release(tile);
        weights.send();
    }

    AICORE void pv(__gm__ half *v, int tile)
    {
        InL1<M, N> panel;
        InL1<N, H> values;
        TileAcc<float, M, H> sum;
        Window<float, M, H> to(products.slot(tile));
        TASSIGN(sum, results % 2 * 64 * KIB);

        weights.await_tile();
        for (int key = 0; key < T; key += N) {
            Window<half, M, N, T> from_weights(weights.slot(tile) + key);
            Window<half, N, H> from_v(v + (tile * T + key) * H);
            TASSIGN(panel, P_AT + operands % 2 * 2 * M * N);
            TASSIGN(values, V_AT + operands % 2 * 2 * N * H);

            wait_flag(PIPE_MTE1, PIPE_MTE2, static_cast<event_t>(operands % 2));
            TLOAD(panel, from_weights);
            TLOAD(values, from_v);
            multiply<N, H>(sum, panel, values, key == 0);
        }
        weights.release(tile);

        products.await_room(tile);
        HAND_OVER(PIPE_M, PIPE_FIX);
        TSTORE(to, sum);
        set_flag(PIPE_FIX, PIPE_M, static_cast<event_t>(results++ % 2));
        products.send();
    }

    AICORE void update(__gm__ float *o, int tile, bool is_last)
    {
        InUB<ROWS, H> out, product;
        Column<ROWS> factors, total;
        Window<float, ROWS, H> from(products.slot(tile) + get_subblockid() * ROWS * H);
        TASSIGN(out, OUT_AT);
        TASSIGN(product, PRODUCT_AT);
        TASSIGN(factors, FACTORS_AT + 4 * ROWS * (tile % (PRELOAD + 1)));
        TASSIGN(total, SUM_AT);

        products.await_tile();
        wait_flag(PIPE_V, PIPE_MTE2, EVENT_ID2);
        TLOAD(product, from);
        products.release(tile);
        HAND_OVER(PIPE_MTE2, PIPE_V);
        TROWEXPANDMUL(out, out, factors);
        SETTLE();
        TADD(out, out, product);
        set_flag(PIPE_V, PIPE_MTE2, EVENT_ID2);
        if (is_last) {
            Window<float, ROWS, H> to(o + (top + get_subblockid() * ROWS) * H);
            SETTLE();
            TROWEXPANDDIV(out, out, total);
            HAND_OVER(PIPE_V, PIPE_MTE3);
            TSTORE(to, out);
        }
    }

    AICORE void clear()
    {
        InUB<ROWS, H> out;
        InUB<1, ROWS> running_max, running_sum;
        TASSIGN(out, OUT_AT);
        TASSIGN(running_max, MAX_AT);
        TASSIGN(running_sum, SUM_AT);
        TEXPANDS(out, 0.0f);
        TEXPANDS(running_max, MASKED);
        TEXPANDS(running_sum, 0.0f);
    }
};

// An event for each buffer that is used again and again says that it is free. They are raised first, and taken last.
#define FOR_FREE_BUFFERS_OF_CUBE(DO)     \
    DO(PIPE_MTE1, PIPE_MTE2, EVENT_ID0); \
    DO(PIPE_MTE1, PIPE_MTE2, EVENT_ID1); \
    DO(PIPE_M, PIPE_MTE1, EVENT_ID0);    \
    DO(PIPE_M, PIPE_MTE1, EVENT_ID1);    \
    DO(PIPE_FIX, PIPE_M, EVENT_ID0);     \
    DO(PIPE_FIX, PIPE_M, EVENT_ID1)
#define FOR_FREE_BUFFERS_OF_VECTOR(DO) \
    DO(PIPE_V, PIPE_MTE2, EVENT_ID0);  \
    DO(PIPE_V, PIPE_MTE2, EVENT_ID1);  \
    DO(PIPE_V, PIPE_MTE2, EVENT_ID2);  \
    DO(PIPE_MTE3, PIPE_V, EVENT_ID0)

template <int S0, int H, int S1, int M, int N, int T, int PRELOAD, int SLOTS, bool CAUSAL>
__global__ AICORE void runTFA(__gm__ uint64_t *ffts, __gm__ half *q, __gm__ half *k, __gm__ half *v, __gm__ float *o,
                              __gm__ float *qk_fifo, __gm__ half *p_fifo, __gm__ float *pv_fifo)
{
    using Work = Block<H, M, N, T, PRELOAD, SLOTS, CAUSAL>;
    set_ffts_base_addr(reinterpret_cast<uint64_t>(ffts));

    const int top = get_block_idx() * M;
    const int keys = CAUSAL && top + M < S1 ? top + M : S1;
    const int tiles = (keys + T - 1) / T;
    Work work{{{0}, qk_fifo, tiles}, {{2}, p_fifo, tiles}, {{4}, pv_fifo, tiles}, top};

#if defined(__DAV_CUBE__)
    FOR_FREE_BUFFERS_OF_CUBE(set_flag);
    for (int early = 0, late = -PRELOAD; late < tiles; ++early, ++late) {
        if (early < tiles) {
            work.qk(q, k, early);
        }
        if (late >= 0) {
            work.pv(v, late);
        }
    }
    FOR_FREE_BUFFERS_OF_CUBE(wait_flag);
#elif defined(__DAV_VEC__)
    FOR_FREE_BUFFERS_OF_VECTOR(set_flag);
    work.clear();
    for (int early = 0, late = -PRELOAD; late < tiles; ++early, ++late) {
        if (early < tiles) {
            work.softmax(early);
        }
        if (late >= 0) {
            work.update(o, late, late == tiles - 1);
        }
    }
    FOR_FREE_BUFFERS_OF_VECTOR(wait_flag);
#endif
    pipe_barrier(PIPE_ALL);
}

// The signature is pto-isa's. This kernel has no debug output and no profile, and it frees each slot singly.
template <int S0, int HEAD_SIZE, int S1, int CUBE_S0, int CUBE_S1 = kFaCubeS1, int TILE_S1 = kFaTileS1,
          int QK_PRELOAD = kFaQkPreload, int CV_FIFO_SIZE = kFaCvFifoSize, bool INTERMEDIATE_CHECK = false,
          bool CAUSAL_MASK = false, int CV_FIFO_CONS_SYNC_PERIOD = kFaCvFifoSize / 2>
void LaunchTFA(uint16_t *ffts, aclFloat16 *q, aclFloat16 *k, aclFloat16 *v, aclFloat16 *p_tile_fifo, float *, float *,
               float *, float *o_out, float *, float *qk_tile_fifo, float *pv_tile_fifo, uint8_t *, aclrtStream stream,
               uint8_t * = nullptr)
{
    static_assert(S0 % CUBE_S0 == 0, "CUBE_S0 must divide S0");
    static_assert(S1 % TILE_S1 == 0, "TILE_S1 must divide S1");
    runTFA<S0, HEAD_SIZE, S1, CUBE_S0, CUBE_S1, TILE_S1, QK_PRELOAD, CV_FIFO_SIZE, CAUSAL_MASK>
        <<<S0 / CUBE_S0, nullptr, stream>>>((uint64_t *)ffts, (half *)q, (half *)k, (half *)v, o_out, qk_tile_fifo,
                                            (half *)p_tile_fifo, pv_tile_fifo);
}
