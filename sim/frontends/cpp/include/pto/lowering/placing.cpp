#include "operands.hpp"

namespace fa::lower {

void assign(pto::standin::TileState &tile, uint64_t address) {
    tile.pointer_ = pointer(tile.kind_->space, address);
    if (tile.kind_->type != OTHER_TYPE) bind(resized(uncompacted(tile), tile.kind_->rows, tile.kind_->cols));
}

void alias(pto::standin::TileState &tile, Tile &of, int64_t elements) {
    tile.pointer_ = of.pointer_ ? static_cast<char *>(of.pointer_) + elements * of.kind_->element_bytes : nullptr;
}

void set_dimensions(int64_t *to, const int64_t *fixed, int given, int64_t a, int64_t b, int64_t c, int64_t d,
                    int64_t e) {
    const int64_t values[] = {a, b, c, d, e};
    for (int dim = 0, next = 0; dim < 5; ++dim)
        to[dim] = fixed[dim] != pto::DYNAMIC ? fixed[dim] : values[given == 5 ? dim : next++];
}

void describe(pto::standin::TensorState &tensor, const pto::standin::TensorKind &kind, void *data, const int64_t *shape,
              const int64_t *stride) {
    tensor.kind_ = &kind, tensor.pointer_ = data;
    for (int dim = 0; dim < 5; ++dim) {
        tensor.shape_[dim] = kind.shape[dim] != pto::DYNAMIC ? kind.shape[dim] : shape ? shape[dim] : 1;
        tensor.stride_[dim] = kind.stride[dim] != pto::DYNAMIC ? kind.stride[dim] : stride ? stride[dim] : 1;
    }
}

}  // namespace fa::lower
