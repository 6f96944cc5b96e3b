// A matrix in an on-chip buffer.
#pragma once
#include <pto/common/elements.hpp>
#include <pto/lowering/calls.hpp>

namespace pto {
namespace standin {

constexpr bool on_a5 = FA_A5;
constexpr fa::Space space_of[] = {fa::UB,         fa::L1,          fa::L0A, fa::L0B, fa::L0C,
                                  fa::BIAS_TABLE, fa::SCALE_TABLE, fa::L0A, fa::L0B, fa::UB};
constexpr fa::Layout layout_of[3][2] = {
    {fa::ND, fa::DN}, {fa::ZZ, fa::NZ}, {fa::ZN, fa::NN}};  // by SLayout, then BLayout

// A fractal's extent along its own rows (`minor`), or across them.
constexpr int fractal_side(SLayout boxes, int fractal, int element_bytes, bool minor) {
    if (fractal == TileConfig::fractalCSize) return 16;
    if (fractal == TileConfig::fractalMxSize) return minor ? 2 : 16;
    return boxes == SLayout::NoneBox ? 1 : minor ? BLOCK_BYTE_SIZE / element_bytes : 16;
}

}  // namespace standin

template <TileType Where, class Element, int R, int C, BLayout Order = BLayout::RowMajor, int ValidR = R,
          int ValidC = C, SLayout Boxes = SLayout::NoneBox, int Fractal = TileConfig::fractalABSize,
          PadValue Pad = PadValue::Null, CompactMode Compaction = CompactMode::Null>
struct Tile : standin::TileState {
    using DType = Element;
    using TileDType = Element *;
    static constexpr TileType Loc = Where;
    static constexpr BLayout BFractal = Order;
    static constexpr SLayout SFractal = Boxes;
    static constexpr PadValue PadVal = Pad;
    static constexpr CompactMode Compact = Compaction;
    static constexpr bool isRowMajor = Order == BLayout::RowMajor, isBoxedLayout = Boxes != SLayout::NoneBox;
    static constexpr bool isInnerRowMajor = Boxes == SLayout::RowMajor, isInnerColMajor = Boxes == SLayout::ColMajor;
    static constexpr int Rows = R, Cols = C, Numel = R * C, ValidRow = ValidR, ValidCol = ValidC,
                         SFractalSize = Fractal;
    static constexpr int RowStride = isRowMajor ? C : 1, ColStride = isRowMajor ? 1 : R;
    static constexpr int InnerRows = standin::fractal_side(Boxes, Fractal, sizeof(Element), !isInnerRowMajor);
    static constexpr int InnerCols = standin::fractal_side(Boxes, Fractal, sizeof(Element), isInnerRowMajor);
    static constexpr int InnerNumel = InnerRows * InnerCols;

    static_assert(R > 0 && C > 0, "a tile has at least one row and one column");
    static_assert(ValidR <= R && ValidC <= C, "the valid region is larger than its tile");
    static_assert(isBoxedLayout || (isRowMajor ? C : R) * sizeof(Element) % BLOCK_BYTE_SIZE == 0,
                  "an unboxed tile's rows (its columns, if ColMajor) must be a multiple of 32 bytes");
    static_assert(C % InnerCols == 0 && (R % InnerRows == 0 || R == 1 || Where == TileType::Vec || Fractal == 32),
                  "a boxed tile must be whole fractals");
    static_assert(Fractal == 512 || Fractal == 1024 || Fractal == 32, "a fractal has 512, 1024 or 32 bytes");

    static constexpr standin::TileKind kind = {standin::space_of[int(Where)],
                                               standin::type_of<Element>,
                                               standin::layout_of[int(Boxes)][int(Order)],
                                               sizeof(Element),
                                               R,
                                               C,
                                               !isBoxedLayout    ? 16
                                               : isInnerRowMajor ? InnerCols
                                                                 : InnerRows,
                                               Pad,
                                               Compaction == CompactMode::Normal,
                                               ValidR == R && ValidC == C,
                                               FA_A5};

    Tile() : TileState{&kind, nullptr, unsigned(ValidR), unsigned(ValidC)} {}
    Tile(unsigned rows, unsigned cols) requires(ValidR == DYNAMIC && ValidC == DYNAMIC)
        : TileState{&kind, nullptr, rows, cols} {}
    Tile(unsigned rows) requires(ValidR == DYNAMIC && ValidC > 0) : TileState{&kind, nullptr, rows, ValidC} {}
    Tile(unsigned cols) requires(ValidR > 0 && ValidC == DYNAMIC) : TileState{&kind, nullptr, ValidR, cols} {}

    TileDType &data() { return reinterpret_cast<TileDType &>(pointer_); }
    const TileDType &data() const { return reinterpret_cast<const TileDType &>(pointer_); }

    DType GetValue(uint32_t offset) const {
        static_assert(Where == TileType::Vec, "GetValue is for tiles in UB");
        return data()[offset];
    }
    void SetValue(uint32_t offset, DType value) {
        static_assert(Where == TileType::Vec, "SetValue is for tiles in UB");
        data()[offset] = value;
    }

    template <int N = ValidR> requires(N != DYNAMIC) static constexpr unsigned GetValidRow() { return N; }
    template <int N = ValidC> requires(N != DYNAMIC) static constexpr unsigned GetValidCol() { return N; }
    template <int N = ValidR> requires(N == DYNAMIC) unsigned GetValidRow() const { return RowMaskInternal; }
    template <int N = ValidC> requires(N == DYNAMIC) unsigned GetValidCol() const { return ColMaskInternal; }

    void SetValidRow(unsigned rows) {
        static_assert(ValidR == DYNAMIC, "SetValidRow needs a tile whose valid rows are DYNAMIC");
        RowMaskInternal = rows;
    }
    void SetValidCol(unsigned cols) {
        static_assert(ValidC == DYNAMIC, "SetValidCol needs a tile whose valid columns are DYNAMIC");
        ColMaskInternal = cols;
    }
    void SetValidShape(unsigned rows, unsigned cols) { SetValidRow(rows), SetValidCol(cols); }

    // It only changes where fp32 fractals lie in L0, which nothing here depends on.
    bool GetKAligned() const { return is_k_aligned; }
    void SetKAligned(bool aligned) { is_k_aligned = aligned; }
    void SetMadTF32Mode(RoundMode = {}) { fa::refuse("the cube's TF32 mode"); }
    void ResetMadMode() {}

private:
    bool is_k_aligned = false;
};

#define FA_CUBE_TILE(Name, Where, Order, Boxes, Fractal)                                                 \
    template <class T, int R, int C, int ValidR = R, int ValidC = C>                                     \
    using Name = Tile<TileType::Where, T, R, C, Order, ValidR, ValidC, SLayout::Boxes, Fractal>;         \
    template <class T, int R, int C, int ValidR = R, int ValidC = C>                                     \
    using Name##Compact = Tile<TileType::Where, T, R, C, Order, ValidR, ValidC, SLayout::Boxes, Fractal, \
                               PadValue::Null, CompactMode::Normal>;
FA_CUBE_TILE(TileLeft, Left, FA_A5 ? BLayout::ColMajor : BLayout::RowMajor, RowMajor, 512)
FA_CUBE_TILE(TileRight, Right, BLayout::RowMajor, ColMajor, 512)
FA_CUBE_TILE(TileAcc, Acc, BLayout::ColMajor, RowMajor, 1024)
FA_CUBE_TILE(TileLeftScale, ScaleLeft, BLayout::RowMajor, RowMajor, 32)
FA_CUBE_TILE(TileRightScale, ScaleRight, BLayout::ColMajor, ColMajor, 32)
#undef FA_CUBE_TILE

template <class T> constexpr bool is_tile_data_v = __is_base_of(standin::TileState, T);
template <class T> constexpr bool is_conv_tile_v = false;
template <class T> struct is_tile : std::bool_constant<is_tile_data_v<T>> {};
template <class T> struct is_Nz_layout : std::bool_constant<T::kind.layout == fa::NZ> {};
template <class T> struct is_Zn_layout : std::bool_constant<T::kind.layout == fa::ZN> {};
template <class T> struct is_Zz_layout : std::bool_constant<T::kind.layout == fa::ZZ> {};

namespace standin {
template <class T>
concept AnyTile = is_tile_data_v<T>;
template <class First, class... Rest> constexpr bool one_type = ((First::kind.type == Rest::kind.type) && ...);
template <class... Tiles> constexpr bool in_ub = ((Tiles::Loc == TileType::Vec) && ...);
template <class... Tiles> constexpr bool row_major = (Tiles::isRowMajor && ...);
}  // namespace standin

}  // namespace pto

// What every instruction of the vector unit asks of its tiles.
#define FA_ALIKE_IN_UB(name, ...)                                                   \
    static_assert(pto::standin::in_ub<__VA_ARGS__>, #name " works on tiles in UB"); \
    static_assert(pto::standin::one_type<__VA_ARGS__>, #name " takes tiles of one type")
