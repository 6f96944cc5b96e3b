// What the instructions' templates call. Each group has its bodies in the .cpp file of its name.
#pragma once
#include <pto/lowering/state.hpp>

namespace fa::lower {

using Tile = const pto::standin::TileState;
using Tensor = const pto::standin::TensorState;
using pto::standin::Drain;

// placing
void assign(pto::standin::TileState &tile, uint64_t address);
void alias(pto::standin::TileState &tile, Tile &of, int64_t elements);
void set_dimensions(int64_t *to, const int64_t *fixed, int given, int64_t, int64_t, int64_t, int64_t, int64_t);
void describe(pto::standin::TensorState &, const pto::standin::TensorKind &, void *, const int64_t *, const int64_t *);

// transfers
void load(Tile &dst, Tensor &src);
void store(Tensor &dst, Tile &src, const Drain &how);

// moves
void move(Tile &dst, Tile &src, const Drain &how);
void extract(Tile &dst, Tile &src, int row, int col, const Drain &how);
void insert(Tile &dst, Tile &src, int row, int col, const Drain &how);
void concatenate(Tile &dst, Tile &left, Tile &right);
void transpose(Tile &dst, Tile &src, Tile &scratch);

// matmul
enum Product { FRESH, ACCUMULATED };
void multiply(Product, bool one_row, pto::AccPhase, Tile &dst, Tile &left, Tile &right, Tile *bias);

// elementwise
void elementwise(const char *op, Tile &dst, Tile &x, Tile *y, Tile *scratch = nullptr);
void with_number(const char *op, Tile &dst, Tile &x, double number, bool reversed = false, Tile *scratch = nullptr);
void partial(const char *op, Tile &dst, Tile &x, Tile &y);
void convert(Tile &dst, Tile &x, pto::RoundMode, const pto::SaturationMode *);

// axes
void reduce_rows(const char *op, Tile &dst, Tile &x, Tile &scratch);
void reduce_columns(const char *op, Tile &dst, Tile &x, Tile *scratch);
void with_column(const char *op, Tile &dst, Tile &first, Tile &second, Tile *scratch);
void with_row(const char *op, Tile &dst, Tile &first, Tile &second);
void spread_column(Tile &dst, Tile &column);
void spread_row(Tile &dst, Tile &row);

// fills
void fill(Tile &dst, double number);
void pad_vector(Tile &dst, Tile &src, bool copies);
void pad_matrix(Tile &tile);
void triangle(Tile &dst, bool upper, int diagonal);
void count_from(Tile &dst, double start, bool down, Tile *scratch);

// choices
void compare(Tile &mask, Tile &x, Tile &y, pto::CmpMode, bool first_of_y);
void compare(Tile &mask, Tile &x, double number, pto::CmpMode);
void select(Tile &dst, Tile &mask, Tile &x, Tile *y, double number, Tile *scratch);
void gather(Tile &dst, Tile &x, Tile &indices, Tile *scratch);
void pick(Tile &dst, Tile &x, pto::MaskPattern, pto::GatherAxis);

}  // namespace fa::lower
