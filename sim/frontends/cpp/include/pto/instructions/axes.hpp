// Along rows and columns: reductions, broadcasts, and arithmetic with one value for each row or column.
#pragma once

#define FA_REDUCTIONS(NAME, op)                                                                                        \
    template <class Dst, class X, class Scratch> RecordEvent TROW##NAME(Dst &dst, X &x, Scratch &scratch, FA_EVENTS) { \
        FA_ALIKE_IN_UB(TROW##NAME, Dst, X);                                                                            \
        static_assert(X::kind.layout == fa::ND && !Dst::isBoxedLayout && (Dst::isRowMajor || Dst::Cols == 1),          \
                      "TROW" #NAME " reads a row-major tile, and writes one or a single column");                      \
        FA_ISSUE(reduce_rows("row" op, dst, x, scratch));                                                              \
    }                                                                                                                  \
    template <class Dst, class X> RecordEvent TCOL##NAME(Dst &dst, X &x, FA_EVENTS) {                                  \
        FA_ALIKE_IN_UB(TCOL##NAME, Dst, X);                                                                            \
        static_assert(standin::row_major<Dst, X>, "TCOL" #NAME " takes row-major tiles");                              \
        FA_ISSUE(reduce_columns("col" op, dst, x, nullptr));                                                           \
    }

// Either source may be the one that is broadcast.
#define FA_BROADCASTS(NAME, op, ...)                                                                                   \
    template <__VA_ARGS__ class Dst, class X, class Y> RecordEvent TROWEXPAND##NAME(Dst &dst, X &x, Y &y, FA_EVENTS) { \
        FA_ALIKE_IN_UB(TROWEXPAND##NAME, Dst, X, Y);                                                                   \
        FA_ISSUE(with_column("row" op, dst, x, y, nullptr));                                                           \
    }                                                                                                                  \
    template <__VA_ARGS__ class Dst, class X, class Y, standin::AnyTile Scratch>                                       \
    RecordEvent TROWEXPAND##NAME(Dst &dst, X &x, Y &y, Scratch &scratch, FA_EVENTS) {                                  \
        FA_ALIKE_IN_UB(TROWEXPAND##NAME, Dst, X, Y);                                                                   \
        FA_ISSUE(with_column("row" op, dst, x, y, &scratch));                                                          \
    }                                                                                                                  \
    template <__VA_ARGS__ class Dst, class X, class Y> RecordEvent TCOLEXPAND##NAME(Dst &dst, X &x, Y &y, FA_EVENTS) { \
        FA_ALIKE_IN_UB(TCOLEXPAND##NAME, Dst, X, Y);                                                                   \
        FA_ISSUE(with_row("col" op, dst, x, y));                                                                       \
    }

namespace pto {

FA_REDUCTIONS(SUM, "sum")
FA_REDUCTIONS(MAX, "max")
FA_REDUCTIONS(MIN, "min")
FA_REDUCTIONS(PROD, "prod")

FA_BROADCASTS(ADD, "add")
FA_BROADCASTS(SUB, "sub")
FA_BROADCASTS(MUL, "mul")
FA_BROADCASTS(DIV, "div", auto = 0, )
FA_BROADCASTS(MAX, "expandmax")
FA_BROADCASTS(MIN, "expandmin")
FA_BROADCASTS(EXPDIF, "expdif")

template <class Dst, class X, class Scratch>
RecordEvent TCOLSUM(Dst &dst, X &x, Scratch &scratch, bool in_pairs, FA_EVENTS) {
    FA_ALIKE_IN_UB(TCOLSUM, Dst, X);
    static_assert(standin::row_major<Dst, X>, "TCOLSUM takes row-major tiles");
    FA_ISSUE(reduce_columns("colsum", dst, x, in_pairs ? &scratch : nullptr));
}

template <class Dst, class X> RecordEvent TROWEXPAND(Dst &dst, X &column, FA_EVENTS) {
    FA_ALIKE_IN_UB(TROWEXPAND, Dst, X);
    static_assert(Dst::kind.layout == fa::ND && !X::isBoxedLayout,
                  "TROWEXPAND writes a row-major tile, from an unboxed one");
    FA_ISSUE(spread_column(dst, column));
}

template <class Dst, class X> RecordEvent TCOLEXPAND(Dst &dst, X &row, FA_EVENTS) {
    FA_ALIKE_IN_UB(TCOLEXPAND, Dst, X);
    static_assert(standin::row_major<Dst, X>, "TCOLEXPAND takes row-major tiles");
    FA_ISSUE(spread_row(dst, row));
}

}  // namespace pto

#undef FA_REDUCTIONS
#undef FA_BROADCASTS
