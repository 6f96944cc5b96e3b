// From one on-chip tile to another. The two spaces decide the pipe.
#pragma once

namespace pto {
namespace standin {

template <class Dst, class Src> constexpr bool movable() {
    constexpr TileType to = Dst::Loc, from = Src::Loc;
    constexpr bool from_l1 = from == TileType::Mat && to != TileType::Vec && to != TileType::Mat && to != TileType::Acc;
    constexpr bool into_l1_or_ub =
        (from == TileType::Vec || from == TileType::Acc) && (to == TileType::Vec || to == TileType::Mat);
    constexpr bool crosses_cores = (from == TileType::Vec) != (to == TileType::Vec);
    static_assert(from_l1 || into_l1_or_ub, "no path leads between the spaces of these two tiles");
    static_assert(FA_A5 || !crosses_cores, "only A5 has a path between UB and the cube's buffers");
    static_assert(one_type<Dst, Src> || (to != TileType::Left && to != TileType::Right),
                  "a move into L0A or L0B does not convert");
    return true;
}

template <class Dst, class Src> constexpr bool wholly_movable() {
    static_assert((Dst::Rows == Src::Rows && Dst::Cols == Src::Cols) || Src::Loc != TileType::Mat,
                  "TMOV from L1 takes two tiles of one shape");
    return movable<Dst, Src>();
}

}  // namespace standin

// The library has every move plain, with one scale, and with a tile of scales; each with a target core or without.
// `rest` are the parameters after those, `head` the template parameters before the tiles' types.
#define FA_LIST(...) __VA_ARGS__
#define FA_MOVE_FORMS(NAME, check, call, phase, head, rest, passed)                                                   \
    template <FA_LIST head class Dst, class Src, ReluPreMode Relu = ReluPreMode::NoRelu>                              \
    RecordEvent NAME(Dst &dst, Src &src, FA_LIST rest FA_EVENTS) {                                                    \
        static_assert(standin::check<Dst, Src>());                                                                    \
        FA_ISSUE(call(dst, src, FA_LIST passed{phase, Relu}));                                                        \
    }                                                                                                                 \
    template <FA_LIST head class Dst, class Src, AccToVecMode Target, ReluPreMode Relu = ReluPreMode::NoRelu>         \
    RecordEvent NAME(Dst &dst, Src &src, FA_LIST rest FA_EVENTS) {                                                    \
        static_assert(standin::check<Dst, Src>());                                                                    \
        FA_ISSUE(call(dst, src, FA_LIST passed{phase, Relu, Target}));                                                \
    }                                                                                                                 \
    template <FA_LIST head class Dst, class Src, ReluPreMode Relu = ReluPreMode::NoRelu>                              \
    RecordEvent NAME(Dst &dst, Src &src, uint64_t word, FA_LIST rest FA_EVENTS) requires(Src::Loc == TileType::Acc) { \
        FA_ISSUE(call(dst, src, FA_LIST passed{phase, Relu, {}, {}, &word}));                                         \
    }                                                                                                                 \
    template <FA_LIST head class Dst, class Src, AccToVecMode Target, ReluPreMode Relu = ReluPreMode::NoRelu>         \
    RecordEvent NAME(Dst &dst, Src &src, uint64_t word, FA_LIST rest FA_EVENTS) requires(Src::Loc == TileType::Acc) { \
        FA_ISSUE(call(dst, src, FA_LIST passed{phase, Relu, Target, {}, &word}));                                     \
    }                                                                                                                 \
    template <FA_LIST head class Dst, class Src, standin::AnyTile Scales, ReluPreMode Relu = ReluPreMode::NoRelu>     \
    RecordEvent NAME##_FP(Dst &dst, Src &src, Scales &scales, FA_LIST rest FA_EVENTS) {                               \
        FA_ISSUE(call(dst, src, FA_LIST passed{phase, Relu, {}, {}, nullptr, &scales}));                              \
    }                                                                                                                 \
    template <FA_LIST head class Dst, class Src, standin::AnyTile Scales, AccToVecMode Target,                        \
              ReluPreMode Relu = ReluPreMode::NoRelu>                                                                 \
    RecordEvent NAME(Dst &dst, Src &src, Scales &scales, FA_LIST rest FA_EVENTS) {                                    \
        FA_ISSUE(call(dst, src, FA_LIST passed{phase, Relu, Target, {}, nullptr, &scales}));                          \
    }
FA_MOVE_FORMS(TMOV, wholly_movable, move, STPhase::Unspecified, (), (), ())
FA_MOVE_FORMS(TMOV, wholly_movable, move, Phase, (STPhase Phase, ), (), ())
FA_MOVE_FORMS(TEXTRACT, movable, extract, STPhase::Unspecified, (), (uint16_t row, uint16_t col, ), (row, col, ))
FA_MOVE_FORMS(TINSERT, movable, insert, STPhase::Unspecified, (), (uint16_t row, uint16_t col, ), (row, col, ))
#undef FA_MOVE_FORMS
#undef FA_LIST

template <class Dst, class Src> RecordEvent TEXTRACT(Dst &dst, Src &src, uint16_t row = 0) {
    return TEXTRACT(dst, src, row, 0);
}

// The modes cut the copy into bursts, or name the pitch that the source's type has too.
template <TInsertMode, class Dst, class Src>
RecordEvent TINSERT(Dst &dst, Src &src, uint16_t row = 0, uint16_t col = 0, FA_EVENTS) {
    return TINSERT(dst, src, row, col, events...);
}
template <TInsertMode = TInsertMode::NZ, class Dst, class Src>
void TINSERT_CUSTOM(Dst &dst, Src &src, uint32_t row = 0, uint32_t col = 0) {
    TINSERT(dst, src, row, col);
}

template <class Dst, class X, class Y> RecordEvent TCONCAT(Dst &dst, X &x, Y &y, FA_EVENTS) {
    FA_ALIKE_IN_UB(TCONCAT, Dst, X, Y);
    static_assert(standin::row_major<Dst, X, Y>, "TCONCAT takes row-major tiles");
    FA_ISSUE(concatenate(dst, x, y));
}

template <class Dst, class Src, class Scratch> RecordEvent TTRANS(Dst &dst, Src &src, Scratch &scratch, FA_EVENTS) {
    static_assert(standin::in_ub<Dst, Src> && Src::isRowMajor, "TTRANS works on row-major tiles in UB");
    static_assert(Dst::kind.element_bytes == Src::kind.element_bytes, "TTRANS does not convert");
    FA_ISSUE(transpose(dst, src, scratch));
}

}  // namespace pto
