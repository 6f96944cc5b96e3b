// o = relu(x w) w, tile by tile: from the cube to the vector cores and back. A macro chooses how tiles travel.
#include <pto/pto-inst.hpp>
using namespace pto;

constexpr int N = 64, TILES = 5, SLOTS = 2;
constexpr bool BY_ROWS = SPLIT == TILE_UP_DOWN;
constexpr int ROWS = BY_ROWS ? N / 2 : N, COLS = BY_ROWS ? N : N / 2;  // of one vector core
constexpr uint32_t WIDE = 0, NARROW = 0x10000, STRIPS = 0x14000, RETURNED = 0x8000, SLOT = N * N * sizeof(float);

template <class T, int R, int C> using Matrix = GlobalTensor<T, Shape<1, 1, 1, R, C>, Stride<1, 1, 1, N, 1>>;
using Mat = Tile<TileType::Mat, half, N, N, BLayout::ColMajor, N, N, SLayout::RowMajor>;
using Acc = TileAcc<float, N, N>;
using Wide = Tile<TileType::Vec, float, ROWS, COLS>;
using Narrow = Tile<TileType::Vec, half, ROWS, COLS>;
using Strips = Tile<TileType::Vec, half, ROWS, COLS, BLayout::ColMajor, ROWS, COLS, SLayout::RowMajor>;
using Sent = std::conditional_t<DIRECT, Strips, Narrow>;

#if FA_A5 && !DIRECT
constexpr uint8_t OUT = DIR_C2V_GM, BACK = DIR_V2C_GM;
#elif FA_REVISION >= 202608
constexpr uint8_t OUT = DIR_C2V, BACK = DIR_V2C;
#endif

#if defined(TILES_IN_SLOTS) || defined(BOTH_WAYS)
struct Links {
#ifdef BOTH_WAYS
    TPipe<0, DIR_BOTH, SLOT, SLOTS> out, &back = out;
    Links(uint8_t *a, uint8_t *) : out(a, WIDE, RETURNED) {}
#else
    TPipe<0, OUT, SLOT, SLOTS> out;
    TPipe<2, BACK, SLOT / 2, SLOTS> back;
    Links(uint8_t *a, uint8_t *b) : out(a, WIDE, 0), back(b, 0, RETURNED) {}
#endif
    using Out = decltype(out);
    using Back = std::remove_reference_t<decltype(back)>;
    void send(Acc &tile, int) { TPUSH<Out, Acc, SPLIT>(out, tile); }
    void take(Wide &tile, int) { TPOP<Out, Wide, SPLIT>(out, tile); }
    void done(Wide &) { TFREE<Out, SPLIT>(out); }
    void send(Sent &tile, int) { TPUSH<Back, Sent, SPLIT>(back, tile); }
    void take(Mat &tile, int) { TPOP<Back, Mat, SPLIT>(back, tile); }
    void done(Mat &) { TFREE<Back, SPLIT>(back); }
};

#elif defined(TENSORS)
struct Links {
    TPipe<0, OUT, SLOT, SLOTS> out;
    TPipe<2, BACK, SLOT / 2, SLOTS> back;
    Links(uint8_t *a, uint8_t *b) : out(a, 0, 0), back(b, 0, 0) {}
    template <class Pipe, class Data> void put(Pipe &pipe, Data &tile) {
        Matrix<typename Data::DType, Data::Rows, Data::Cols> slot;
        TALLOC<Pipe, decltype(slot), SPLIT>(pipe, slot);
        TSTORE(slot, tile);
        TPUSH<Pipe, decltype(slot), SPLIT>(pipe, slot);
    }
    template <class Pipe, class Data> void get(Pipe &pipe, Data &tile) {
        Matrix<typename Data::DType, Data::Rows, Data::Cols> slot;
        TPOP<Pipe, decltype(slot), SPLIT>(pipe, slot);
        TLOAD(tile, slot);
        TFREE<Pipe, decltype(slot), SPLIT>(pipe, slot);
    }
    void send(Acc &tile, int) { put(out, tile); }
    void take(Wide &tile, int) { get(out, tile); }
    void send(Sent &tile, int) { put(back, tile); }
    void take(Mat &tile, int) { get(back, tile); }
    template <class Data> void done(Data &) {}
};

#elif defined(GATED)
struct Links {
#if FA_REVISION < 202608
    TPipe<0, FIFOType::GM_FIFO, SLOTS, 1, Acc, Wide, TSyncOpType::TSTORE_C2GM_UFOFF, TSyncOpType::TLOAD> out;
    TPipe<2, FIFOType::GM_FIFO, SLOTS, 1, Sent, Mat, TSyncOpType::TSTORE_V2GM, TSyncOpType::TLOAD> back;
    Links(uint8_t *a, uint8_t *b) : out((float *)a), back((half *)b) {}
#elif DIRECT
    TMPipe<0, FIFOType::VEC_FIFO, SLOTS, 1, Acc, Wide> out;
    TMPipe<2, FIFOType::MAT_FIFO, SLOTS, 1, Sent, Mat> back;
    Links(uint8_t *, uint8_t *) : out(WIDE), back(RETURNED) {}
#else
    TMPipe<0, FIFOType::GM_FIFO, SLOTS, 1, Acc, Wide> out;
    TMPipe<2, FIFOType::GM_FIFO, SLOTS, 1, Sent, Mat> back;
    Links(uint8_t *a, uint8_t *b) : out((float *)a, WIDE), back((half *)b, RETURNED) {}
#endif
    template <class Data> static int share(Data &) {
        return Data::Loc == TileType::Vec && !DIRECT ? get_subblockid() * ROWS * N * sizeof(typename Data::DType) : 0;
    }
    template <class Pipe, class Data> void put(Pipe &pipe, Data &tile, int t) {
        pipe.prod.setTileId(t, 0);
        pipe.prod.setEntryOffset(share(tile));
        pipe.prod.setAllocateStatus(t >= SLOTS);
        pipe.prod.setRecordStatus(true);
        TPUSH(tile, pipe);
    }
    template <class Pipe, class Data> void get(Pipe &pipe, Data &tile, int t, uint32_t base) {
        if (DIRECT) TASSIGN(tile, base + t % SLOTS * Data::Rows * Data::Cols * sizeof(typename Data::DType));
        pipe.cons.setTileId(t, 0);
        pipe.cons.setEntryOffset(share(tile));
        pipe.cons.setWaitStatus(true);
        pipe.cons.setFreeStatus(t + SLOTS < TILES);
        TPOP(tile, pipe);
    }
    void send(Acc &tile, int t) { put(out, tile, t); }
    void take(Wide &tile, int t) { get(out, tile, t, WIDE); }
    void send(Sent &tile, int t) { put(back, tile, t); }
    void take(Mat &tile, int t) { get(back, tile, t, RETURNED); }
#if DIRECT
    void done(Wide &) { TFREE(out); }
    void done(Mat &) { TFREE(back); }
#else
    template <class Data> void done(Data &) {}
#endif
};

#elif defined(SIGNALS)
struct Links {
    static constexpr TSync_Custom<SyncOpType::TSTORE_C2GM, SyncOpType::TLOAD> out = {0};
    static constexpr TSync_Custom<SyncOpType::TSTORE_V2GM, SyncOpType::TLOAD> back = {2};
    uint8_t *a, *b;
    template <class Data> auto slot(uint8_t *ring, Data &, int t) {
        using T = typename Data::DType;
        const int above = Data::Loc == TileType::Vec ? get_subblockid() * ROWS : 0;
        return Matrix<T, Data::Rows, N>((T *)ring + (t % SLOTS * N + above) * N);
    }
    template <class Sync, class Data> void put(Sync &sync, uint8_t *ring, Data &tile, int t) {
        auto target = slot(ring, tile, t);
        if (t >= SLOTS) sync.allocate();
        TSTORE(target, tile);
        sync.record();
    }
    template <class Sync, class Data> void get(Sync &sync, uint8_t *ring, Data &tile, int t) {
        auto source = slot(ring, tile, t);
        sync.wait();
        TLOAD(tile, source);
        if (t + SLOTS < TILES) sync.free();
    }
    void send(Acc &tile, int t) { put(out, a, tile, t); }
    void take(Wide &tile, int t) { get(out, a, tile, t); }
    void send(Sent &tile, int t) { put(back, b, tile, t); }
    void take(Mat &tile, int t) { get(back, b, tile, t); }
    template <class Data> void done(Data &) {}
};
#endif

template <class Step> void alone(Step step) {
    step();
    pipe_barrier(PIPE_ALL);
}

#ifdef __DAV_CUBE__
void multiply(Acc &product, Mat &tile) {
    TileLeft<half, N, N> left;
    TileRight<half, N, N> right;
    TASSIGN(left, 0);
    TASSIGN(right, 0);
    TASSIGN(product, 0);
    alone([&] { TMOV(left, tile); });
    alone([&] { TMATMUL(product, left, right); });
}

void load(Mat &tile, half *from) {
    Matrix<half, N, N> source(from);
    TASSIGN(tile, 0);
    alone([&] { TLOAD(tile, source); });
}

void first(Links &links, half *x, int t) {
    Mat tile;
    Acc product;
    load(tile, x + t * N * N);
    multiply(product, tile);
    alone([&] { links.send(product, t); });
}

void second(Links &links, float *o, int t) {
    Mat tile;
    Acc product;
    Matrix<float, N, N> target(o + t * N * N);
    TASSIGN(tile, RETURNED);
    alone([&] { links.take(tile, t); });
    multiply(product, tile);
    links.done(tile);
    alone([&] { TSTORE(target, product); });
}
#else
void middle(Links &links, int t) {
    Wide wide;
    Narrow narrow;
    Sent sent;
    TASSIGN(wide, WIDE);
    TASSIGN(narrow, NARROW);
    TASSIGN(sent, DIRECT ? STRIPS : NARROW);
    alone([&] { links.take(wide, t); });
    alone([&] { TMAXS(wide, wide, 0.0f); });
    alone([&] { TCVT(narrow, wide, RoundMode::CAST_RINT); });
    links.done(wide);
#if DIRECT
    alone([&] { TMOV(sent, narrow); });
#endif
    alone([&] { links.send(sent, t); });
}
#endif

__global__ AICORE void relay(__gm__ half *x, __gm__ half *w, __gm__ float *o, GM_ADDR outward, GM_ADDR homeward) {
    Links links{outward, homeward};
#ifdef __DAV_CUBE__
    Mat weights;
    TileRight<half, N, N> right;
    TASSIGN(right, 0);
    load(weights, w);
    alone([&] { TMOV(right, weights); });
    first(links, x, 0);
    for (int t = 0; t < TILES; ++t) {
        if (t + 1 < TILES) first(links, x, t + 1);
        second(links, o, t);
    }
#else
    for (int t = 0; t < TILES; ++t) middle(links, t);
#endif
}
