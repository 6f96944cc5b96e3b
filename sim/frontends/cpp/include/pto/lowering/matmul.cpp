#include "operands.hpp"

namespace fa::lower {

void multiply(Product product, bool one_row, pto::AccPhase phase, Tile &dst, Tile &left, Tile &right, Tile *bias) {
    const i64 m = one_row ? 1 : valid_rows(left), k = one_row ? valid_rows(right) : valid_cols(left),
              n = valid_cols(right);
    require(m && k && n && m < 4096 && k < 4096 && n < 4096, "a matmul's m, k and n are 1 to 4095");
    const unsigned options = (product == FRESH ? INIT : 0u) | (phase == pto::AccPhase::Final ? FINAL : 0u) |
                             (phase == pto::AccPhase::Unspecified ? 0u : UNIT_FLAG);
    issue({.op = "mmad",
           .dst = part(dst, m, n),
           .x = part(left, m, k),
           .y = part(right, k, n),
           .z = bias ? part(*bias, 1, n) : Operand{},
           .options = options});
}

}  // namespace fa::lower
