// The vector unit's arithmetic, element by element. The types that each takes are limits of its row in Python.
#pragma once

// Some take an algorithm as their first template parameter. It changes the last bits, which a replay does not follow.
#define FA_ALGORITHM auto = 0,

#define FA_UNARY(NAME, op, ...)                                                             \
    template <__VA_ARGS__ class Dst, class X> RecordEvent NAME(Dst &dst, X &x, FA_EVENTS) { \
        FA_ALIKE_IN_UB(NAME, Dst, X);                                                       \
        static_assert(standin::row_major<Dst, X>, #NAME " takes row-major tiles");          \
        FA_ISSUE(elementwise(op, dst, x, nullptr));                                         \
    }

#define FA_OF_TWO(NAME, call, ...)                                                                         \
    template <__VA_ARGS__ class Dst, class X, class Y> RecordEvent NAME(Dst &dst, X &x, Y &y, FA_EVENTS) { \
        FA_ALIKE_IN_UB(NAME, Dst, X, Y);                                                                   \
        static_assert(standin::row_major<Dst, X, Y>, #NAME " takes row-major tiles");                      \
        FA_ISSUE(call);                                                                                    \
    }
#define FA_BINARY(NAME, op, ...) FA_OF_TWO(NAME, elementwise(op, dst, x, &y), __VA_ARGS__)
#define FA_PARTIAL(NAME, op) FA_OF_TWO(NAME, partial(op, dst, x, y))

#define FA_WITH_NUMBER(NAME, op, ...)                                                                                 \
    template <__VA_ARGS__ class Dst, class X> RecordEvent NAME(Dst &dst, X &x, typename X::DType number, FA_EVENTS) { \
        FA_ALIKE_IN_UB(NAME, Dst, X);                                                                                 \
        FA_ISSUE(with_number(op, dst, x, number));                                                                    \
    }

// The older revision has these without the scratch tile.
#define FA_BINARY_WITH_SCRATCH(NAME, op, ...)                                    \
    FA_BINARY(NAME, op, __VA_ARGS__)                                             \
    template <__VA_ARGS__ class Dst, class X, class Y, standin::AnyTile Scratch> \
    RecordEvent NAME(Dst &dst, X &x, Y &y, Scratch &scratch, FA_EVENTS) {        \
        FA_ALIKE_IN_UB(NAME, Dst, X, Y);                                         \
        FA_ISSUE(elementwise(op, dst, x, &y, &scratch));                         \
    }
#define FA_WITH_NUMBER_AND_SCRATCH(NAME, op, ...)                                             \
    FA_WITH_NUMBER(NAME, op, __VA_ARGS__)                                                     \
    template <__VA_ARGS__ class Dst, class X, standin::AnyTile Scratch>                       \
    RecordEvent NAME(Dst &dst, X &x, typename X::DType number, Scratch &scratch, FA_EVENTS) { \
        FA_ALIKE_IN_UB(NAME, Dst, X);                                                         \
        FA_ISSUE(with_number(op, dst, x, number, false, &scratch));                           \
    }

namespace pto {

FA_UNARY(TABS, "abs")
FA_UNARY(TNEG, "neg")
FA_UNARY(TNOT, "not")
FA_UNARY(TRELU, "relu")
FA_UNARY(TEXP, "exp", FA_ALGORITHM)
FA_UNARY(TLOG, "log", FA_ALGORITHM)
FA_UNARY(TSQRT, "sqrt", FA_ALGORITHM)
FA_UNARY(TRSQRT, "rsqrt", FA_ALGORITHM)
FA_UNARY(TRECIP, "recip", FA_ALGORITHM)

FA_BINARY(TADD, "add")
FA_BINARY(TSUB, "sub")
FA_BINARY(TMUL, "mul")
FA_BINARY(TMAX, "max")
FA_BINARY(TMIN, "min")
FA_BINARY(TAND, "and")
FA_BINARY(TOR, "or")
FA_BINARY(TSHL, "shl")
FA_BINARY(TSHR, "shr")
FA_BINARY(TMULADDDST, "muladd")
FA_BINARY(TFUSEDMULADD, "fmadd")
FA_BINARY(TDIV, "div", FA_ALGORITHM)
FA_BINARY(TFMOD, "fmod", FA_ALGORITHM)
FA_BINARY_WITH_SCRATCH(TXOR, "xor")
FA_BINARY_WITH_SCRATCH(TPRELU, "prelu")
FA_BINARY_WITH_SCRATCH(TREM, "rem", FA_ALGORITHM)
FA_BINARY_WITH_SCRATCH(TPOW, "pow", FA_ALGORITHM)

FA_PARTIAL(TPARTADD, "add")
FA_PARTIAL(TPARTMUL, "mul")
FA_PARTIAL(TPARTMAX, "max")
FA_PARTIAL(TPARTMIN, "min")

FA_WITH_NUMBER(TADDS, "adds")
FA_WITH_NUMBER(TSUBS, "subs")
FA_WITH_NUMBER(TMULS, "muls")
FA_WITH_NUMBER(TMAXS, "maxs")
FA_WITH_NUMBER(TMINS, "mins")
FA_WITH_NUMBER(TLRELU, "lrelu")
FA_WITH_NUMBER(TANDS, "and")
FA_WITH_NUMBER(TORS, "or")
FA_WITH_NUMBER(TSHLS, "shl")
FA_WITH_NUMBER(TSHRS, "shr")
FA_WITH_NUMBER(TDIVS, "divs", FA_ALGORITHM)
FA_WITH_NUMBER(TFMODS, "fmod", FA_ALGORITHM)
FA_WITH_NUMBER_AND_SCRATCH(TXORS, "xor")
FA_WITH_NUMBER_AND_SCRATCH(TREMS, "rem", FA_ALGORITHM)
FA_WITH_NUMBER_AND_SCRATCH(TPOWS, "pow", FA_ALGORITHM)

template <FA_ALGORITHM class Dst, standin::AnyTile X>
RecordEvent TDIVS(Dst &dst, typename Dst::DType number, X &x, FA_EVENTS) {
    FA_ALIKE_IN_UB(TDIVS, Dst, X);
    FA_ISSUE(with_number("divs", dst, x, number, true));
}

template <FA_ALGORITHM class Dst, class X, standin::AnyTile Scratch>
RecordEvent TRSQRT(Dst &dst, X &x, Scratch &, FA_EVENTS) {
    return TRSQRT(dst, x, events...);
}

template <class Dst, class X> RecordEvent TAXPY(Dst &dst, X &x, typename X::DType number, FA_EVENTS) {
    static_assert(standin::one_type<Dst, X> || (Dst::kind.type == fa::F32 && X::kind.type == fa::F16),
                  "TAXPY takes tiles of one type, or adds half to float");
    FA_ISSUE(with_number("axpy", dst, x, number));
}

template <bool = true, class Dst, class X> RecordEvent TCVT(Dst &dst, X &x, RoundMode mode, FA_EVENTS) {
    FA_ISSUE(convert(dst, x, mode, nullptr));
}
template <bool = true, class Dst, class X>
RecordEvent TCVT(Dst &dst, X &x, RoundMode mode, SaturationMode saturation, FA_EVENTS) {
    FA_ISSUE(convert(dst, x, mode, &saturation));
}
template <bool = true, class Dst, class X, standin::AnyTile Scratch>
RecordEvent TCVT(Dst &dst, X &x, Scratch &, RoundMode mode, auto &&...rest) {
    return TCVT(dst, x, mode, rest...);
}

}  // namespace pto

#undef FA_ALGORITHM
#undef FA_UNARY
#undef FA_OF_TWO
#undef FA_BINARY
#undef FA_PARTIAL
#undef FA_WITH_NUMBER
#undef FA_BINARY_WITH_SCRATCH
#undef FA_WITH_NUMBER_AND_SCRATCH
