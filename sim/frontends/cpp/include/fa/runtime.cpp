// Runs a kernel for one core of some blocks, and writes down what it issues. running.py starts it and reads that.
//
// The kernel is compiled for the thread sanitizer but linked with this file instead. The sanitizer's callbacks then
// tell of every call and return, which gives sites and stages, and of every access, which gives the scalar unit's.
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "builtins.h"

using namespace fa;
using u64 = uint64_t;

#define CALLER ((u64)__builtin_return_address(0))

extern "C" char __data_start[], _end[];
extern "C" void *__real_memcpy(void *, const void *, size_t);
extern "C" void *__real_memmove(void *, const void *, size_t);
extern "C" void *__real_memset(void *, int, size_t);
void fa_call();
int64_t block_idx, block_num;

namespace {

// Each on-chip space, and then each buffer, has a span of the host's addresses. Its byte 0 lies ORIGIN into that.
constexpr u64 ORIGIN = 1ull << 32, SPACES = SCALE_TABLE + 1, UB_BYTES = 1 << 20;
constexpr int MOST_FRAMES = 4096, MOST_BUFFERS = 256, MOST_HINTS = 16, COMPARISONS_A_READ = 4, TICKS_A_SECOND = 20;
enum Asked : i64 { SUBBLOCK_COUNT = 1, CORE_INDEX = 2, UNKNOWN_DATA = 4 };

// running.py mirrors these structures.
struct Job {
    i64 core, is_mixed, is_a5, buffers, guess, is_on_first_core;
    i64 most_a_stream, most_in_all, most_lines, most_seconds, most_bytes, count;
    i64 table_bytes[MOST_BUFFERS];
};
struct Place {
    i64 space, type, layout, address, rows, cols, pitch, strip;  // a buffer's space is SPACES and its number
};
struct Distinct {
    u64 key, form;  // the form leaves out the number
    i64 first_frame, frames, options, integers[6];
    double number;
    Place places[5];
    char op[32], words[96];
};
struct Step {
    uint32_t line, kept;  // kept: how many of the last step's frames have not returned since
    i64 offset;
};
struct Stream {
    i64 launch, blocks, block, steps, asked;
};

struct Stack {
    u64 calls[MOST_FRAMES], hashes[MOST_FRAMES];
    int depth;
};
struct Slot {
    u64 key;
    uint32_t line;
};

// All that must outlive a block. The program's statics do not: each block finds them as they were at the launch.
struct State {
    Job job;
    i64 *wanted, done, total, lines, frames;
    char *statics;
    FILE *line_file, *frame_file, *step_file, *stream_file, *hint_file, *ending_file;
    Stack stack;
    int sizes_file, base, lowest;
    Stream stream;
    bool is_running, knows_some, has_ended;
    Step *steps;
    Slot *slots;
    u64 mask;
    char known[UB_BYTES];  // bytes whose value the scalar unit may rely on
    int meeting_mode[16], meeting_cores[16], meetings[16], comparisons, hints;
    u64 hinted[MOST_HINTS], unknown_reads;
    volatile int idle_ticks;
    struct {
        u64 address, bytes, caller;
        i64 step;
        Stack stack;
    } write;  // its value is there only after its callback
} *state;
u64 memory, memory_bytes, span;

u64 mixed(u64 hash, u64 word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15ull;
    return hash ^ hash >> 32;
}

void put(FILE *file, const void *data, size_t bytes) {
    if (bytes && fwrite(data, bytes, 1, file) != 1) _exit(3);
}

// The file `ending` holds the kind, the words, and the calls that led here, from the innermost on.
[[noreturn]] void end(const char *kind, const char *words = "", bool is_signal = false) {
    state->has_ended = true;
    void *calls[256];
    FILE *file = state->ending_file;
    fprintf(file, "%s\n%lld %lld\n", kind, state->stream.block, state->stream.asked);
    for (int i = 0, count = backtrace(calls, 256); i < count; ++i) {
        fprintf(file, "%llu ", (i64)calls[i] + (is_signal && i == 3));  // past end, the handler and its trampoline
    }
    fprintf(file, "\n%s", words);
    _exit(fflush(nullptr) ? 3 : 0);
}

void on_signal(int number) {
    if (number != SIGPROF) end("crash", number == SIGFPE ? "divides by zero" : number == SIGABRT ? "aborts" : "", true);
    if (state->has_ended) return;
    char sizes[128] = {}, *resident = sizes;  // getrusage would count the process that started this one
    if (pread(state->sizes_file, sizes, sizeof sizes - 1, 0) > 0) strtoll(sizes, &resident, 10);
    if (atoll(resident) * getpagesize() > state->job.most_bytes) end("memory", "", true);
    state->idle_ticks = state->idle_ticks + 1;
    if (state->idle_ticks > state->job.most_seconds * TICKS_A_SECOND) end("idle", "", true);
}

u64 start_of(u64 space) { return memory + space * span + ORIGIN; }

Place place_of(const Operand &operand) {
    if (operand.space == NOWHERE) return {};
    i64 space = operand.space, address = (int32_t)operand.address;
    if (space == GM) {
        if ((u64)operand.address - memory - SPACES * span >= memory_bytes - SPACES * span) end("stray");
        space = (operand.address - memory) / span;
        address = operand.address - start_of(space);
        if (address > i64(span / 2)) end("stray");
    }
    return {space, operand.type, operand.layout, address, operand.rows, operand.cols, operand.pitch, operand.strip};
}

// A line before it is interned.
struct Draft {
    const char *op, *words = "", *more_words = "";
    i64 options = 0, integers[6] = {};
    double number = 0;
    const Place *places = nullptr;
    int count = 0;
};

Slot *slot_of(u64 key) {
    u64 at = key & state->mask;
    while (state->slots[at].key && state->slots[at].key != key) at = (at + 1) & state->mask;
    return state->slots + at;
}

void grow() {
    Slot *old = state->slots;
    u64 count = old ? state->mask + 1 : 0;
    state->mask = old ? 4 * count - 1 : 4095;
    state->slots = (Slot *)calloc(state->mask + 1, sizeof(Slot));
    for (u64 at = 0; at < count; ++at) {
        if (old[at].key) *slot_of(old[at].key) = old[at];
    }
    free(old);
}

uint32_t intern(const Draft &draft, const Stack &stack, u64 caller) {
    if (!state->is_running) end("outside");
    u64 form = mixed(stack.hashes[stack.depth], caller), bits;
    form = mixed(mixed(mixed(mixed(form, (u64)draft.op), (u64)draft.words), (u64)draft.more_words), draft.options);
    for (i64 each : draft.integers) form = mixed(form, each);
    for (const Place *p = draft.places; p < draft.places + draft.count; ++p) {
        form = mixed(form, p->space | p->type << 16 | p->layout << 24 | p->strip << 32);
        if (p->space) form = mixed(mixed(mixed(mixed(form, p->address), p->rows), p->cols), p->pitch);
    }
    __builtin_memcpy(&bits, &draft.number, sizeof bits);
    u64 key = mixed(form, bits) | 1ull << 63;
    Slot *slot = slot_of(key);
    if (slot->key) return slot->line;

    if (state->lines == state->job.most_lines) end("lines");
    int callers = stack.depth - state->base - 1;  // the first call is the launch's
    Distinct line = {key, form, state->frames, callers + 1, draft.options};
    for (int i = 0; i < 6; ++i) line.integers[i] = draft.integers[i];
    for (int i = 0; i < draft.count; ++i) line.places[i] = draft.places[i];
    line.number = draft.number;
    snprintf(line.op, sizeof line.op, "%s", draft.op);
    snprintf(line.words, sizeof line.words, "%s %s", draft.words, draft.more_words);
    put(state->frame_file, stack.calls + state->base + 2, callers * sizeof(u64));
    put(state->frame_file, &caller, sizeof caller);
    put(state->line_file, &line, sizeof line);
    state->frames += line.frames;
    *slot = {key, (uint32_t)state->lines++};
    if ((u64)state->lines * 2 > state->mask) grow();
    return state->lines - 1;
}

void add_step(uint32_t line, i64 offset) {
    if (state->stream.steps == state->job.most_a_stream) end("long");
    state->steps[state->stream.steps++] = {line, uint32_t(state->lowest - state->base), offset};
    state->lowest = state->stack.depth;
    state->idle_ticks = 0;
}

Place word_at(u64 address, u64 bytes) {
    i64 size = (address | bytes) % 4 == 0 ? 4 : (address | bytes) % 2 == 0 ? 2 : 1;
    return {i64((address - memory) / span), size == 4 ? U32 : size == 2 ? U16 : U8, ND, 0, 1, 1, 1, 16};
}

i64 size_of(i64 type) {
    static const char sizes[] = {4, 2, 2, 1, 1, 1, 2, 2, 4, 4, 8, 8, 1};
    return sizes[type];
}

void finish_write() {
    auto &write = state->write;
    if (!write.bytes) return;
    Place place = word_at(write.address, write.bytes);
    for (u64 at = 0, size = size_of(place.type); at < write.bytes; at += size) {
        uint32_t value = 0;
        __real_memcpy(&value, (char *)write.address + at, size);
        Draft draft = {.op = "scalar_write", .options = NUMBER, .number = (double)value, .places = &place, .count = 1};
        state->steps[write.step++].line = intern(draft, write.stack, write.caller);
    }
    write.bytes = 0;
}

void record(const Draft &draft, u64 caller, i64 offset = 0) {
    finish_write();
    add_step(intern(draft, state->stack, caller), offset);
}

void set_known(i64 address, i64 bytes, bool is_known) {
    if (address < 0 || bytes < 0 || address + bytes > (i64)UB_BYTES) return;  // the checker reports it
    __real_memset(state->known + address, is_known, bytes);
    state->knows_some |= is_known;
}

bool is_supplied(i64 space, i64 address, i64 bytes) {
    return space >= (i64)SPACES && address >= 0 && address + bytes <= state->job.table_bytes[space - SPACES];
}

// A table keeps its values when it is loaded. All else that a pipe writes to UB is computed data.
void follow_into_ub(const Place &dst, const Place *table) {
    if (dst.space != UB || !(table || state->knows_some)) return;
    i64 size = size_of(dst.type), runs = dst.layout == ND ? dst.rows : dst.cols;
    i64 bytes = size * (dst.layout == ND ? dst.cols : dst.rows);
    i64 across = dst.layout == ZN || dst.layout == ZZ ? dst.rows : dst.cols;
    if (dst.layout > DN) return set_known(dst.address, size * dst.pitch * across, false);
    for (i64 run = 0; run < runs && (u64)(dst.address + run * dst.pitch * size + bytes) <= UB_BYTES; ++run) {
        i64 to = dst.address + run * dst.pitch * size, from = table ? table->address + run * table->pitch * size : 0;
        i64 given = 0;
        if (table && table->layout == dst.layout && to >= 0) {
            given = size * (dst.layout == ND ? table->cols : table->rows);
            if (given > bytes || !is_supplied(table->space, from, given)) given = 0;
            __real_memcpy((char *)start_of(UB) + to, (char *)start_of(table->space) + from, given);
        }
        set_known(to, bytes, false);
        set_known(to, given, true);
    }
}

// Data that only a board would have. Python runs the kernel with several guesses, and refuses it if they matter.
void guess(u64 address, u64 bytes) {
    u64 value = state->job.guess;
    if (value >> 32 == 1) value = mixed(mixed(value, ++state->unknown_reads), 1) >> (value & 63);  // at random
    else if (value >> 32 == 2) value = uint32_t(value) >> (bytes < 4 ? 32 - 8 * bytes : 0);  // a float's upper bits
    for (u64 at = 0; at < bytes; ++at) ((char *)address)[at] = value >> at % 8 * 8;
    state->stream.asked |= UNKNOWN_DATA;
    state->comparisons = COMPARISONS_A_READ;
}

__attribute__((noinline)) void scalar(u64 address, u64 bytes, bool writes, u64 caller) {
    Place place = word_at(address, bytes);
    i64 offset = address - start_of(place.space), size = size_of(place.type);
    if (place.space < (i64)SPACES && place.space != UB) end("refuse", "a scalar access to a buffer of the cube");
    if (!state->is_running) {
        if (writes || !is_supplied(place.space, offset, bytes)) end("refuse", "the host's own access to a buffer");
        return;
    }
    if (place.space == UB && (offset < 0 || offset + bytes > UB_BYTES)) end("crash", "reaches far outside UB");
    if (writes) {
        finish_write();
        auto &write = state->write;
        write.address = address, write.caller = caller, write.step = state->stream.steps;
        int depth = write.stack.depth = state->stack.depth;
        write.stack.hashes[depth] = state->stack.hashes[depth];
        __real_memcpy(write.stack.calls, state->stack.calls, (depth + 1) * sizeof(u64));
        for (u64 at = 0; at < bytes; at += size) add_step(0, offset + at);
        write.bytes = bytes;
        if (place.space == UB) set_known(offset, bytes, true);
        return;
    }
    bool is_known =
        place.space == UB ? !memchr(state->known + offset, 0, bytes) : is_supplied(place.space, offset, bytes);
    if (!is_known) {
        if (address - state->write.address < state->write.bytes) finish_write();
        guess(address, bytes);
    }
    place.cols = place.pitch = bytes / size;
    Draft draft = {.op = "scalar_read", .integers = {!is_known}, .places = &place, .count = 1};
    add_step(intern(draft, state->stack, caller), offset);
}

inline void access(const void *address, u64 bytes, bool writes, u64 caller) {
    if (__builtin_expect((u64)address - memory < memory_bytes, 0) && bytes) scalar((u64)address, bytes, writes, caller);
}

// What a guess of zero is compared with is worth a guess of its own.
inline void compared(u64 a, u64 b) {
    if (__builtin_expect(!state || !state->comparisons, 1)) return;
    --state->comparisons;
    if (!a == !b || state->hints == MOST_HINTS) return;
    for (int i = 0; i < state->hints; ++i) {
        if (state->hinted[i] == (a | b)) return;
    }
    put(state->hint_file, &(state->hinted[state->hints++] = a | b), sizeof(u64));
}

void sync(const char *op, u64 caller, i64 pipe, i64 other = 0, i64 id = 0, const char *library = "", i64 cores = 0) {
    if ((u64)pipe > FIX || (*op != 'x' && (u64)other > FIX)) end("fail", "there is no such pipe");
    record({.op = op, .words = library, .integers = {pipe, other, id, cores}}, caller);
}

constexpr int WITHIN_GROUP = 2;  // the mode

void ffts(const char *op, u64 caller, int pipe, int mode, int flag, const char *library, int cores = 0) {
    sync(op, caller, pipe, mode, flag, library, cores);
    if (mode == WITHIN_GROUP && state->job.is_a5 && !state->job.core) sync(op, caller, pipe, mode, flag + 16, library);
}

void send(u64 caller, int pipe, int mode, int flag, const char *library, int cores) {
    if (mode > WITHIN_GROUP) end("refuse", "an FFTS message of mode 3");
    if (mode != WITHIN_GROUP) {
        state->meeting_mode[flag & 15] = mode, state->meeting_cores[flag & 15] = cores;
        ++state->meetings[flag & 15];
    }
    ffts("xset", caller, pipe, mode, flag, library, cores);
}

// A wait names no mode, and has that of the core's own outstanding message.
void take(u64 caller, int pipe, int flag, const char *library) {
    if (!state->meetings[flag & 15]) return ffts("xwait", caller, pipe, WITHIN_GROUP, flag, library);
    --state->meetings[flag & 15];
    ffts("xwait", caller, pipe, state->meeting_mode[flag & 15], flag, library, state->meeting_cores[flag & 15]);
}

void intra(const char *op, u64 caller, int pipe, int flag, const char *library) {
    if (!state->job.is_a5) end("fail", "set_intra_block and wait_intra_block exist on A5 only");
    sync(op, caller, pipe, WITHIN_GROUP, flag, library);
}

void close_stream() {
    finish_write();
    put(state->step_file, state->steps, state->stream.steps * sizeof(Step));
    put(state->stream_file, &state->stream, sizeof(Stream));
    if ((state->total += state->stream.steps) > state->job.most_in_all) end("total");
    __real_memcpy(__data_start, state->statics, _end - __data_start);
    if (state->knows_some) __real_memset(state->known, 0, UB_BYTES);
    for (int &count : state->meetings) count = 0;
    state->is_running = state->knows_some = false;
}

// Those that the job lists, or else the first two, the middle one and the last. Negative after them.
i64 next_wanted() {
    i64 blocks = state->stream.blocks, sample[] = {0, 1, blocks / 2, blocks - 1};
    i64 *wanted = state->job.count ? state->wanted : sample, count = state->job.count ? state->job.count : 4;
    for (i64 last = state->done ? state->stream.block : -1; state->done < count;) {
        if (i64 block = wanted[state->done++]; last < block && block < blocks) return block;
    }
    return -1;
}

void *reserve(u64 bytes) {
    void *start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) end("addresses");
    return start;
}

// With its buffer, so that a signal's handler can write to it without allocating.
FILE *created(const char *name) {
    FILE *file = fopen(name, "w");
    if (!file) _exit(3);
    setvbuf(file, (char *)malloc(1 << 16), _IOFBF, 1 << 16);
    return file;
}

// Before any constructor of the kernel's file.
__attribute__((constructor(101))) void start() {
    state = (State *)calloc(1, sizeof(State));
    Job &job = state->job;
    if (fread(&job, sizeof job, 1, stdin) != 1) _exit(3);
    state->wanted = (i64 *)calloc(job.count + 1, sizeof(i64));
    if (fread(state->wanted, sizeof(i64), job.count, stdin) != (size_t)job.count) _exit(3);
    state->line_file = created("lines"), state->frame_file = created("frames"), state->step_file = created("steps");
    state->stream_file = created("streams"), state->hint_file = created("hints");
    state->ending_file = created("ending");
    for (span = 1ull << 40; (SPACES + job.buffers) * span > 1ull << 45;) span /= 2;
    u64 bytes = (SPACES + job.buffers) * span;
    memory = ((u64)reserve(bytes + ORIGIN) + ORIGIN - 1) / ORIGIN * ORIGIN;
    for (int number = 0; number < job.buffers; ++number) {
        size_t given = job.table_bytes[number];
        if (fread((void *)start_of(SPACES + number), 1, given, stdin) != given) _exit(3);
    }
    memory_bytes = bytes;
    state->steps = (Step *)reserve(job.most_a_stream * sizeof(Step));
    state->statics = (char *)malloc(_end - __data_start);
    state->stream.launch = -1;
    grow();

    state->sizes_file = open("/proc/self/statm", O_RDONLY);
    void *caller;
    backtrace(&caller, 1);  // its first call allocates, which a signal's handler must not
    stack_t spare = {.ss_sp = malloc(1 << 18), .ss_flags = 0, .ss_size = 1 << 18};  // the kernel's may have overflowed
    sigaltstack(&spare, nullptr);
    struct sigaction action = {};
    action.sa_handler = on_signal, action.sa_flags = SA_ONSTACK | SA_RESTART;
    const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE, SIGABRT, SIGPROF};
    for (int number : signals) sigaction(number, &action, nullptr);
    itimerval tick = {{0, 1000000 / TICKS_A_SECOND}, {0, 1000000 / TICKS_A_SECOND}};
    setitimer(ITIMER_PROF, &tick, nullptr);
    atexit([] { end("crash", "calls exit()"); });
}

}  // namespace

int main() {
    fa_call();
    end("done");
}

namespace fa {

void start_launch(i64 blocks) {
    if (state->is_running) end("refuse", "a launch from within a kernel");
    if (blocks < 1) end("fail", "a launch needs at least one block");
    state->stream = {state->stream.launch + 1, blocks};
    state->done = 0;
    __real_memcpy(state->statics, __data_start, _end - __data_start);
}

bool next_block() {
    if (state->is_running) close_stream();
    i64 block = next_wanted();
    if (block < 0) return false;
    block_idx = state->stream.block = block, block_num = state->stream.blocks;
    state->stream.steps = state->stream.asked = state->idle_ticks = 0;
    state->lowest = state->base = state->stack.depth, state->stack.hashes[state->base] = 0;
    return state->is_running = true;
}

void *buffer(int number) { return (void *)start_of(SPACES + number); }
void *pointer(Space space, i64 address) { return (void *)(start_of(space) + (int32_t)address); }

void issue(const Line &line) {
    if (line.dst.rows == 0 || line.dst.cols == 0) return;
    Place places[] = {place_of(line.dst), place_of(line.x), place_of(line.y), place_of(line.z), place_of(line.scratch)};
    finish_write();
    follow_into_ub(places[0], is_supplied(places[1].space, 0, 1) ? places + 1 : nullptr);
    follow_into_ub(places[4], nullptr);
    i64 offset = 0;
    for (Place &place : places) {
        if (place.space < (i64)SPACES) continue;
        offset = place.address, place.address = 0;
        break;
    }
    record({line.op, line.mode, line.mode2, line.options, {}, line.number, places, 5}, CALLER, offset);
}

void bind(const Operand &tile) {
    if (tile.space == GM || !state->is_running) return;
    Place place = place_of(tile);
    intern({.op = "bind", .places = &place, .count = 1}, state->stack, CALLER);
}

void scalar_access(bool writes, const Operand &where) {
    Place place = place_of(where);
    i64 offset = place.address;
    place.address = 0;
    record({.op = writes ? "scalar_write" : "scalar_read", .places = &place, .count = 1}, CALLER, offset);
}

void set_event(Pipe source, Pipe target, int id) { sync("set", CALLER, source, target, id); }
void wait_event(Pipe source, Pipe target, int id) { sync("wait", CALLER, source, target, id); }
void barrier(Pipe pipe) { sync("barrier", CALLER, pipe); }
void send_ffts(Pipe pipe, int mode, int flag, const char *library, int cores) {
    send(CALLER, pipe, mode, flag, library, cores);
}
void wait_ffts(Pipe pipe, int flag, const char *library) { take(CALLER, pipe, flag, library); }
void send_intra(Pipe pipe, int flag, const char *library) { intra("xset", CALLER, pipe, flag, library); }
void wait_intra(Pipe pipe, int flag, const char *library) { intra("xwait", CALLER, pipe, flag, library); }

// Two steps: the first holds the FIFO's address, which may differ from block to block, and the second the index.
void entry(const Fifo &fifo, bool produces, i64 index) {
    Space space = fifo.space == GM && !fifo.address ? NOWHERE : fifo.space;
    Place place = place_of({.space = space, .address = fifo.address});
    i64 offset = place.address;
    place.address = 0;
    Draft draft = {.op = "fifo", .words = fifo.protocol,
                   .integers = {fifo.from_cube, fifo.flag, fifo.credit_flag, fifo.slot_bytes, fifo.slots, produces},
                   .places = &place, .count = 1};
    record(draft, CALLER, offset);
    record({"entry"}, CALLER, index);
}

void fail(const char *words) { end("fail", words); }
void refuse(const char *what) { end("refuse", what); }

i64 block_index() { return state->stream.block; }
i64 block_count() { return state->stream.blocks; }
i64 subblock_index() { return state->job.core == 2; }
i64 subblock_count() { return state->stream.asked |= SUBBLOCK_COUNT, 1 + (state->job.core && state->job.is_mixed); }
i64 core_index() { return state->stream.asked |= CORE_INDEX, state->job.is_on_first_core ? 0 : state->stream.block; }
bool is_mixed() { return state->job.is_mixed; }

}  // namespace fa

void set_flag(int source, int target, int id) { sync("set", CALLER, source, target, id); }
void wait_flag(int source, int target, int id) { sync("wait", CALLER, source, target, id); }
void pipe_barrier(int pipe) { sync("barrier", CALLER, pipe); }
void ffts_cross_core_sync(int pipe, uint64_t message) {
    send(CALLER, pipe, message >> 4 & 3, message >> 8 & 15, "", 0);
}
void wait_flag_dev(int64_t flag) { take(CALLER, S, flag, ""); }
void wait_flag_dev(int pipe, int64_t flag) { take(CALLER, pipe, flag, ""); }
void set_intra_block(int pipe, int64_t flag) { intra("xset", CALLER, pipe, flag, ""); }
void wait_intra_block(int pipe, int64_t flag) { intra("xwait", CALLER, pipe, flag, ""); }
int64_t get_block_idx() { return block_index(); }
int64_t get_block_num() { return block_count(); }
int64_t get_subblockid() { return subblock_index(); }
int64_t get_subblockdim() { return subblock_count(); }
int64_t get_coreid() { return core_index(); }
int64_t get_sys_cnt() { return 0; }

extern "C" {

__attribute__((weak)) int rtGetC2cCtrlAddr(uint64_t *address, uint32_t *bytes) { return *address = *bytes = 0; }
void __assert_fail(const char *condition, const char *, unsigned, const char *) noexcept { end("fail", condition); }

void __tsan_init() {}
void __tsan_func_entry(u64 caller) {
    if (!state) return;
    Stack &stack = state->stack;
    if (stack.depth == MOST_FRAMES - 1) end("crash", "recurses without end");
    stack.hashes[stack.depth + 1] = mixed(stack.hashes[stack.depth], caller);
    stack.calls[++stack.depth] = caller;
}
void __tsan_func_exit() {
    if (state && --state->stack.depth < state->lowest) state->lowest = state->stack.depth;
}
void __tsan_vptr_read(void *) {}
void __tsan_vptr_update(void *, void *) {}
void __tsan_read_range(void *address, size_t bytes) { access(address, bytes, false, CALLER); }
void __tsan_write_range(void *address, size_t bytes) { access(address, bytes, true, CALLER); }

#define ACCESSES(BYTES)                                                                        \
    void __tsan_read##BYTES(void *at) { access(at, BYTES, false, CALLER); }                    \
    void __tsan_write##BYTES(void *at) { access(at, BYTES, true, CALLER); }                    \
    void __tsan_unaligned_read##BYTES(void *at) { access(at, BYTES, false, CALLER); }          \
    void __tsan_unaligned_write##BYTES(void *at) { access(at, BYTES, true, CALLER); }
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)

// The standard library's counts of references. There is one thread.
#define ATOMICS(BITS, TYPE)                                        \
    TYPE __tsan_atomic##BITS##_load(TYPE *at, int) { return *at; } \
    TYPE __tsan_atomic##BITS##_fetch_add(TYPE *at, TYPE more, int) { return (*at += more) - more; }
ATOMICS(32, uint32_t) ATOMICS(64, u64)

// The linker sends the C library's to the first names. Later compilers call the second.
#define COPIES(NAME)                                      \
    void *NAME(void *to, const void *from, size_t bytes) { \
        access(from, bytes, false, CALLER);               \
        access(to, bytes, true, CALLER);                  \
        return __real_memmove(to, from, bytes);           \
    }
#define FILLS(NAME)                                 \
    void *NAME(void *to, int value, size_t bytes) { \
        access(to, bytes, true, CALLER);            \
        return __real_memset(to, value, bytes);     \
    }
COPIES(__wrap_memcpy) COPIES(__wrap_memmove) FILLS(__wrap_memset)
COPIES(__tsan_memcpy) COPIES(__tsan_memmove) FILLS(__tsan_memset)

#define COMPARISONS(BYTES, TYPE)                                             \
    void __sanitizer_cov_trace_cmp##BYTES(TYPE a, TYPE b) { compared(a, b); } \
    void __sanitizer_cov_trace_const_cmp##BYTES(TYPE a, TYPE b) { compared(a, b); }
COMPARISONS(1, uint8_t) COMPARISONS(2, uint16_t) COMPARISONS(4, uint32_t) COMPARISONS(8, u64)
void __sanitizer_cov_trace_cmpf(float a, float b) {
    compared(__builtin_bit_cast(uint32_t, a), __builtin_bit_cast(uint32_t, b));
}
void __sanitizer_cov_trace_cmpd(double a, double b) { __sanitizer_cov_trace_cmpf(a, b); }
void __sanitizer_cov_trace_switch(u64 value, u64 *cases) { compared(value, cases[0] ? cases[1 + cases[0]] : 0); }
void __sanitizer_cov_bool_flag_init(bool *, bool *) {}

}  // extern "C"
