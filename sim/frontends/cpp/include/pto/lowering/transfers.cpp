// A tensor of more than two dimensions moves as several matrices. `each` gets a part of the tile and its place in
// memory.
#include "operands.hpp"

namespace fa::lower {
namespace {

constexpr const char *DISAGREES = "the tile's valid region and the tensor's shape disagree";

// A copy takes the tile's type, since the library only compares the elements' sizes.
Operand in_memory(Tile &tile, Tensor &tensor, Layout layout, i64 skipped, i64 rows, i64 cols, i64 pitch) {
    const Type type = tile.kind_->space == L0C ? tensor.kind_->type : tile.kind_->type;
    const i64 runs = layout == DN ? cols : rows, length = layout == DN ? rows : cols;
    if (layout != NZ && runs == 1 && pitch < length) pitch = length;
    require(pitch >= (layout == NZ ? rows : length), "the tensor's stride is shorter than its rows");
    const Operand matrix = {GM, type, layout, i64(tensor.pointer_) + skipped * tensor.kind_->element_bytes,
                            0,  0,    pitch,  layout == NZ ? tensor.shape_[4] : 16};
    return resized(matrix, rows, cols);
}

// A contiguous column moves in one burst, however long it is.
Operand as_row(const Operand &column, i64 pitch) {
    return {column.space, column.type, ND, column.address, 1, column.rows, pitch};
}

void each_unboxed(Tile &tile, Tensor &tensor, bool is_checked, auto each) {
    const auto *shape = tensor.shape_, *stride = tensor.stride_;
    const bool by_rows = uncompacted(tile).layout == ND;
    const i64 length = by_rows ? valid_cols(tile) : valid_rows(tile), runs = shape[by_rows ? 3 : 4];
    if (is_checked) {
        const i64 all_runs = by_rows ? valid_rows(tile) : valid_cols(tile);
        require(length == shape[by_rows ? 4 : 3] && all_runs == shape[0] * shape[1] * shape[2] * runs, DISAGREES);
    }
    i64 done = 0;
    for (i64 i = 0; i < shape[0]; ++i)
        for (i64 j = 0; j < shape[1]; ++j)
            for (i64 k = 0; k < shape[2]; ++k, done += runs) {
                const i64 skipped = i * stride[0] + j * stride[1] + k * stride[2];
                if (by_rows)
                    each(part(tile, runs, length, done, 0),
                         in_memory(tile, tensor, ND, skipped, runs, length, stride[3]));
                else
                    each(part(tile, length, runs, 0, done),
                         in_memory(tile, tensor, DN, skipped, length, runs, stride[4]));
            }
}

void each_in_strips(Tile &tile, Tensor &tensor, auto each) {
    const auto *shape = tensor.shape_, *stride = tensor.stride_;
    const i64 rows = shape[2] * shape[3], cols = shape[1] * shape[4];
    require(valid_rows(tile) == rows && valid_cols(tile) == shape[0] * cols, DISAGREES);
    for (i64 i = 0; i < shape[0]; ++i) {
        const i64 pitch = shape[1] == 1 ? rows : stride[1] / shape[4];
        each(part(tile, rows, cols, 0, i * cols), in_memory(tile, tensor, NZ, i * stride[0], rows, cols, pitch));
    }
}

// Into L1 the tensor's shape decides how much moves, and out of L0C it must be the tile's.
void each_reboxed(Tile &tile, Tensor &tensor, auto each) {
    const auto *shape = tensor.shape_;
    const bool by_rows = tensor.kind_->layout == pto::Layout::ND;
    require(shape[0] * shape[1] * shape[2] == 1, "a tensor whose layout changes on the way has only two dimensions");
    require(tile.kind_->space != L0C || (valid_rows(tile) == shape[3] && valid_cols(tile) == shape[4]), DISAGREES);
    require(shape[3] <= tile.kind_->rows && shape[4] <= tile.kind_->cols, DISAGREES);
    const i64 rows = on_a2a3(tile) || by_rows ? shape[3] : valid_rows(tile),
              cols = on_a2a3(tile) ? shape[4] : valid_cols(tile);
    each(part(tile, rows, cols),
         in_memory(tile, tensor, by_rows ? ND : DN, 0, rows, cols, tensor.stride_[by_rows ? 3 : 4]));
}

void each_matrix(Tile &tile, Tensor &tensor, bool is_checked, auto each) {
    if (tensor.kind_->layout > pto::Layout::NZ) refuse("a tensor whose layout is not ND, DN or NZ");
    if (!valid_rows(tile) || !valid_cols(tile)) return;  // generated kernels leave the tail's empty copies in
    for (i64 size : tensor.shape_) require(size > 0, DISAGREES);
    if (tile.kind_->layout == ND || tile.kind_->layout == DN)
        each_unboxed(tile, tensor, is_checked, each);
    else if (tensor.kind_->layout == pto::Layout::NZ)
        each_in_strips(tile, tensor, each);
    else
        each_reboxed(tile, tensor, each);
}

}  // namespace

void load(Tile &dst, Tensor &src) {
    // On the way into strips, the hardware fills the last one with zeros.
    const Layout layout = dst.kind_->layout;
    const bool in_ub = dst.kind_->space == UB,
               into_strips = (layout == NZ || layout == ZN) && src.kind_->layout != pto::Layout::NZ;
    const bool pads = in_ub ? dst.kind_->pad != pto::PadValue::Null : into_strips;
    each_matrix(dst, src, on_a2a3(dst), [&](Operand to, Operand from) {
        if (layout == DN && to.cols == 1) to = as_row(to, dst.kind_->rows), from = as_row(from, from.rows);
        i64 &length = to.layout == DN || to.layout == ZN ? to.rows : to.cols;
        if (!pads || length % per_block(dst) == 0) return issue({.op = "load", .dst = to, .x = from});
        length = round_up(length, per_block(dst));
        issue({.op = "load_padded", .dst = to, .x = from, .number = in_ub ? pad_value(dst) : 0, .options = NUMBER});
    });
}

void store(Tensor &dst, Tile &src, const Drain &how) {
    if (src.kind_->space == L1) refuse("TSTORE from L1");
    each_matrix(src, dst, true, [&](const Operand &from, const Operand &to) {
        issue(drained({.op = "store", .dst = to, .x = from},
                      src.kind_->space == L0C ? how : Drain{.atomic = how.atomic}));
    });
}

}  // namespace fa::lower
