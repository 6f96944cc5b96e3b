// TMPipe: a FIFO of tiles whose kernel says when to wait, when to signal and where in a slot the data goes.
#pragma once
#include <pto/protocols/transfers.hpp>

namespace pto {

template <uint8_t Flag, FIFOType Type, uint8_t Depth, uint8_t Period, class Prod, class Cons, bool UnitFlag = false,
          uint8_t LocalDepth = 2, VecCubeRatio Ratio = VecCubeRatio::V2C1_VECS>
struct TMPipe {
    static constexpr bool is_c2v = Prod::Loc == TileType::Acc, is_v2c = Prod::Loc == TileType::Vec;
    static constexpr bool direct = Type != FIFOType::GM_FIFO;
    static constexpr standin::Handshake flags{"TMPipe", Flag, is_c2v, direct};
    static_assert(Flag + 1 < standin::flag_count, "a pipe's two flags are at most 15");
    static_assert(Depth > 0, "a pipe has at least one slot");
    static_assert(standin::on_a5 || !direct, "only A5 hands over a tile without global memory");
    static_assert(Type != (is_c2v ? FIFOType::MAT_FIFO : FIFOType::VEC_FIFO), "a direct FIFO lies in its consumer's memory");

    using DataFiFo = DataFIFO<std::conditional_t<direct, Cons, typename Cons::DType>, Type, Depth, Period, LocalDepth>;
    using Slots = standin::Panels<Prod, Cons, direct, UnitFlag, Ratio>;

    struct Producer : standin::ProducingEnd {
        void allocate() const { if (flags.produces_here()) flags.allocate(); }
        void record() const { flags.record(); }
    };
    struct Consumer : standin::ConsumingEnd {
        void wait() const { flags.wait(); }
        void free() const { if (!flags.produces_here()) flags.free(); }
    };

    DataFiFo fifo;
    Producer prod;
    Consumer cons;

    explicit TMPipe(decltype(fifo.fifoBase) base, uint32_t local = 0) : fifo(base, local) {
        if (Type == FIFOType::CTRL_FIFO) fa::refuse("a control FIFO, which branches on computed data");
        cons.free();
    }
    ~TMPipe() { prod.allocate(); }

    uint64_t turn_to(int index) const { return flags.turn_to(index, (uint64_t)fifo.fifoBase, Slots::slot_bytes, Depth); }
};

template <class Data, class Pipe, class... Events> requires is_tile_data_v<Data>
RecordEvent TPUSH(Data &tile, Pipe &pipe, Events &...events) {
    TSYNC(events...);
    const uint64_t slot = pipe.turn_to(pipe.prod.tileIndex);
    if (pipe.prod.isAllocate) pipe.prod.allocate();
    Pipe::Slots::write(slot, pipe.prod.entryOffset, tile);
    pipe.prod.tileIndex += !standin::on_a5;
    if (pipe.prod.isRecord) pipe.prod.record();
    return {};
}

// From a direct FIFO this only waits: the kernel binds the tile, and frees the slot with TFREE.
template <class Data, class Pipe, class... Events> requires is_tile_data_v<Data>
RecordEvent TPOP(Data &tile, Pipe &pipe, Events &...events) {
    TSYNC(events...);
    const uint64_t slot = pipe.turn_to(pipe.cons.tileIndex);
    if (pipe.cons.isWait) pipe.cons.wait();
    if constexpr (!Pipe::direct) {
        if constexpr (constexpr unsigned depth = Pipe::DataFiFo::localFiFoDepth; depth > 0)
            TASSIGN(tile, uint64_t(pipe.fifo.localFiFoBase + pipe.cons.tileIndex % depth * Pipe::Slots::tile_bytes));
        Pipe::Slots::read(slot + pipe.cons.entryOffset, tile);
        pipe.cons.tileIndex += !standin::on_a5;
        if (pipe.cons.isFree) pipe.cons.free();
    }
    return {};
}

template <class Pipe, class... Events> standin::Recorded<Events...> TFREE(Pipe &pipe, Events &...events) {
    TSYNC(events...);
    if (standin::on_a5 && pipe.cons.isFree) pipe.cons.free();
    return {};
}

}  // namespace pto
