#include "operands.hpp"

namespace fa::lower {
namespace {

// A2/A3 can only test integers of 32 bits for equality, and does so whatever it is asked.
const char *comparison(Tile &x, pto::CmpMode mode) {
    static constexpr const char *NAMES[] = {"eq", "ne", "lt", "le", "gt", "ge"};
    return NAMES[on_a2a3(x) && x.kind_->type == I32 ? 0 : int(mode)];
}

// One bit for each valid element of `values`, whatever the type of the mask's tile.
Operand bits_for(Tile &values, Tile &mask) {
    const i64 pitch = i64{mask.kind_->cols} * mask.kind_->element_bytes, bytes = (valid_cols(values) + 7) / 8;
    require(valid_rows(values) <= mask.kind_->rows && bytes <= pitch, "a mask needs a bit for each valid element");
    return {UB, U8, ND, whole(mask).address, valid_rows(values), bytes, pitch};
}

}  // namespace

void compare(Tile &mask, Tile &x, Tile &y, pto::CmpMode mode, bool first_of_y) {
    require(first_of_y || same_region(x, y), "the valid regions of TCMP's sources disagree");
    if (first_of_y && on_a2a3(x)) pass(V, S), pass(MTE2, S);
    issue({.op = "cmp",
           .dst = bits_for(x, mask),
           .x = valid(x),
           .y = first_of_y ? part(y, 1, 1) : valid(y),
           .mode = comparison(x, mode)});
}

void compare(Tile &mask, Tile &x, double number, pto::CmpMode mode) {
    issue({.op = "cmp",
           .dst = bits_for(x, mask),
           .x = valid(x),
           .number = number,
           .options = NUMBER,
           .mode = comparison(x, mode)});
}

void select(Tile &dst, Tile &mask, Tile &x, Tile *y, double number, Tile *scratch) {
    const i64 rows = valid_rows(dst), cols = valid_cols(dst);
    if (!y && on_a2a3(dst)) pass(S, V);
    const Operand block = scratch && scratch->pointer_ ? flat(*scratch, per_block(*scratch)) : Operand{};
    issue({.op = "select",
           .dst = valid(dst),
           .x = bits_for(dst, mask),
           .y = part(x, rows, cols),
           .z = y ? part(*y, rows, cols) : Operand{},
           .scratch = block,
           .number = number,
           .options = y ? 0u : NUMBER});
}

void gather(Tile &dst, Tile &x, Tile &indices, Tile *scratch) {
    issue({.op = "gather",
           .dst = valid(dst),
           .x = flat(x, i64{x.kind_->rows} * x.kind_->cols),
           .y = part(indices, valid_rows(dst), valid_cols(dst)),
           .scratch = dst.kind_->element_bytes == 2 ? scratch_of(scratch) : Operand{}});
}

void pick(Tile &dst, Tile &x, pto::MaskPattern pattern, pto::GatherAxis axis) {
    static constexpr struct {
        const char *mode;
        i64 first, step;
    } PATTERNS[] = {{"p0101", 0, 2}, {"p1010", 1, 2}, {"p0001", 0, 4}, {"p0010", 1, 4},
                    {"p0100", 2, 4}, {"p1000", 3, 4}, {"p1111", 0, 1}};
    const auto [mode, first, step] = PATTERNS[int(pattern) - 1];
    const auto among = [first = first, step = step](i64 count) { return (count - first + step - 1) / step; };
    if (axis == pto::GatherAxis::GATHER_COL) {
        Operand rows = typed_as(part(x, among(valid_rows(x)), valid_cols(x), first), dst);
        rows.pitch *= step;
        return issue({.op = "copy", .dst = part(dst, rows.rows, rows.cols), .x = rows});
    }
    const i64 count = valid_rows(x) * among(valid_cols(x));  // they are packed, whatever the destination's shape
    issue({.op = "pick", .dst = flat(dst, count), .x = typed_as(valid(x), dst), .mode = mode});
}

}  // namespace fa::lower
