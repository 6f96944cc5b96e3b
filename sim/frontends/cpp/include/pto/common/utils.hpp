// Helpers of the library's that kernels borrow.
#pragma once
#include <pto/common/constants.hpp>

#define PTO_DIV_ROUNDUP(size, step) (((size) + (step) - 1) / (step))
#define PTO_CEIL(size, step) (PTO_DIV_ROUNDUP(size, step) * (step))

// <math.h> comes with the library on A5, and would double a small kernel's build. Kernels use it for this.
#ifndef INFINITY
#define INFINITY (__builtin_inff())
#endif

namespace pto {

template <class T, class... Choices> constexpr bool isSupportType = (std::is_same_v<T, Choices> || ...);

constexpr int32_t CeilDivision(int32_t size, int32_t step) { return step ? (size + step - 1) / step : 0; }
constexpr uint32_t CeilAlignment(uint32_t size, uint32_t step) { return step ? (size + step - 1) / step * step : 0; }

template <MaskPattern Pattern> constexpr int GetTimesByMask() {
    return Pattern == MaskPattern::P1111 ? 1 : Pattern <= MaskPattern::P1010 ? 2 : 4;
}

// The mask only steers raw intrinsics, which are refused.
inline void SetContinuousMask(unsigned) {}
inline void SetVectorCount(uint64_t) {}
template <class> void SetFullVecMaskByDType() {}
template <class> void SetContMaskByDType(unsigned) {}

}  // namespace pto
