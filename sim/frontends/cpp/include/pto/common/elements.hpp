// The recorder's name for each element type.
#pragma once
#include <pto/common/type.hpp>

namespace pto::standin {

template <class T> constexpr fa::Type integer_type() {
    constexpr fa::Type with_sign = sizeof(T) == 1   ? fa::I8
                                   : sizeof(T) == 2 ? fa::I16
                                   : sizeof(T) == 4 ? fa::I32
                                                    : fa::I64;
    return fa::Type(with_sign + std::is_unsigned_v<T>);
}

template <class T> constexpr fa::Type type_of = fa::OTHER_TYPE;
template <class T> requires std::is_integral_v<T> constexpr fa::Type type_of<T> = integer_type<T>();
template <> inline constexpr fa::Type type_of<float> = fa::F32;
template <> inline constexpr fa::Type type_of<half> = fa::F16;
template <> inline constexpr fa::Type type_of<bfloat16_t> = fa::BF16;
template <> inline constexpr fa::Type type_of<float8_e4m3_t> = fa::F8E4M3;

}  // namespace pto::standin
