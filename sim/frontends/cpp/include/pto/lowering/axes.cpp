#include "operands.hpp"

namespace fa::lower {

void reduce_rows(const char *op, Tile &dst, Tile &x, Tile &scratch) {
    require(valid_rows(x) && valid_cols(x), "a reduction of a tile with no valid region");
    require(valid_rows(dst) == valid_rows(x), "a reduction of rows keeps the number of valid rows");
    if (on_a2a3(x) && is_integer(x)) through_scalar_unit();
    issue({.op = op, .dst = part(dst, valid_rows(x), 1), .x = valid(x), .scratch = scratch_of(&scratch)});
}

void reduce_columns(const char *op, Tile &dst, Tile &x, Tile *scratch) {
    require(valid_cols(dst) == valid_cols(x), "a reduction of columns keeps the number of valid columns");
    if (valid_rows(x))
        issue({.op = op, .dst = part(dst, 1, valid_cols(x)), .x = valid(x), .scratch = scratch_of(scratch)});
}

void with_column(const char *op, Tile &dst, Tile &first, Tile &second, Tile *scratch) {
    const auto fits = [&](Tile &tile) { return tile.kind_->layout == ND && same_region(dst, tile); };
    const bool reversed = fits(second) && (!fits(first) || first.kind_->cols < second.kind_->cols);
    Tile &x = reversed ? second : first, &column = reversed ? first : second;
    require(fits(x), "one source of a row broadcast is row-major and has the destination's valid region");
    require(valid_rows(column) == valid_rows(dst) &&
                valid_cols(column) == (column.kind_->layout == ND ? per_block(column) : 1),
            "a row broadcast takes one ColMajor column, or 32 bytes of each row, with the destination's valid rows");
    issue({.op = op,
           .dst = valid(dst),
           .x = valid(x),
           .y = valid(column),
           .scratch = scratch_of(scratch),
           .mode = reversed ? "reversed" : ""});
}

void with_row(const char *op, Tile &dst, Tile &first, Tile &second) {
    const bool reversed = !same_region(dst, first);
    const i64 rows = valid_rows(dst), cols = valid_cols(dst);
    require(!reversed || same_region(dst, second),
            "one source of a column broadcast has the destination's valid region");
    issue({.op = op,
           .dst = valid(dst),
           .x = part(reversed ? second : first, rows, cols),
           .y = part(reversed ? first : second, 1, cols),
           .mode = reversed ? "reversed" : ""});
}

void spread_column(Tile &dst, Tile &column) {
    const auto &to = *dst.kind_, &from = *column.kind_;
    const bool lies_flat = (from.layout == ND ? from.rows : from.cols) == 1 && from.rows * from.cols == to.rows;
    const bool in_one_step =
        to.is_whole && from.is_whole && lies_flat && to.cols == per_block(dst) && to.element_bytes > 1;
    if (on_a2a3(dst) && in_one_step) {
        Operand values = flat(column, 1);
        values.rows = to.rows, values.pitch = 1;
        return issue({.op = "rowexpand", .dst = valid(dst), .x = values});
    }
    require(valid_rows(dst) == valid_rows(column), "TROWEXPAND keeps the number of valid rows");
    if (on_a2a3(dst)) through_scalar_unit();
    issue({.op = "rowexpand",
           .dst = valid(dst),
           .x = part(column, valid_rows(dst), 1),
           .mode = on_a2a3(dst) ? "scalar" : ""});
}

void spread_row(Tile &dst, Tile &row) {
    issue({.op = "colexpand", .dst = valid(dst), .x = part(row, 1, valid_cols(dst))});
}

}  // namespace fa::lower
