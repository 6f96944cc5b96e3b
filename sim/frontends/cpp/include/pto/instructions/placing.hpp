// Instructions that say where a tile or a tensor lies, and run on no pipe.
#pragma once

namespace pto {

template <class T, class Address> void TASSIGN(T &object, Address address) {
    if constexpr (is_tile_data_v<T>) {
        static_assert(std::is_integral_v<Address>, "TASSIGN gives a tile its address as an integer");
        fa::lower::assign(object, address);
    } else {
        static_assert(std::is_same_v<Address, typename T::DType *>, "TASSIGN gives a tensor a pointer to its own type");
        object.pointer_ = address;
    }
}

template <size_t Address, standin::AnyTile T> void TASSIGN(T &tile) {
    constexpr size_t room[] = {PTO_UBUF_SIZE_BYTES, PTO_CBUF_SIZE_BYTES, PTO_L0A_SIZE_BYTES,
                               PTO_L0B_SIZE_BYTES,  PTO_L0C_SIZE_BYTES,  PTO_BIAS_SIZE_BYTES,
                               PTO_FBUF_SIZE_BYTES, FA_KIB(0, 4),        FA_KIB(0, 4)};
    static_assert(Address + T::Numel * sizeof(typename T::DType) <= room[int(T::Loc)],
                  "TASSIGN puts the tile past its buffer's end");
    static_assert(Address % BLOCK_BYTE_SIZE == 0, "TASSIGN needs an address that is a multiple of 32 bytes");
    fa::lower::assign(tile, Address);
}

template <class Dst, class Src> RecordEvent TRESHAPE(Dst &dst, Src &src, FA_EVENTS) {
    static_assert(Dst::Loc == Src::Loc, "TRESHAPE stays within one space");
    static_assert(Dst::Numel * sizeof(typename Dst::DType) == Src::Numel * sizeof(typename Src::DType),
                  "TRESHAPE keeps the size in bytes");
    static_assert(Dst::isBoxedLayout == Src::isBoxedLayout, "TRESHAPE cannot box or unbox a tile");
    FA_ISSUE(alias(dst, src, 0));
}

template <class Dst, class Src> RecordEvent TSUBVIEW(Dst &dst, Src &src, uint16_t row, uint16_t col, FA_EVENTS) {
    static_assert(Dst::Loc == Src::Loc, "TSUBVIEW stays within one space");
    FA_ISSUE(alias(dst, src, row * Src::RowStride + col * Src::ColStride));
}

}  // namespace pto
