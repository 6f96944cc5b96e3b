// Comparing into bit masks, selecting by them, and gathering. The forms without a scratch tile are the older
// revision's.
#pragma once

namespace pto {

template <class Mask, class X, class Y> RecordEvent TCMP(Mask &mask, X &x, Y &y, CmpMode mode, FA_EVENTS) {
    FA_ALIKE_IN_UB(TCMP, X, Y);
    FA_ISSUE(compare(mask, x, y, mode, false));
}
template <class Mask, class X> RecordEvent TCMPS(Mask &mask, X &x, typename X::DType number, CmpMode mode, FA_EVENTS) {
    FA_ISSUE(compare(mask, x, number, mode));
}
template <class Mask, class X, standin::AnyTile Y> RecordEvent TCMPS(Mask &mask, X &x, Y &y, CmpMode mode, FA_EVENTS) {
    FA_ALIKE_IN_UB(TCMPS, X, Y);
    FA_ISSUE(compare(mask, x, y, mode, true));
}

template <class T, class Mask> RecordEvent TSEL(T &dst, Mask &mask, T &x, T &y, FA_EVENTS) {
    FA_ISSUE(select(dst, mask, x, &y, 0, nullptr));
}
template <class T, class Mask, standin::AnyTile Scratch>
RecordEvent TSEL(T &dst, Mask &mask, T &x, T &y, Scratch &scratch, FA_EVENTS) {
    FA_ISSUE(select(dst, mask, x, &y, 0, &scratch));
}

template <class Dst, class Mask, class X>
RecordEvent TSELS(Dst &dst, Mask &mask, X &x, typename X::DType number, FA_EVENTS) {
    FA_ALIKE_IN_UB(TSELS, Dst, X);
    FA_ISSUE(select(dst, mask, x, nullptr, number, nullptr));
}
template <class Dst, class Mask, class X, standin::AnyTile Scratch>
RecordEvent TSELS(Dst &dst, Mask &mask, X &x, Scratch &scratch, typename X::DType number, FA_EVENTS) {
    FA_ALIKE_IN_UB(TSELS, Dst, X);
    FA_ISSUE(select(dst, mask, x, nullptr, number, &scratch));
}

template <class Dst, class X, standin::AnyTile Indices>
RecordEvent TGATHER(Dst &dst, X &x, Indices &indices, FA_EVENTS) {
    FA_ALIKE_IN_UB(TGATHER, Dst, X);
    FA_ISSUE(gather(dst, x, indices, nullptr));
}
template <class Dst, class X, class Indices, standin::AnyTile Scratch>
RecordEvent TGATHER(Dst &dst, X &x, Indices &indices, Scratch &scratch, FA_EVENTS) {
    FA_ALIKE_IN_UB(TGATHER, Dst, X);
    FA_ISSUE(gather(dst, x, indices, &scratch));
}

template <class Dst, class X, MaskPattern Pattern = MaskPattern::P1111, GatherAxis Axis = GatherAxis::GATHER_ROW>
RecordEvent TGATHER(Dst &dst, X &x, FA_EVENTS) {
    static_assert(standin::in_ub<Dst, X> && standin::row_major<Dst, X>, "TGATHER works on row-major tiles in UB");
    static_assert(Dst::kind.element_bytes == X::kind.element_bytes, "TGATHER does not convert");
    FA_ISSUE(pick(dst, x, Pattern, Axis));
}

template <class Dst, class X, class K, class Counts, class Scratch, CmpMode>
RecordEvent TGATHER(Dst &, X &, K &, Counts &, Scratch &, int, FA_EVENTS) {
    fa::refuse("TGATHER by comparison");
}

}  // namespace pto
