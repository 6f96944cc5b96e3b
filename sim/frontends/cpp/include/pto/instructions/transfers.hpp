// Between global memory and the chip.
#pragma once

namespace pto {
namespace standin {

template <class T, class Global>
constexpr bool same_layout = Global::layout <= Layout::NZ && int(T::kind.layout) == int(Global::layout);

template <class T, class Global> constexpr bool storable() {
    static_assert(T::Loc == TileType::Vec || T::Loc == TileType::Acc || T::Loc == TileType::Mat,
                  "TSTORE reads UB, L0C or L1");
    if (T::Loc == TileType::Acc) return true;
    static_assert(T::Loc == TileType::Acc || T::kind.element_bytes == Global::kind.element_bytes,
                  "TSTORE converts only from L0C: the tile and the tensor differ in type");
    static_assert(T::Loc == TileType::Acc || same_layout<T, Global> || T::Rows == 1 || T::Cols == 1,
                  "TSTORE keeps the tile's layout");
    return true;
}

}  // namespace standin

template <class T, class Global> RecordEvent TLOAD(T &dst, Global &src, FA_EVENTS) {
    static_assert(T::Loc == TileType::Vec || T::Loc == TileType::Mat, "TLOAD writes to UB or L1");
    static_assert(T::kind.element_bytes == Global::kind.element_bytes,
                  "TLOAD does not convert: the tile and the tensor differ in type");
    static_assert(T::Loc != TileType::Vec || standin::same_layout<T, Global>,
                  "TLOAD into UB keeps the tensor's layout");
    static_assert(T::Loc != TileType::Vec || T::kind.layout != fa::ND || T::Rows < 4096 || FA_A5,
                  "TLOAD into UB takes at most 4095 rows");
    FA_ISSUE(load(dst, src));
}

// Each form exists with a phase before its other parameters, and without.
#define FA_STORES(phase, ...)                                                                \
    template <__VA_ARGS__ class T, class Global, AtomicType Atomic = AtomicType::AtomicNone, \
              ReluPreMode Relu = ReluPreMode::NoRelu>                                        \
    RecordEvent TSTORE(Global &dst, T &src, FA_EVENTS) {                                     \
        static_assert(standin::storable<T, Global>());                                       \
        FA_ISSUE(store(dst, src, {phase, Relu, {}, Atomic}));                                \
    }                                                                                        \
    template <__VA_ARGS__ class T, class Global, AtomicType Atomic = AtomicType::AtomicNone, \
              ReluPreMode Relu = ReluPreMode::NoRelu>                                        \
    RecordEvent TSTORE(Global &dst, T &src, uint64_t word, FA_EVENTS) {                      \
        static_assert(T::Loc == TileType::Acc, "TSTORE scales only from L0C");               \
        FA_ISSUE(store(dst, src, {phase, Relu, {}, Atomic, &word}));                         \
    }
FA_STORES(STPhase::Unspecified)
FA_STORES(Phase, STPhase Phase, )
#undef FA_STORES

template <class T, class Global, class Scales, AtomicType Atomic = AtomicType::AtomicNone,
          ReluPreMode Relu = ReluPreMode::NoRelu>
RecordEvent TSTORE_FP(Global &dst, T &src, Scales &scales, FA_EVENTS) {
    static_assert(T::Loc == TileType::Acc && Scales::Loc == TileType::Scaling,
                  "TSTORE_FP reads L0C and a Scaling tile");
    FA_ISSUE(store(dst, src, {{}, Relu, {}, Atomic, nullptr, &scales}));
}

// The library's inner name, which some kernels call.
template <class T, class Global, AtomicType Atomic = AtomicType::AtomicNone, STPhase Phase = STPhase::Unspecified>
void TSTORE_IMPL(Global &dst, T &src) {
    TSTORE<Phase, T, Global, Atomic>(dst, src);
}

// The host warms L2 with this. What L2 holds at the start is the chip model's business.
template <bool UseSdma = true, int AivCores = -1> void PTO_PREFETCH(const void *, uint64_t, void *) {}

}  // namespace pto
