// The sizes that the library takes the on-chip buffers to have.
#pragma once
#include <pto/common/arch_macro.hpp>

#ifdef PTO_NPU_ARCH_A5
#define FA_KIB(a2a3, a5) (a5 * 1024u)
#else
#define FA_KIB(a2a3, a5) (a2a3 * 1024u)
#endif

#ifndef PTO_UBUF_SIZE_BYTES
#define PTO_UBUF_SIZE_BYTES FA_KIB(192, 256)
#endif
#define PTO_CBUF_SIZE_BYTES FA_KIB(512, 512)
#define PTO_L0A_SIZE_BYTES FA_KIB(64, 64)
#define PTO_L0B_SIZE_BYTES FA_KIB(64, 64)
#define PTO_L0C_SIZE_BYTES FA_KIB(128, 256)
#define PTO_BIAS_SIZE_BYTES FA_KIB(1, 4)
#define PTO_FBUF_SIZE_BYTES FA_KIB(2, 4)
#define PTO_UBUF_ALIGN_BYTES 32u
#define PTO_CBUF_ALIGN_BYTES 32u
