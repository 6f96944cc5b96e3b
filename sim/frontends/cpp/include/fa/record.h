// What the stand-in library says to the recorder. Nothing here judges: Python does, in sim/frontends/cpp.
#pragma once

namespace fa {

using i64 = long long;

// lines.py lists these three in the same order.
enum Space : unsigned char { NOWHERE, GM, L1, L0A, L0B, L0C, UB, BIAS_TABLE, SCALE_TABLE };
enum Type : unsigned char { F32, F16, BF16, F8E4M3, I8, U8, I16, U16, I32, U32, I64, U64, OTHER_TYPE };
enum Layout : unsigned char { ND, DN, NZ, ZN, ZZ, NN };

// A matrix, as sim.program.instructions.Operand has it.
struct Operand {
    Space space = NOWHERE;
    Type type = F32;
    Layout layout = ND;
    i64 address = 0;  // in GM the pointer's value. On chip a byte offset, or the value of a `pointer`
    i64 rows = 0, cols = 0, pitch = 0;
    i64 strip = 16;
};

enum Option : unsigned {
    NUMBER = 1,  // the line has one
    INIT = 2,
    FINAL = 4,
    RELU = 8,
    ADDS = 16,
    UNIT_FLAG = 32,  // an mmad, or a store or move from L0C, that names a phase
};

// One instruction: a row of sim.program.operations. Fixpipe's mode follows from the types, the number and the scales.
// Every `const char *` in this file must be a literal, since lines are told apart by those pointers.
struct Line {
    const char *op;
    Operand dst, x = {}, y = {}, z = {};  // the sources that are NOWHERE are left out
    Operand scratch = {};                 // left out where the row has none
    double number = 0;
    unsigned options = 0;
    const char *mode = "", *mode2 = "";  // each holds words with spaces between them
};

void issue(const Line &line);  // one with an empty `dst` is dropped
void bind(const Operand &tile);  // TASSIGN, with the tile's whole extent. The line of source names the buffer
void *pointer(Space space, i64 address);  // on-chip memory for the scalar unit. Accesses record themselves
void scalar_access(bool writes, const Operand &where);  // records one that touches no memory of the host

enum Pipe : unsigned char { S, V, M, MTE1, MTE2, MTE3, ALL, FIX };

void set_event(Pipe source, Pipe target, int id);
void wait_event(Pipe source, Pipe target, int id);
void barrier(Pipe pipe);

// `library` names the library's call that issues the flag, and is empty for the kernel's own.
// An FFTS message has the modes 0 (all cores of a kind), 1 (the two vector cores) and 2 (a cube and its vector cores).
void send_ffts(Pipe pipe, int mode, int flag, const char *library = "", int cores = 0);
void wait_ffts(Pipe pipe, int flag, const char *library = "");
void send_intra(Pipe pipe, int flag, const char *library = "");  // A5: the cube adds 16 to reach vec1
void wait_intra(Pipe pipe, int flag, const char *library = "");

struct Fifo {
    const char *protocol;  // "TPipe"
    bool from_cube;
    int flag, credit_flag;
    Space space = NOWHERE;  // if the protocol only signals
    i64 address = 0, slot_bytes = 0;
    int slots = 0;
};

// This core turns to an entry, which numbers the tile of the stage that it is in. The index is -1 if none is known.
void entry(const Fifo &fifo, bool produces, i64 index);

[[noreturn]] void fail(const char *words);    // an assertion at run time: the verdict is `rejected`
[[noreturn]] void refuse(const char *what);   // "FILE:LINE: cannot follow WHAT"

i64 block_index();
i64 block_count();
i64 subblock_index();
i64 subblock_count();
i64 core_index();  // the block's number, so that a core's workspace stays private. L2's estimate folds it
bool is_mixed();   // whether the launch has both kinds of core

}  // namespace fa
