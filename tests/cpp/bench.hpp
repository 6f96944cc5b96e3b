// For test_instructions.py. `in` holds matrices of 64 x 64, and each case has a slot of `out`.
#include <pto/pto-inst.hpp>
using namespace pto;

constexpr int SLOT = 64 * 64 * 8;
enum Input { X, Y, POSITIVE, I, J, X16, Y16, BRAIN, I16, BYTES, WORDS };

template <class T, int R = 16, int C = 64, int VR = R, int VC = C, PadValue Pad = PadValue::Null>
using Vec = Tile<TileType::Vec, T, R, C, BLayout::RowMajor, VR, VC, SLayout::NoneBox, 512, Pad>;
template <class T, int R = 16> using Column = Tile<TileType::Vec, T, R, 1, BLayout::ColMajor>;
template <class T, int R, int C, int VR = R, int VC = C, TileType Where = TileType::Mat>
using Nz = Tile<Where, T, R, C, BLayout::ColMajor, VR, VC, SLayout::RowMajor>;
template <class T, int R, int C> using Zn = Tile<TileType::Mat, T, R, C, BLayout::RowMajor, R, C, SLayout::ColMajor>;
template <class T, Layout L = Layout::ND> using Any = GlobalTensor<T, Shape<1, 1, 1, -1, -1>, Stride<1, 1, 1, -1, -1>, L>;

uint8_t *inputs, *slot;
int tops[7];

inline void sync() { pipe_barrier(PIPE_ALL); }

inline void next_case(uint8_t *in, uint8_t *out, int number) {
    inputs = in, slot = out + number * SLOT;
    for (int &top : tops) top = 0;
}

template <class T> T placed(auto... valid) {
    T tile{unsigned(valid)...};
    TASSIGN(tile, tops[int(T::Loc)]);
    tops[int(T::Loc)] += (T::Numel * sizeof(typename T::DType) + 127) / 128 * 128;
    return tile;
}

// The corner of an input. A tile that lies by columns gets the corner of its transpose.
template <class T> T loaded(Input input, auto... valid) {
    T tile = placed<T>(valid...);
    constexpr bool turned = T::isBoxedLayout ? T::isInnerColMajor : !T::isRowMajor;
    Any<typename T::DType, turned ? Layout::DN : Layout::ND> from(
        (typename T::DType *)(inputs + input * SLOT), {tile.GetValidRow(), tile.GetValidCol()}, {turned ? 1 : 64, turned ? 64 : 1});
    TLOAD(tile, from);
    sync();
    return tile;
}

template <class As> Any<As> place_for(auto &tile) {
    return {(As *)slot, {tile.GetValidRow(), tile.GetValidCol()}, {tile.GetValidCol(), 1}};
}

template <class T> void keep(T &tile) {
    auto to = place_for<typename T::DType>(tile);
    sync();
    TSTORE(to, tile);
}

// A matrix from L1, in L0A or L0B.
template <class T> T staged(auto in_l1, int row = 0, int col = 0) {
    T tile = placed<T>();
    sync();
    TEXTRACT(tile, in_l1, row, col);
    sync();
    return tile;
}

template <class Sum = float> auto product(auto left, auto right) {
    auto sum = placed<TileAcc<Sum, left.Rows, right.Cols>>();
    TMATMUL(sum, left, right);
    sync();
    return sum;
}

// FFTS messages work on both chips.
inline void tell_vectors() { ffts_cross_core_sync(PIPE_FIX, 0x21); }
inline void tell_cube() { ffts_cross_core_sync(PIPE_MTE3, 0x121); }
