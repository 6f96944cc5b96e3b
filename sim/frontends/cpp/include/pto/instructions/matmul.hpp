// The cube's products. TGEMV is TMATMUL with one row.
#pragma once

namespace pto {
namespace standin {

constexpr bool multiplies(fa::Type result, fa::Type left, fa::Type right) {
    const bool is_fp8 = left == fa::F8E4M3 || left == fa::OTHER_TYPE;
    if (is_fp8) return FA_A5 && result == fa::F32;
    return left == right && (left == fa::I8 ? result == fa::I32 : left <= fa::BF16 && result == fa::F32);
}

template <class Acc, class Left, class Right> constexpr bool multipliable() {
    static_assert(Acc::Loc == TileType::Acc && Left::Loc == TileType::Left && Right::Loc == TileType::Right,
                  "a matmul writes an Acc tile, and reads a Left and a Right one");
    static_assert(multiplies(Acc::kind.type, Left::kind.type, Right::kind.type),
                  "a matmul takes a pair of half, bfloat16_t or float into float, or of int8_t into int32_t");
    return true;
}

}  // namespace standin

#define FA_PRODUCTS(NAME, one_row, phase, ...)                                                        \
    template <__VA_ARGS__ class Acc, class Left, class Right>                                         \
    RecordEvent NAME(Acc &dst, Left &left, Right &right, FA_EVENTS) {                                 \
        static_assert(standin::multipliable<Acc, Left, Right>());                                     \
        FA_ISSUE(multiply(fa::lower::FRESH, one_row, phase, dst, left, right, nullptr));              \
    }                                                                                                 \
    template <__VA_ARGS__ class Acc, class Left, class Right>                                         \
    RecordEvent NAME##_ACC(Acc &dst, Left &left, Right &right, FA_EVENTS) {                           \
        static_assert(standin::multipliable<Acc, Left, Right>());                                     \
        FA_ISSUE(multiply(fa::lower::ACCUMULATED, one_row, phase, dst, left, right, nullptr));        \
    }                                                                                                 \
    /* The hardware adds to the destination, whichever tile is named as the sum so far. */            \
    template <__VA_ARGS__ class Acc, class Left, standin::AnyTile Right>                              \
    RecordEvent NAME##_ACC(Acc &dst, Acc &, Left &left, Right &right, FA_EVENTS) {                    \
        static_assert(standin::multipliable<Acc, Left, Right>());                                     \
        FA_ISSUE(multiply(fa::lower::ACCUMULATED, one_row, phase, dst, left, right, nullptr));        \
    }                                                                                                 \
    template <__VA_ARGS__ class Acc, class Left, class Right, class Bias>                             \
    RecordEvent NAME##_BIAS(Acc &dst, Left &left, Right &right, Bias &bias, FA_EVENTS) {              \
        static_assert(standin::multipliable<Acc, Left, Right>());                                     \
        static_assert(Bias::Loc == TileType::Bias && Bias::Rows == 1 && standin::one_type<Acc, Bias>, \
                      "a bias is a Bias tile of one row, of the result's type");                      \
        FA_ISSUE(multiply(fa::lower::FRESH, one_row, phase, dst, left, right, &bias));                \
    }
FA_PRODUCTS(TMATMUL, false, AccPhase::Unspecified)
FA_PRODUCTS(TMATMUL, false, Phase, AccPhase Phase, )
FA_PRODUCTS(TGEMV, true, AccPhase::Unspecified)
FA_PRODUCTS(TGEMV, true, Phase, AccPhase Phase, )
#undef FA_PRODUCTS

}  // namespace pto
