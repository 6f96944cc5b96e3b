// The hardware's granules, and the encoding of pad values.
#pragma once
#include <pto/common/type.hpp>

namespace pto {

constexpr int DYNAMIC = -1;
constexpr int BLOCK_BYTE_SIZE = 32, C0_SIZE_BYTE = 32, BLOCK_LEN = 16, CUBE_BLOCK_SIZE = 512, FIXP_BURST_UNIT_LEN = 64;
constexpr int FRACTAL_NZ_ROW = 16, FRACTAL_ZZ_ROW = 16, ACC_C0_SIZE = 16;
constexpr int REPEAT_BYTE = 256, REPEAT_MAX = 255, REPEAT_STRIDE_MAX = 255;
constexpr uint32_t SHIFT_BLOCK_LEN = 4, SHIFT_BLOCK_BYTE = 5, SHIFT_FRACTAL_BYTE = 9;
constexpr uint32_t TMP_UB_OFFSET = 184 * 1024, TMP_UB_SIZE = 8 * 1024;
constexpr uint64_t BLOCK_MAX_PER_REPEAT = 8, MASK_LEN = 64;

namespace TileConfig {
constexpr int alignedSize = 32, fixedRowSize = 16, fixedColSize = 16, fixedMxRowSize = 16, fixedMxColSize = 2;
constexpr int fractalABSize = 512, fractalCSize = 1024, fractalMxSize = 32;
}  // namespace TileConfig

// A pad value of the kernel's own is CustomBase plus the element's bits.
constexpr bool isCustomPadValue(PadValue pad) { return pad >= PadValue::CustomBase; }
constexpr uint32_t getCustomPadBits(PadValue pad) { return static_cast<uint32_t>(pad); }

template <class Element> constexpr PadValue PadValueCustom(Element value) {
    using Bits =
        std::conditional_t<sizeof value == 4, uint32_t, std::conditional_t<sizeof value == 2, uint16_t, uint8_t>>;
    return PadValue(uint64_t(PadValue::CustomBase) + __builtin_bit_cast(Bits, value));
}
constexpr PadValue PadValueCustom16(uint16_t bits) { return PadValueCustom(bits); }
template <auto Value>
constexpr PadValue PadCustom =
    PadValueCustom(std::conditional_t<std::is_integral_v<decltype(Value)>, uint32_t, float>(Value));

}  // namespace pto
