#include "operands.hpp"

namespace fa::lower {
namespace {

void pad(Tile &tile, i64 row, i64 col, i64 end_row, i64 end_col) {
    if (row >= end_row || col >= end_col) return;
    issue({.op = "pad",
           .dst = part(tile, end_row - row, end_col - col, row, col),
           .number = pad_value(tile),
           .options = NUMBER});
}

}  // namespace

void fill(Tile &dst, double number) {
    issue({.op = "fill", .dst = dst.kind_->space == L1 ? whole(dst) : valid(dst), .number = number, .options = NUMBER});
}

void pad_vector(Tile &dst, Tile &src, bool copies) {
    if (!valid_rows(dst) || !valid_cols(dst)) return;
    // A source with the same pad value is taken to have had its rows filled to 32 bytes by its load.
    const bool is_half_done = on_a2a3(dst) && dst.kind_->pad == src.kind_->pad;
    const i64 rows = valid_rows(src), cols = round_up(valid_cols(src), is_half_done ? per_block(src) : 1);
    if (copies && (dst.pointer_ != src.pointer_ || dst.kind_->cols != src.kind_->cols))
        issue({.op = "copy", .dst = part(dst, rows, cols), .x = typed_as(part(src, rows, cols), dst)});
    if (on_a2a3(dst) && !is_half_done && dst.kind_->element_bytes == 1) pass(V, S);
    if (on_a2a3(dst)) barrier(V);  // the library has one even if there is nothing to pad
    pad(dst, 0, cols, rows, dst.kind_->cols);
    pad(dst, rows, 0, valid_rows(dst), dst.kind_->cols);
}

void pad_matrix(Tile &tile) {
    const i64 cols = round_up(valid_cols(tile), per_block(tile));
    pad(tile, valid_rows(tile), 0, tile.kind_->rows, cols);
    pad(tile, 0, cols, tile.kind_->rows, tile.kind_->cols);
}

void triangle(Tile &dst, bool upper, int diagonal) {
    issue({.op = upper ? "tri" : "tril", .dst = valid(dst), .number = double(diagonal), .options = NUMBER});
}

void count_from(Tile &dst, double start, bool down, Tile *scratch) {
    issue({.op = scratch ? "varange" : "arange",
           .dst = valid(dst),
           .scratch = scratch_of(scratch),
           .number = start,
           .options = NUMBER,
           .mode = down ? "down" : ""});
}

}  // namespace fa::lower
