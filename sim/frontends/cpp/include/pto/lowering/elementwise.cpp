#include "operands.hpp"

namespace fa::lower {
namespace {

constexpr const char *UNLIKE = "the valid regions of an elementwise instruction's tiles disagree";

// The vector unit runs through a column-major tile as it lies.
Operand as_it_lies(Tile &tile, i64 rows, i64 cols) {
    Operand matrix = part(tile, rows, cols);
    if (tile.kind_->layout != DN) return matrix;
    return {matrix.space, matrix.type, ND, matrix.address, cols, rows, tile.kind_->rows};
}

// The conversions that wrap unless they are told to saturate.
bool narrows(Type to, Type from) {
    if (to == I16) return from == F32 || from == F16 || from == I32;
    return (from == F16 && (to == I8 || to == U8)) || (from == I64 && to == I32);
}

}  // namespace

void elementwise(const char *op, Tile &dst, Tile &x, Tile *y, Tile *scratch) {
    require(same_region(dst, x) && (!y || same_region(dst, *y)), UNLIKE);
    issue({.op = op, .dst = valid(dst), .x = valid(x), .y = y ? valid(*y) : Operand{}, .scratch = scratch_of(scratch)});
}

void with_number(const char *op, Tile &dst, Tile &x, double number, bool reversed, Tile *scratch) {
    require(same_region(dst, x), UNLIKE);
    if (on_a2a3(dst) && is_integer(dst) && !__builtin_strcmp(op, "divs")) through_scalar_unit();
    const i64 rows = valid_rows(dst), cols = valid_cols(dst);
    issue({.op = op,
           .dst = as_it_lies(dst, rows, cols),
           .x = as_it_lies(x, rows, cols),
           .scratch = scratch_of(scratch),
           .number = number,
           .options = NUMBER,
           .mode = reversed ? "reversed" : ""});
}

// Where only the larger source is valid, it is copied.
void partial(const char *op, Tile &dst, Tile &x, Tile &y) {
    require(same_region(dst, x) || same_region(dst, y),
            "one source of a partial instruction has the destination's valid region");
    Tile &larger = same_region(dst, x) ? x : y;
    const i64 all_rows = valid_rows(dst), all_cols = valid_cols(dst);
    const i64 rows = least(valid_rows(x), valid_rows(y)), cols = least(valid_cols(x), valid_cols(y));
    if (cols < all_cols) {  // a copy cannot start within a block, so all goes first
        issue({.op = "copy", .dst = valid(dst), .x = valid(larger)});
        if (on_a2a3(dst)) barrier(V);
    } else {
        issue({.op = "copy",
               .dst = part(dst, all_rows - rows, cols, rows),
               .x = part(larger, all_rows - rows, cols, rows)});
    }
    issue({.op = op, .dst = part(dst, rows, cols), .x = part(x, rows, cols), .y = part(y, rows, cols)});
}

void convert(Tile &dst, Tile &x, pto::RoundMode mode, const pto::SaturationMode *saturation) {
    static constexpr const char *ROUNDINGS[] = {"rint", "rint", "round", "floor", "ceil", "trunc", "odd"};
    const bool by_default = narrows(dst.kind_->type, x.kind_->type),
               may_wrap = on_a2a3(dst) ? by_default : is_integer(dst);
    const bool wraps = saturation ? may_wrap && *saturation == pto::SaturationMode::OFF : by_default;
    const i64 rows = valid_rows(dst), cols = valid_cols(dst);
    issue({.op = "cvt",
           .dst = as_it_lies(dst, rows, cols),
           .x = as_it_lies(x, rows, cols),
           .mode = ROUNDINGS[int(mode)],
           .mode2 = wraps ? "wraps" : ""});
}

}  // namespace fa::lower
