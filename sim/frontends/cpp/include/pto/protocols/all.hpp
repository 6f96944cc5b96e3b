// The library's ways to order pipes and cores. They come down to events, flags and ordinary instructions.
#pragma once
#include <pto/protocols/barriers.hpp>
#include <pto/protocols/events.hpp>
#include <pto/protocols/handshakes.hpp>

#if FA_REVISION >= 202608
#include <pto/protocols/slot_pipe.hpp>
#include <pto/protocols/tile_pipe.hpp>
#else
#include <pto/protocols/early_pipe.hpp>
#endif
