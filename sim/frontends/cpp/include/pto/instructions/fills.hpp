// Instructions that make values of their own: a constant, padding, a triangle, a ramp.
#pragma once

namespace pto {

template <class T> RecordEvent TEXPANDS(T &dst, typename T::DType number, FA_EVENTS) {
    static_assert(T::Loc == TileType::Vec || T::Loc == TileType::Mat, "TEXPANDS writes to UB or L1");
    FA_ISSUE(fill(dst, number));
}

template <class T, PadValue = PadValue::Zero> requires(T::Loc == TileType::Mat)
RecordEvent TFILLPAD(T &dst, T &, FA_EVENTS) {
    static_assert(T::kind.layout == fa::NZ && T::PadVal <= PadValue::Zero,
                  "TFILLPAD in L1 pads an NZ tile, with zeros");
    FA_ISSUE(pad_matrix(dst));
}

template <TFillPadMode Mode = TFillPadMode::Normal, class Dst, class Src> requires standin::in_ub<Dst, Src>
RecordEvent TFILLPAD(Dst &dst, Src &src, FA_EVENTS) {
    static_assert(Dst::PadVal != PadValue::Null, "TFILLPAD in UB needs a destination with a pad value");
    static_assert(Dst::kind.element_bytes == Src::kind.element_bytes, "TFILLPAD does not convert");
    static_assert(Mode == TFillPadMode::Expand ? Dst::Rows >= Src::Rows && Dst::Cols >= Src::Cols
                                               : Dst::Rows == Src::Rows && Dst::Cols == Src::Cols,
                  "TFILLPAD takes two tiles of one shape, or expands into a larger one");
    FA_ISSUE(pad_vector(dst, src, Mode != TFillPadMode::InPlace));
}

template <class Dst, class Src> RecordEvent TFILLPAD_INPLACE(Dst &dst, Src &src, FA_EVENTS) {
    return TFILLPAD<TFillPadMode::InPlace>(dst, src, events...);
}
template <class Dst, class Src> RecordEvent TFILLPAD_EXPAND(Dst &dst, Src &src, FA_EVENTS) {
    return TFILLPAD<TFillPadMode::Expand>(dst, src, events...);
}

template <class T, int Upper> RecordEvent TTRI(T &dst, int diagonal, FA_EVENTS) {
    static_assert(Upper == 0 || Upper == 1, "TTRI's triangle is 0 for the lower, or 1 for the upper");
    static_assert(T::isRowMajor, "TTRI writes a row-major tile");
    FA_ISSUE(triangle(dst, Upper, diagonal));
}

namespace standin {
template <class T, class Number> constexpr bool countable() {
    static_assert(T::Rows == 1, "TCI writes a tile of one row");
    static_assert(std::is_same_v<typename T::DType, Number> && (sizeof(Number) == 2 || sizeof(Number) == 4),
                  "TCI counts in the tile's own type, of 16 or 32 bits");
    return true;
}
}  // namespace standin

template <class T, class Number, int Down> RecordEvent TCI(T &dst, Number start, FA_EVENTS) {
    static_assert(standin::countable<T, Number>());
    FA_ISSUE(count_from(dst, start, Down, nullptr));
}
template <class T, class Scratch, class Number, int Down>
RecordEvent TCI(T &dst, Number start, Scratch &scratch, FA_EVENTS) {
    static_assert(standin::countable<T, Number>());
    FA_ISSUE(count_from(dst, start, Down, &scratch));
}

}  // namespace pto
