// The element types that the vendor's compiler has built in.
#pragma once
#include <stddef.h>
#include <stdint.h>

namespace pto::standin {

// A float of 16 bits, of which `Fraction` follow the point. Its arithmetic is float's.
template <int Fraction> struct ShortFloat {
    uint16_t bits;

    ShortFloat() = default;
    template <class Number, class = decltype(static_cast<float>(Number()))>
    constexpr ShortFloat(Number value) : bits(nearest(static_cast<float>(value))) {}

    constexpr operator float() const {
        const uint32_t size = bits & 0x7fff, wide = size << DROPPED;
        const float value =
            size >= ENDLESS ? as_float(wide | 0x7f800000) : as_float(wide) * as_float((127 + REBIAS) << 23);
        return bits >> 15 ? -value : value;
    }
    constexpr ShortFloat &operator+=(float other) { return *this = float(*this) + other; }
    constexpr ShortFloat &operator-=(float other) { return *this = float(*this) - other; }
    constexpr ShortFloat &operator*=(float other) { return *this = float(*this) * other; }
    constexpr ShortFloat &operator/=(float other) { return *this = float(*this) / other; }

private:
    static constexpr uint32_t DROPPED = 23 - Fraction, ENDLESS = 0x7fff >> Fraction << Fraction;
    static constexpr uint32_t REBIAS = 128 - (1 << (14 - Fraction));  // float's bias less ours

    static constexpr float as_float(uint32_t wide) { return __builtin_bit_cast(float, wide); }
    static constexpr uint16_t nearest(float value) {
        const uint32_t wide = __builtin_bit_cast(uint32_t, value), sign = wide >> 16 & 0x8000, size = wide & 0x7fffffff;
        if (size > 0x7f800000) return 0x7fff;
        const uint32_t scaled = __builtin_bit_cast(uint32_t, as_float(size) * as_float((127 - REBIAS) << 23));
        const uint32_t rounded = (scaled + (1 << (DROPPED - 1)) - 1 + (scaled >> DROPPED & 1)) >> DROPPED;
        return sign | (rounded < ENDLESS ? rounded : ENDLESS);
    }
};

}  // namespace pto::standin

#ifdef __FLT16_MANT_DIG__
using half = _Float16;
#else  // clang before 15
using half = pto::standin::ShortFloat<10>;
#endif
using bfloat16_t = pto::standin::ShortFloat<7>;
using float16_t = half;
using float32_t = float;

// Kernels only name these: the scalar unit has no arithmetic on them.
struct float8_e4m3_t {
    uint8_t bits;
};
struct float8_e5m2_t {
    uint8_t bits;
};
struct float8_e8m0_t {
    uint8_t bits;
};
struct hifloat8_t {
    uint8_t bits;
};
struct float4_e1m2x2_t {
    uint8_t bits;
};
struct float4_e2m1x2_t {
    uint8_t bits;
};
namespace pto {
struct int4b_t {
    uint8_t storage;
};
}  // namespace pto
