// Assertions. The vendor's builds check those at run time only when debugging; we always do.
#pragma once
#include <fa/record.h>

#define PTO_ASSERT(condition, words) ((condition) ? void() : fa::fail(words))
#define PTO_STATIC_ASSERT(...) static_assert(__VA_ARGS__)
#define PTO_CPU_ASSERT(...) void()
