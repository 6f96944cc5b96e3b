// Stands in for every runtime/rt*.h.
#pragma once

#include <stdint.h>

using rtError_t = int;
using rtStream_t = void *;

constexpr rtError_t RT_ERROR_NONE = 0;

extern "C" int rtGetC2cCtrlAddr(uint64_t *address, uint32_t *bytes);
