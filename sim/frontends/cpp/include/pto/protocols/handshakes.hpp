// The pair of flags under every FIFO, and TSync_Custom, which is nothing more.
#pragma once
#include <pto/protocols/messages.hpp>

namespace pto {

enum class FIFOType : uint8_t { GM_FIFO, VEC_FIFO, MAT_FIFO, CTRL_FIFO };
enum class VecCubeRatio : uint8_t { V1C1_VEC0, V1C1_VEC1, V2C1_VECS };

namespace standin {

// `flag` says that an entry is ready, and the next flag is the credit for another.
struct Handshake {
    const char *protocol;
    int flag;
    bool from_cube;
    bool direct;       // into the consumer's own memory, which A5 can do
    bool both = true;  // vector cores take part

    constexpr bool produces_here() const { return from_cube == is_cube_build; }
    constexpr fa::Pipe writer() const { return from_cube ? fa::FIX : fa::MTE3; }
    constexpr fa::Pipe reader() const { return !direct ? fa::MTE2 : from_cube ? fa::V : fa::MTE1; }

    void allocate() const { await_peers(writer(), flag + 1, both); }
    void record() const { tell_peers(writer(), flag, both); }
    void wait() const { await_peers(reader(), flag, both); }
    void free() const { tell_peers(on_a5 && !from_cube ? fa::MTE1 : reader(), flag + 1, both); }

    // Says which entry this core turns to, and returns its slot's address.
    uint64_t turn_to(int64_t index, uint64_t base, int64_t slot_bytes, int slots) const {
        const fa::Space space = !slots ? fa::NOWHERE : !direct ? fa::GM : from_cube ? fa::UB : fa::L1;
        fa::entry({protocol, from_cube, flag, flag + 1, space, fa::i64(base), slot_bytes, slots}, produces_here(), index);
        return slots ? base + uint64_t(index) % slots * slot_bytes : 0;
    }
};

// What a kernel may set at either end of a pipe. The newest pipe and the older ones name the index differently.
struct End {
    union { int tileIndex = 0, tile_id; };
    union { int subTileIndex = 0, sub_tile_id; };
    int entryOffset = 0;

    void setTileId(int tile, int part) { tileIndex = tile, subTileIndex = part; }
    int getTileId() const { return tileIndex; }
    int getSubTileId() const { return subTileIndex; }
    void setEntryOffset(int bytes) { entryOffset = bytes; }
};

constexpr bool gates_start_open = FA_REVISION >= 202608;

struct ProducingEnd : End {
    bool isAllocate = gates_start_open, isRecord = gates_start_open;

    void setAllocateStatus(bool waits) { isAllocate = waits; }
    void setRecordStatus(bool signals) { isRecord = signals; }
    bool getAllocateStatus() const { return isAllocate; }
    bool getRecordStatus() const { return isRecord; }
};

struct ConsumingEnd : End {
    bool isWait = gates_start_open, isFree = gates_start_open;

    void setWaitStatus(bool waits) { isWait = waits; }
    void setFreeStatus(bool signals) { isFree = signals; }
    bool getWaitStatus() const { return isWait; }
    bool getFreeStatus() const { return isFree; }
};

}  // namespace standin

enum class SyncOpType : uint8_t { TSTORE_C2GM, TSTORE_V2GM, TMOV_C2UB, TINSERT_V2L1, TLOAD };

template <SyncOpType Writes, SyncOpType Reads> struct TSync_Custom {
    static constexpr bool is_c2v_gm = Writes == SyncOpType::TSTORE_C2GM, is_c2v_ub = Writes == SyncOpType::TMOV_C2UB;
    static constexpr bool is_v2c_gm = Writes == SyncOpType::TSTORE_V2GM, is_v2c_ub = Writes == SyncOpType::TINSERT_V2L1;
    static constexpr bool is_c2v = is_c2v_gm || is_c2v_ub, is_v2c = is_v2c_gm || is_v2c_ub;
    static_assert(Reads == SyncOpType::TLOAD && (is_c2v || is_v2c), "TSync_Custom joins a writing operation to TLOAD");
    static_assert(standin::on_a5 || !(is_c2v_ub || is_v2c_ub), "only A5 hands over a tile without global memory");

    uint16_t flag_id;

    void allocate() const { flags().allocate(); }
    void record() const { flags().record(); }
    void wait() const { flags().wait(); }
    void free() const { flags().free(); }

private:
    standin::Handshake flags() const {
        const standin::Handshake flags{"TSync_Custom", flag_id, is_c2v, is_c2v_ub || is_v2c_ub};
        flags.turn_to(-1, 0, 0, 0);  // it knows no entries and no slots
        return flags;
    }
};

}  // namespace pto
