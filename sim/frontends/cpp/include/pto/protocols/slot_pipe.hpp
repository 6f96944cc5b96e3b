// TPipe: a FIFO of equal slots that counts its own entries and credits. It carries tiles, or lends slots as tensors.
#pragma once
#include <pto/protocols/transfers.hpp>

namespace pto {

enum Direction : uint8_t {
    UNDEFINED, DIR_C2V, DIR_V2C, DIR_BOTH, DIR_V2C_CTRL,
#if FA_A5
    DIR_C2V_GM, DIR_V2C_GM, DIR_BOTH_GM,  // the first three bypass global memory there
#endif
};

enum class LayoutMode_t : uint8_t { NZ2NZ, NZ2ND, NZ2DN };
enum ClipReluMode_t { NOCLIP_RELU, CLIP_RELU };

template <LayoutMode_t Arranged = LayoutMode_t::NZ2ND, QuantMode_t Quant = QuantMode_t::NoQuant,
          ReluPreMode Relu = ReluPreMode::NoRelu, STPhase UnitFlag = STPhase::Unspecified, uint8_t Core = 0,
          AtomicType Atomic = AtomicType::AtomicNone, ClipReluMode_t Clip = NOCLIP_RELU, bool SplitsChannels = false>
struct FixpipeParams {
    static constexpr auto LayoutMode = Arranged;
    static constexpr auto QuantPre = Quant;
    static constexpr auto ReluMode = Relu;
    static constexpr auto Phase = UnitFlag;
    static constexpr auto SubBlockId = Core;
    static constexpr auto AtomicT = Atomic;
    static constexpr auto ClipReluMode = Clip;
    static constexpr auto IsChannelSplit = SplitsChannels;
};

template <QuantMode_t Quant, class T>
using FixpipeConsDType_t = std::conditional_t<Quant == QuantMode_t::F322F16, half,
                                              std::conditional_t<Quant == QuantMode_t::F322BF16, bfloat16_t, T>>;

template <int SlotBytes, int Slots, int LocalSlots> struct RingFIFO {
    static constexpr uint32_t SLOT_SIZE = SlotBytes, SLOT_NUM = Slots, LOCAL_SLOT_NUM = LocalSlots;
    void *GM_SLOT_BUFFER;
    uint32_t C2V_CONSUMER_BUF, V2C_CONSUMER_BUF;  // in UB, and in L1
};

template <uint8_t Flag, uint8_t Dir, uint32_t SlotBytes, uint32_t Slots, uint32_t LocalSlots = 2, bool NoSplit = false,
          bool UnitFlag = false>
struct TPipe {
    static constexpr int ways = Dir % 4;
    static constexpr bool is_c2v = ways == DIR_C2V, is_v2c = ways == DIR_V2C, is_both = ways == DIR_BOTH;
    static constexpr bool direct = standin::on_a5 && Dir % 8 < 4, unit_flag = UnitFlag;
    static constexpr bool produces = is_both || is_c2v == standin::is_cube_build, consumes = is_both || !produces;
    static constexpr uint32_t SyncPeriod = Slots > 2 ? Slots / 2 : Slots;
    static_assert(Dir % 8 != UNDEFINED && (standin::on_a5 || Dir % 8 <= DIR_V2C_CTRL), "a TPipe has no such direction");
    static_assert(Flag + (is_both ? 3 : 1) < standin::flag_count, "a pipe's flags, two for each direction, are at most 15");
    static_assert(Slots > 0, "a pipe has at least one slot");

    using RingFiFo = RingFIFO<SlotBytes, Slots, LocalSlots>;

    static constexpr bool shouldWaitFree(uint32_t index) { return index >= Slots && index % SyncPeriod == 0; }
    static constexpr bool shouldNotifyFree(uint32_t index) { return (index + 1) % SyncPeriod == 0; }

    // Those that the consumer returns for so many entries, less those that the producer takes on the way.
    static constexpr uint32_t countPendingFreeCredits(uint32_t entries) {
        const uint32_t taken = entries > Slots ? (entries - 1) / SyncPeriod - (Slots - 1) / SyncPeriod : 0;
        return entries / SyncPeriod - taken;
    }

    static constexpr standin::Handshake flags(bool outwards, TileSplitAxis split) {
        const bool from_cube = is_both ? outwards == standin::is_cube_build : is_c2v;
        return {"TPipe", Flag + (is_both && !from_cube ? 2 : 0), from_cube, direct, split != TILE_NO_SPLIT};
    }

    struct Producer : standin::ProducingEnd {
        template <TileSplitAxis Split = TILE_UP_DOWN> void allocate() const { if (produces) flags(true, Split).allocate(); }
        template <TileSplitAxis Split = TILE_UP_DOWN> void record() const { if (produces) flags(true, Split).record(); }
    };
    struct Consumer : standin::ConsumingEnd {
        template <TileSplitAxis Split = TILE_UP_DOWN> void wait() const { flags(false, Split).wait(); }
        template <TileSplitAxis Split = TILE_UP_DOWN> void free() const { if (consumes) flags(false, Split).free(); }
    };

    RingFiFo fifo;
    Producer prod;
    Consumer cons;

    explicit TPipe(void *memory, uint32_t in_ub, uint32_t in_l1) : fifo{memory, in_ub, in_l1} {
        if (!ways) fa::refuse("a control FIFO, which branches on computed data");
        if (is_both && standin::on_a5 && !direct) fa::refuse("DIR_BOTH_GM, which the library has not finished");
        prod.entryOffset = ring_offset(true), cons.entryOffset = ring_offset(false);
        for (uint32_t i = 0; standin::on_a5 && i < SyncPeriod; ++i) cons.template free<at_the_ends>();
    }

    ~TPipe() {
        const uint32_t owed = standin::on_a5 ? SyncPeriod : countPendingFreeCredits(prod.tileIndex);
        for (uint32_t i = 0; i < owed; ++i) prod.template allocate<at_the_ends>();
    }

    // With two directions in memory, tiles on their way to the cube have a second ring. Tensors do not.
    static constexpr int ring_offset(bool outwards) {
        return is_both && !direct && outwards != standin::is_cube_build ? Slots * SlotBytes : 0;
    }

    uint64_t turn_to(bool outwards, int index, int ring = 0) const {
        const standin::Handshake way = flags(outwards, TILE_UP_DOWN);
        const uint64_t base = direct ? local_base(way.from_cube) : (uint64_t)fifo.GM_SLOT_BUFFER;
        return way.turn_to(index, base + ring, SlotBytes, Slots) - ring;
    }
    uint64_t local_base(bool in_ub) const { return in_ub ? fifo.C2V_CONSUMER_BUF : fifo.V2C_CONSUMER_BUF; }

    // The producer's next slot, once there is room in it.
    template <TileSplitAxis Split> uint64_t claim(int ring = 0) {
        const uint64_t slot = produces ? turn_to(true, prod.tileIndex, ring) : 0;
        if (prod.isAllocate && shouldWaitFree(prod.tileIndex)) prod.template allocate<Split>();
        ++prod.tileIndex;
        return slot;
    }

    // After the consumer's latest entry.
    template <TileSplitAxis Split> void release() {
        if (cons.isFree && shouldNotifyFree(cons.tileIndex - 1)) cons.template free<Split>();
    }

private:
    static constexpr TileSplitAxis at_the_ends = NoSplit ? TILE_NO_SPLIT : TILE_UP_DOWN;
};

namespace standin {

// A vector core's part of a slot in memory. Where the extent is odd, vec0 has the extra row or column.
template <class Data> auto share_of_slot(uint64_t slot, Data &tile, TileSplitAxis split, int core) {
    using T = typename Data::DType;
    const int rows = tile.GetValidRow(), cols = tile.GetValidCol(), odd = split >= TILE_UP_DOWN_ODD;
    const bool across = split == TILE_LEFT_RIGHT || split == TILE_LEFT_RIGHT_ODD;
    const int before = split == TILE_NO_SPLIT ? 0 : across ? cols + odd : (rows + odd) * cols;
    const int pitch = across ? 2 * cols + odd * (2 * core - 1) : cols;
    return matrix_in_slot<T>(slot + core * before * sizeof(T), rows, cols, pitch);
}

template <class Pipe, TileSplitAxis Split, class Tensor> void lend(uint64_t slot, Tensor &tensor) {
    static_assert(!Pipe::direct, "a pipe lends a slot as a tensor only in global memory: on A5, DIR_C2V_GM or DIR_V2C_GM");
    const int64_t before = (Split == TILE_UP_DOWN ? Tensor::staticShape[3] : 1) * Tensor::staticShape[4];
    const int core = is_cube_build || Split == TILE_NO_SPLIT ? 0 : fa::subblock_index();
    TASSIGN(tensor, (typename Tensor::DType *)slot + core * before);
}

}  // namespace standin

template <class Pipe, class Data, TileSplitAxis Split, class... Events> requires is_tile_data_v<Data>
RecordEvent TPUSH(Pipe &pipe, Data &tile, int32_t core, Events &...events) {
    static_assert(Data::Loc == TileType::Acc || Data::Loc == TileType::Vec, "TPUSH takes a tile in L0C or in UB");
    TSYNC(events...);
    const uint64_t slot = pipe.template claim<Split>(Pipe::ring_offset(true)) + pipe.prod.entryOffset;
    if constexpr (!Pipe::produces) {  // the library builds each end for its own core alone
    } else if constexpr (Data::Loc == TileType::Acc) {
        if constexpr (Pipe::direct) standin::move_accumulator<Split>(slot, tile);
        else standin::store_accumulator<Pipe::unit_flag>(slot, tile, tile.GetValidRow(), tile.GetValidCol());
    } else if constexpr (Pipe::direct) {
        constexpr int down = Split == TILE_UP_DOWN ? 2 : 1, across = Split == TILE_LEFT_RIGHT ? 2 : 1;
        using Whole = Tile<TileType::Mat, typename Data::DType, Data::Rows * down, Data::Cols * across,
                           BLayout::ColMajor, DYNAMIC, DYNAMIC, SLayout::RowMajor>;
        static_assert(Split <= TILE_LEFT_RIGHT, "a tile that goes straight to L1 cannot be split unevenly");
        standin::insert_share<Split>(slot, Whole(tile.GetValidRow() * down, tile.GetValidCol() * across), tile, core);
    } else {
        if (Split > TILE_LEFT_RIGHT) fa::refuse("an uneven split on the way to the cube, which the library lacks");
        auto share = standin::share_of_slot(slot, tile, Split, core);
        TSTORE(share, tile);
    }
    if (pipe.prod.isRecord) pipe.prod.template record<Split>();
    return {};
}

template <class Pipe, class Data, TileSplitAxis Split, class... Events> requires is_tile_data_v<Data>
RecordEvent TPOP(Pipe &pipe, Data &tile, int32_t core, Events &...events) {
    constexpr bool in_ub = Data::Loc == TileType::Vec;
    static_assert(in_ub || Data::Loc == TileType::Mat, "TPOP takes a tile in UB or in L1");
    TSYNC(events...);
    const uint32_t index = pipe.cons.tileIndex++;
    const uint64_t slot = pipe.turn_to(false, index, Pipe::ring_offset(false)) + pipe.cons.entryOffset;
    if (pipe.cons.isWait) pipe.cons.template wait<Split>();
    if constexpr (Pipe::direct) {
        TASSIGN(tile, slot);
    } else {
        using Ring = typename Pipe::RingFiFo;
        const uint64_t step = standin::on_a5 ? Data::Rows * Data::Cols * sizeof(typename Data::DType) : Ring::SLOT_SIZE;
        TASSIGN(tile, pipe.local_base(in_ub) + index % Ring::LOCAL_SLOT_NUM * step);
        auto share = standin::share_of_slot(slot, tile, in_ub ? Split : TILE_NO_SPLIT, core);
        TLOAD(tile, share);
        pipe.template release<Split>();
    }
    return {};
}

template <class Pipe, class Data, TileSplitAxis Split, class... Events>
standin::Recorded<Events...> TPUSH(Pipe &pipe, Data &data, Events &...events) {
    if constexpr (is_tile_data_v<Data>) {
        return TPUSH<Pipe, Data, Split>(pipe, data, int32_t(fa::subblock_index()), events...);
    } else {
        TSYNC(events...);
        if (Pipe::produces) pipe.turn_to(true, pipe.prod.tileIndex - 1);
        pipe.prod.template record<Split>();
        return {};
    }
}

template <class Pipe, class Data, TileSplitAxis Split, class... Events>
standin::Recorded<Events...> TPOP(Pipe &pipe, Data &data, Events &...events) {
    if constexpr (is_tile_data_v<Data>) {
        return TPOP<Pipe, Data, Split>(pipe, data, int32_t(fa::subblock_index()), events...);
    } else {
        TSYNC(events...);
        standin::lend<Pipe, Split>(pipe.turn_to(false, pipe.cons.tileIndex++), data);
        pipe.cons.template wait<Split>();
        return {};
    }
}

// An accumulator, converted on its way and never split.
template <class Pipe, class Acc, class Params, class... Events>
RecordEvent TPUSH(Pipe &pipe, Acc &tile, Events &...events) {
    static_assert(Acc::Loc == TileType::Acc, "TPUSH with Fixpipe's parameters takes a tile in L0C");
    using T = FixpipeConsDType_t<Params::QuantPre, typename Acc::DType>;
    constexpr bool is_nd = Params::LayoutMode == LayoutMode_t::NZ2ND, is_nz = Params::LayoutMode == LayoutMode_t::NZ2NZ;
    if (Params::QuantPre != QuantMode_t::NoQuant && std::is_same_v<T, typename Acc::DType>)
        fa::refuse("a TPUSH that scales, since its scale lies in a register");
    if (Params::ClipReluMode || Params::IsChannelSplit) fa::refuse("a TPUSH that clips or splits channels");
    TSYNC(events...);
    const uint64_t slot = pipe.template claim<TILE_NO_SPLIT>() + pipe.prod.entryOffset;
    if constexpr (!Pipe::produces) {
    } else if constexpr (Pipe::direct) {
        using Whole = Tile<TileType::Vec, T, Acc::Rows, Acc::Cols, is_nd ? BLayout::RowMajor : BLayout::ColMajor,
                           DYNAMIC, DYNAMIC, is_nz ? SLayout::RowMajor : SLayout::NoneBox>;
        Whole whole(tile.GetValidRow(), tile.GetValidCol());
        TASSIGN(whole, slot);
        TMOV<Params::Phase, Whole, Acc, AccToVecMode(Params::SubBlockId), Params::ReluMode>(whole, tile);
    } else {
        if (!is_nd) fa::refuse("a TPUSH through memory in another layout than NZ2ND");
        auto whole = standin::matrix_in_slot<T>(slot, tile.GetValidRow(), tile.GetValidCol(), tile.GetValidCol());
        TSTORE<Params::Phase, Acc, decltype(whole), Params::AtomicT, Params::ReluMode>(whole, tile);
    }
    if (pipe.prod.isRecord) pipe.prod.template record<TILE_NO_SPLIT>();
    return {};
}

template <class Pipe, class Tensor, TileSplitAxis Split, class... Events> requires is_global_data_v<Tensor>
RecordEvent TALLOC(Pipe &pipe, Tensor &tensor, Events &...events) {
    TSYNC(events...);
    standin::lend<Pipe, Split>(pipe.template claim<Split>(), tensor);
    return {};
}

template <class Pipe, class Tensor, TileSplitAxis Split, class... Events> requires is_global_data_v<Tensor>
RecordEvent TFREE(Pipe &pipe, Tensor &, Events &...events) {
    TSYNC(events...);
    if (Pipe::consumes) pipe.turn_to(false, pipe.cons.tileIndex - 1);
    pipe.template release<Split>();
    return {};
}

// On A2/A3, TPOP has already freed a tile's slot.
template <class Pipe, TileSplitAxis Split, class... Events> RecordEvent TFREE(Pipe &pipe, Events &...events) {
    TSYNC(events...);
    if (standin::on_a5) pipe.template release<Split>();
    return {};
}

}  // namespace pto
