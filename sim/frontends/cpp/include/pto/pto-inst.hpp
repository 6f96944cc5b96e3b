// A stand-in for the PTO tile library: its names and behaviour, but each instruction is only recorded.
// What is ours alone lies in pto::standin: a `detail` would clash with a kernel's own under `using namespace pto`.
#pragma once

// Kernels count on these coming with the library.
#include <cstddef>
#include <cstdint>

#include <pto/common/buffer_limits.hpp>
#include <pto/common/tensor.hpp>
#include <pto/common/tile.hpp>
#include <pto/common/utils.hpp>
#include <pto/common/waits.hpp>

#include <pto/instructions/axes.hpp>
#include <pto/instructions/choices.hpp>
#include <pto/instructions/elementwise.hpp>
#include <pto/instructions/fills.hpp>
#include <pto/instructions/matmul.hpp>
#include <pto/instructions/moves.hpp>
#include <pto/instructions/placing.hpp>
#include <pto/instructions/transfers.hpp>
#include <pto/instructions/unfollowed.hpp>

#include <pto/protocols/all.hpp>
