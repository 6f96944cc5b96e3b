// Which chip the file is being compiled for, as kernels ask it.
#pragma once

#if FA_A5
#define PTO_NPU_ARCH_A5
#else
#define PTO_NPU_ARCH_A2A3
#endif
