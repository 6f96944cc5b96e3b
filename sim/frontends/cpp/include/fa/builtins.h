// What the device's compiler knows without any header. Every build includes this first.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <type_traits>

#include "record.h"

// __global__ and __ubuf__ outlive the preprocessor: rewriting.py reads them.
#define __global__ __global__
#ifndef __ubuf__
#define __ubuf__ __ubuf__
#endif
#define __aicore__
#define __host__
#define __gm__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __fbuf__
#define __biasbuf__
#define __tf__
#define __in__
#define __out__
#define __forceinline__ inline
#define __cce_get_tile_ptr(pointer) (pointer)
#define AICORE
#define GM_ADDR uint8_t *
#define PTO_INLINE inline
#define PTO_INTERNAL inline
#define PTO_INST inline
#define KERNEL_TASK_TYPE_DEFAULT(type)
#define always_inline unused  // a stage is a call of a function, so calls must stay

enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_ALL, PIPE_FIX };
enum event_t : int { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };
enum cache_line_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum dcci_dst_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };
enum mem_dsb_t { DSB_ALL, DSB_DDR, DSB_UB, DSB_SEQ };

// runtime.cpp has the bodies, which spares every build their compilation.
void set_flag(int source, int target, int id);
void wait_flag(int source, int target, int id);
void pipe_barrier(int pipe);
void ffts_cross_core_sync(int pipe, uint64_t message);
void wait_flag_dev(int64_t flag);
void wait_flag_dev(int pipe, int64_t flag);
void set_intra_block(int pipe, int64_t flag);
void wait_intra_block(int pipe, int64_t flag);
int64_t get_block_idx();
int64_t get_block_num();
int64_t get_subblockid();
int64_t get_subblockdim();
int64_t get_coreid();
int64_t get_sys_cnt();
extern int64_t block_idx, block_num;

// These change nothing that the library's instructions do.
inline void set_ffts_base_addr(uint64_t) {}
inline void set_mask_norm() {}
inline void set_mask_count() {}
inline void set_vector_mask(uint64_t, uint64_t) {}
inline void set_atomic_none() {}
inline void set_padding(uint64_t) {}
inline void set_nd_para(uint64_t) {}
inline void dsb(int) {}
inline void dcci(const volatile void *, int, int = 0) {}
inline void trap() { fa::fail("the kernel calls trap()"); }

// The pack makes any other min or max the better match.
template <class A, class B, class... None>
constexpr std::common_type_t<A, B> min(A a, B b, None...) { return b < a ? b : a; }
template <class A, class B, class... None>
constexpr std::common_type_t<A, B> max(A a, B b, None...) { return a < b ? b : a; }

namespace cce {
inline void printf(const char *, ...) {}
}  // namespace cce

namespace fa {

#ifdef __clang__
struct built_by_clang;  // compiling.py looks for this
#endif

// A launch becomes `for (launch(...); next_block();) kernel(...);`
void start_launch(i64 blocks);
template <class... Rest> void launch(i64 blocks, const Rest &...) { start_launch(blocks); }
bool next_block();

void *buffer(int number);

// The compiler's own forms of these would reach memory unseen.
void *builtin_memcpy(void *, const void *, size_t) __asm__("__wrap_memcpy");
void *builtin_memmove(void *, const void *, size_t) __asm__("__wrap_memmove");
void *builtin_memset(void *, int, size_t) __asm__("__wrap_memset");

// A bare name in the call. It fits any pointer, and an address that is passed as a number.
struct Buffer {
    int number;
    template <class T> operator T *() const { return (T *)buffer(number); }
    template <class T> requires std::is_same_v<T, uint64_t> operator T() const { return (T)buffer(number); }
};

// The file's own meaning of a name, unless that is one of the C library's functions.
template <class T> constexpr auto either(const T &declared, Buffer otherwise) {
    if constexpr (std::is_function_v<T>) return otherwise;
    else return declared;
}

// A cast to a __ubuf__ pointer passes through this, since UB does not start at the host's address 0.
struct InUb {
    void *place;
    template <class T> explicit InUb(T value) : place(pointer(UB, (i64)value)) {}
    template <class T> operator T *() const { return (T *)place; }
};
template <class To, class T> To in_ub(T value) { return (To)pointer(UB, (i64)value); }

}  // namespace fa

#include <pto/common/numbers.hpp>
