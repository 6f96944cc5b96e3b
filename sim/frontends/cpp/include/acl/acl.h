// The names of the host's runtime that a launcher needs. None of them does anything.
#pragma once

#include <stddef.h>
#include <stdint.h>

using aclFloat16 = uint16_t;
using aclError = int;
using aclrtStream = void *;

constexpr aclError ACL_SUCCESS = 0, ACL_ERROR_NONE = 0;

inline aclError aclrtSynchronizeStream(aclrtStream) { return ACL_SUCCESS; }
inline aclError aclrtSynchronizeDevice() { return ACL_SUCCESS; }
