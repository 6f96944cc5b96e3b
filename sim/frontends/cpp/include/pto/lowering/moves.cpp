#include "operands.hpp"

namespace fa::lower {
namespace {

struct Corner {
    i64 row = 0, col = 0;
};

void require_within(Tile &tile, Corner at, Tile &window) {
    require(at.row + valid_rows(window) <= tile.kind_->rows && at.col + valid_cols(window) <= tile.kind_->cols,
            "the window of a TEXTRACT or a TINSERT reaches past the edge of its tile");
}

void from_accumulator(Tile &dst, Corner to, const Operand &src, const Drain &how, i64 first_scale) {
    using enum pto::AccToVecMode;
    const bool by_rows = how.target == DualModeSplitM, by_cols = how.target == DualModeSplitN;
    require(!(by_rows && src.rows % 2) && !(by_cols && src.cols % 2),
            "a move to both vector cores splits an even number of rows or columns");
    const Operand share = part(dst, src.rows >> by_rows, src.cols >> by_cols, to.row, to.col);
    const char *mode = by_cols ? "columns" : how.target == SingleModeVec1 ? "vec1" : "";
    issue(drained({.op = by_rows || by_cols ? "move_split" : "move", .dst = share, .x = src, .mode = mode}, how,
                  first_scale));
}

void copy_window(Tile &dst, Corner to, Tile &src, Corner from, i64 rows, i64 cols, const Drain &how) {
    const Operand source = part(src, rows, cols, from.row, from.col);
    if (source.space == L0C) return from_accumulator(dst, to, source, how, from.col);
    const Operand target = part(dst, rows, cols, to.row, to.col);
    if (source.space == L1)
        return issue({.op = target.space == SCALE_TABLE ? "extract_scales" : "extract", .dst = target, .x = source});
    if (target.space == L1) return issue({.op = "insert", .dst = target, .x = source});
    if (source.layout == ND && target.layout == NZ) return issue({.op = "nd_to_nz", .dst = target, .x = source});
    if ((source.address | target.address) % pto::BLOCK_BYTE_SIZE && (from.col || to.col)) {
        if (rows * cols == 1) return pass(V, S), scalar_access(false, source), scalar_access(true, target), pass(S, V);
        if (!on_a2a3(dst)) refuse("TEXTRACT or TINSERT within UB at a column that is no multiple of 32 bytes");
    }
    const bool same_width = dst.kind_->element_bytes == src.kind_->element_bytes;
    issue({.op = "copy", .dst = target, .x = same_width ? typed_as(source, dst) : source});
}

}  // namespace

void move(Tile &dst, Tile &src, const Drain &how) {
    if (src.kind_->space == UB && dst.kind_->space == UB)
        return copy_window(dst, {}, src, {}, least(valid_rows(dst), valid_rows(src)),
                           least(valid_cols(dst), valid_cols(src)), how);
    Tile &measure = src.kind_->space == L0C ? src : dst;
    copy_window(dst, {}, src, {}, valid_rows(measure), valid_cols(measure), how);
}

void extract(Tile &dst, Tile &src, int row, int col, const Drain &how) {
    require_within(src, {row, col}, dst);
    copy_window(dst, {}, src, {row, col}, valid_rows(dst), valid_cols(dst), how);
}

void insert(Tile &dst, Tile &src, int row, int col, const Drain &how) {
    if (src.kind_->space == UB && src.kind_->layout == NZ && dst.kind_->layout == ZN) {
        // The strips are written as they are, so the destination holds the transpose.
        auto kind = *dst.kind_;
        kind.layout = NZ, kind.rows = dst.kind_->cols, kind.cols = dst.kind_->rows;
        return insert({&kind, dst.pointer_, dst.ColMaskInternal, dst.RowMaskInternal}, src, row, col, how);
    }
    if (how.target < pto::AccToVecMode::DualModeSplitM) require_within(dst, {row, col}, src);
    copy_window(dst, {row, col}, src, {}, valid_rows(src), valid_cols(src), how);
}

void concatenate(Tile &dst, Tile &left, Tile &right) {
    require(valid_rows(left) == valid_rows(dst) && valid_rows(right) == valid_rows(dst),
            "TCONCAT keeps the number of valid rows");
    if (valid_cols(left) % per_block(left)) refuse("TCONCAT at a column that is no multiple of 32 bytes");
    insert(dst, left, 0, 0, {});
    insert(dst, right, 0, valid_cols(left), {});
}

void transpose(Tile &dst, Tile &src, Tile &scratch) {
    const bool in_whole_blocks = dst.kind_->cols % (dst.kind_->element_bytes == 1 ? 32 : 16) == 0;
    if (on_a2a3(dst) && !in_whole_blocks) through_scalar_unit();
    issue({.op = "transpose",
           .dst = part(dst, valid_cols(src), valid_rows(src)),
           .x = typed_as(valid(src), dst),
           .scratch = scratch_of(&scratch)});
}

}  // namespace fa::lower
