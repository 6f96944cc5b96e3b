// Helpers of the library's that kernels borrow.
#pragma once
#include <pto/common/constants.hpp>

namespace pto {

template <class T, class... Choices>
constexpr bool isSupportType = (std::is_same_v<T, Choices> || ...);

constexpr int32_t CeilDivision(int32_t size, int32_t step) { return step ? (size + step - 1) / step : 0; }
constexpr uint32_t CeilAlignment(uint32_t size, uint32_t step) { return step ? (size + step - 1) / step * step : 0; }

// The mask only steers raw intrinsics, which are refused.
inline void SetContinuousMask(unsigned) {}
inline void SetVectorCount(uint64_t) {}
template <class> void SetFullVecMaskByDType() {}
template <class> void SetContMaskByDType(unsigned) {}

}  // namespace pto
