// TPipe at revision 2026-03. It became TMPipe, which opens with a credit and moves its own index.
#pragma once
#include <pto/protocols/transfers.hpp>

namespace pto {

enum class TSyncOpType : uint8_t { TSTORE_C2GM_UFON, TSTORE_C2GM_UFOFF, TSTORE_V2GM, TMOV_C2UB, TINSERT_V2L1, TLOAD, NONE };

template <uint8_t Flag, FIFOType Type, uint8_t Depth, uint8_t Period, class Prod, class Cons, TSyncOpType Writes,
          TSyncOpType Reads, VecCubeRatio Ratio = VecCubeRatio::V2C1_VECS>
struct TPipe {
    static constexpr bool is_v2c = Writes == TSyncOpType::TSTORE_V2GM || Writes == TSyncOpType::TINSERT_V2L1;
    static constexpr bool is_c2v = !is_v2c, direct = Type != FIFOType::GM_FIFO;
    static constexpr standin::Handshake flags{"TPipe", Flag, is_c2v, direct};
    static_assert(Writes < TSyncOpType::TLOAD && (standin::on_a5 || Reads == TSyncOpType::TLOAD),
                  "a TPipe joins a writing operation to TLOAD");
    static_assert(standin::on_a5 || !direct, "only A5 hands over a tile without global memory");
    static_assert(Depth > 0, "a pipe has at least one slot");

    using DataFiFo = DataFIFO<std::conditional_t<direct, Cons, typename Cons::DType>, Type, Depth, Period>;
    using Slots = standin::Panels<Prod, Cons, direct, Writes == TSyncOpType::TSTORE_C2GM_UFON, Ratio>;

    // A third flag serves A5's `allocate<true>` and `free<true>`.
    static constexpr standin::Handshake shifted(bool by_one) { return {"TPipe", Flag + by_one, is_c2v, direct}; }

    static uint64_t turn_to(int index, const DataFiFo &fifo) {
        if (index < 0) fa::fail("a TPipe needs setTileId before its first entry");
        return flags.turn_to(index, (uint64_t)fifo.fifoBase, Slots::slot_bytes, Depth);
    }

    struct Producer : standin::ProducingEnd {
        Producer() { setTileId(-1, -1); }
        template <bool Third = false> void allocate() const { shifted(Third).allocate(); }
        void record() const { flags.record(); }
        void push(DataFiFo &fifo, Prod &tile) { Slots::write(turn_to(tileIndex, fifo), entryOffset, tile); }
    };
    struct Consumer : standin::ConsumingEnd {
        Consumer() { setTileId(-1, -1); }
        void wait() const { flags.wait(); }
        template <bool Third = false> void free() const { shifted(Third).free(); }
        void pop(DataFiFo &fifo, Cons &tile) {
            const uint64_t slot = turn_to(tileIndex, fifo);
            if constexpr (!direct) Slots::read(slot + entryOffset, tile);
        }
    };

    DataFiFo fifo;
    Producer prod;
    Consumer cons;

    template <class Place> explicit TPipe(Place &&place) : fifo(place) {}
};

template <class Producer, class Data, class Fifo, class... Events> requires is_tile_data_v<Data>
RecordEvent TPUSH(Producer &end, Data &tile, Fifo &fifo, Events &...events) {
    TSYNC(events...);
    if (end.isAllocate) end.allocate();
    end.push(fifo, tile);
    if (end.isRecord) end.record();
    return {};
}

template <class Consumer, class Data, class Fifo, class... Events> requires is_tile_data_v<Data>
RecordEvent TPOP(Consumer &end, Data &tile, Fifo &fifo, Events &...events) {
    TSYNC(events...);
    if (end.isWait) end.wait();
    end.pop(fifo, tile);
    if (end.isFree) end.free();
    return {};
}

template <class Data, class Pipe, class... Events> requires is_tile_data_v<Data>
RecordEvent TPUSH(Data &tile, Pipe &pipe, Events &...events) { return TPUSH(pipe.prod, tile, pipe.fifo, events...); }

template <class Data, class Pipe, class... Events> requires is_tile_data_v<Data>
RecordEvent TPOP(Data &tile, Pipe &pipe, Events &...events) { return TPOP(pipe.cons, tile, pipe.fifo, events...); }

template <class Consumer, class... Events> RecordEvent TFREE(Consumer &end, Events &...events) {
    TSYNC(events...);
    if (end.isFree) end.template free<true>();
    return {};
}

}  // namespace pto
