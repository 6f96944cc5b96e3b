// Many PTO kernels include Ascend C's header for its macros alone. What they use of its classes is refused by name.
#pragma once

#define ASCEND_IS_AIC (FA_CUBE == 1)
#define ASCEND_IS_AIV (FA_CUBE == 0)

namespace AscendC {
inline int64_t GetBlockNum() { return get_block_num(); }
inline int64_t GetSubBlockIdx() { return get_subblockid(); }
inline int64_t GetBlockIdx() { return get_block_idx() * get_subblockdim() + get_subblockid(); }
}  // namespace AscendC
