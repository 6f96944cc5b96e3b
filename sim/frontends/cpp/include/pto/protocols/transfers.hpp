// How pipes put tiles into their slots.
#pragma once
#include <pto/protocols/handshakes.hpp>

namespace pto {

enum TileSplitAxis : uint8_t { TILE_NO_SPLIT, TILE_UP_DOWN, TILE_LEFT_RIGHT, TILE_UP_DOWN_ODD, TILE_LEFT_RIGHT_ODD };

namespace standin {

template <class T> auto matrix_in_slot(uint64_t address, int rows, int cols, int pitch) {
    using Extent = Shape<1, 1, 1, DYNAMIC, DYNAMIC>;
    using Steps = Stride<1, 1, 1, DYNAMIC, 1>;
    return GlobalTensor<T, Extent, Steps>((T *)address, Extent(rows, cols), Steps(pitch));
}

template <bool UnitFlag, class Acc> void store_accumulator(uint64_t address, Acc &tile, int rows, int cols) {
    auto slot = matrix_in_slot<typename Acc::DType>(address, rows, cols, cols);
    if constexpr (UnitFlag) TSTORE<STPhase::Final>(slot, tile);
    else TSTORE(slot, tile);
}

// From L0C into UB: vec0's, or half into each core's.
template <TileSplitAxis Split, class Acc> void move_accumulator(uint64_t address, Acc &tile) {
    using T = typename Acc::DType;
    constexpr int down = Split == TILE_UP_DOWN ? 2 : 1, across = Split == TILE_LEFT_RIGHT ? 2 : 1;
    constexpr int granule = across == 2 ? 32 : 1;
    static_assert(Split <= TILE_LEFT_RIGHT, "an accumulator that goes straight to UB cannot be split unevenly");
    static_assert(Split == TILE_NO_SPLIT || (sizeof(T) == 4 && Acc::Rows % down == 0 && Acc::Cols % granule == 0),
                  "a split accumulator has 32-bit elements, and even rows or a multiple of 32 columns");
    if (tile.GetValidRow() % down || tile.GetValidCol() % granule)
        fa::fail("a split accumulator has an even number of valid rows, or a multiple of 32 valid columns");
    using Part = Tile<TileType::Vec, T, Acc::Rows / down, Acc::Cols / across, BLayout::RowMajor, DYNAMIC, DYNAMIC>;
    constexpr AccToVecMode mode = down == 2     ? AccToVecMode::DualModeSplitM
                                  : across == 2 ? AccToVecMode::DualModeSplitN
                                                : AccToVecMode::SingleModeVec0;
    Part part(tile.GetValidRow() / down, tile.GetValidCol() / across);
    TASSIGN(part, address);
    TMOV<Part, Acc, mode>(part, tile);
}

// From one vector core's UB into its share of a tile in L1.
template <TileSplitAxis Split, class Whole, class Vec>
void insert_share(uint64_t address, Whole whole, Vec &tile, int core) {
    TASSIGN(whole, address);
    TINSERT(whole, tile, uint16_t(Split == TILE_UP_DOWN ? core * whole.GetValidRow() / 2 : 0),
            uint16_t(Split == TILE_LEFT_RIGHT ? core * whole.GetValidCol() / 2 : 0));
}

// The slots of a pipe whose two tile types are part of its own type. A wide tile in UB is several panels in memory.
template <class Prod, class Cons, bool Direct, bool UnitFlag, VecCubeRatio Ratio> struct Panels {
    using T = typename Cons::DType;
    static constexpr bool from_cube = Prod::Loc == TileType::Acc;
    static constexpr int rows = from_cube ? Prod::Rows : Cons::Rows, cols = from_cube ? Prod::Cols : Cons::Cols;
    static constexpr int count = (from_cube ? Cons::Cols : Prod::Cols) / cols;
    static constexpr int panel_bytes = rows * cols * sizeof(T), tile_bytes = Cons::Rows * Cons::Cols * sizeof(T);
    static constexpr int slot_bytes = Direct ? tile_bytes : count * panel_bytes;

    static void write(uint64_t slot, int offset, Prod &tile) {
        static_assert(from_cube || Prod::Loc == TileType::Vec, "TPUSH takes a tile in L0C or in UB");
        if constexpr (Direct) write_direct(slot, offset, tile);
        else if constexpr (from_cube) store_accumulator<UnitFlag>(slot + offset, tile, rows, cols);
        else for_panels(slot + offset, tile, [](auto &panel, auto &part) { TSTORE(panel, part); });
    }

    static void read(uint64_t address, Cons &tile) {
        static_assert(Cons::Loc == (from_cube ? TileType::Vec : TileType::Mat), "TPOP takes a tile of the other core's");
        if constexpr (from_cube) {
            for_panels(address, tile, [](auto &panel, auto &part) { TLOAD(part, panel); });
        } else {
            auto panel = matrix_in_slot<T>(address, rows, cols, cols);
            TLOAD(tile, panel);
        }
    }

private:
    template <class Wide, class Move> static void for_panels(uint64_t address, Wide &tile, Move move) {
        Tile<TileType::Vec, T, Wide::Rows, Wide::Cols, BLayout::RowMajor, Wide::Rows, cols> part;
        for (int i = 0; i < count; ++i) {
            auto panel = matrix_in_slot<T>(address + i * panel_bytes, Wide::Rows, cols, cols);
            TASSIGN(part, (uint64_t)tile.data() + i * cols * sizeof(T));
            move(panel, part);
        }
    }

    static void write_direct(uint64_t slot, int offset, Prod &tile) {
        constexpr bool same_rows = Prod::Rows == Cons::Rows, same_cols = Prod::Cols == Cons::Cols;
        static_assert(Ratio == VecCubeRatio::V2C1_VECS ? same_rows != same_cols : same_rows && same_cols,
                      "two vector cores split a tile by rows or by columns, and one takes it whole");
        constexpr TileSplitAxis split = !same_rows ? TILE_UP_DOWN : !same_cols ? TILE_LEFT_RIGHT : TILE_NO_SPLIT;
        if constexpr (from_cube) move_accumulator<split>(slot + offset, tile);
        else insert_share<split>(slot, Cons(), tile, fa::subblock_index());
    }
};

}  // namespace standin

template <class T, FIFOType Type, int Depth, int Period, int LocalDepth = 0> struct DataFIFO {
    using DType = T;
    static constexpr FIFOType fifoType = Type;
    static constexpr int fifoDepth = Depth, fifoPeriod = Period, localFiFoDepth = LocalDepth;
    static constexpr bool useLocalFiFo = LocalDepth > 0;

    std::conditional_t<Type == FIFOType::GM_FIFO, T *, uint32_t> fifoBase;
    uint32_t localFiFoBase = 0;

    DataFIFO(decltype(fifoBase) base, uint32_t local = 0) : fifoBase(base), localFiFoBase(local) {}
    DataFIFO(T &tile) requires(Type != FIFOType::GM_FIFO) : fifoBase((uint64_t)tile.data()) {}
    DataFIFO(T *tile) requires(Type != FIFOType::GM_FIFO) : DataFIFO(*tile) {}
    auto getBasePtr() { return fifoBase; }
};

}  // namespace pto
