// A view of global memory in five dimensions.
#pragma once
#include <pto/common/elements.hpp>
#include <pto/lowering/calls.hpp>

namespace pto {
namespace standin {

// Its constructors take all five numbers, or only the DYNAMIC ones.
template <int64_t... Fixed> struct Dimensions {
    static constexpr int64_t fixed[5] = {Fixed...};
    union {
        int64_t shape[5], stride[5];
    };

    Dimensions() { fa::lower::set_dimensions(shape, fixed, 5, 1, 1, 1, 1, 1); }
    Dimensions(int64_t a) { give<1>(a); }
    Dimensions(int64_t a, int64_t b) { give<2>(a, b); }
    Dimensions(int64_t a, int64_t b, int64_t c) { give<3>(a, b, c); }
    Dimensions(int64_t a, int64_t b, int64_t c, int64_t d) { give<4>(a, b, c, d); }
    Dimensions(int64_t a, int64_t b, int64_t c, int64_t d, int64_t e) {
        fa::lower::set_dimensions(shape, fixed, 5, a, b, c, d, e);
    }

private:
    template <int Count> void give(int64_t a, int64_t b = 0, int64_t c = 0, int64_t d = 0) {
        static_assert(((Fixed == DYNAMIC) + ...) == Count,
                      "a Shape or Stride takes five numbers, or one for each DYNAMIC");
        fa::lower::set_dimensions(shape, fixed, Count, a, b, c, d, 0);
    }
};

constexpr int64_t known_product(int64_t a, int64_t b) { return a == DYNAMIC || b == DYNAMIC ? DYNAMIC : a * b; }
constexpr int64_t known_quotient(int64_t a, int64_t b) { return a == DYNAMIC ? DYNAMIC : a / b; }
template <class T> constexpr int64_t per_block = BLOCK_BYTE_SIZE / sizeof(T);

}  // namespace standin

template <int64_t A = DYNAMIC, int64_t B = DYNAMIC, int64_t C = DYNAMIC, int64_t D = DYNAMIC, int64_t E = DYNAMIC>
struct Shape : standin::Dimensions<A, B, C, D, E> {
    static constexpr int64_t staticShape[5] = {A, B, C, D, E};
    using standin::Dimensions<A, B, C, D, E>::Dimensions;
};

template <int64_t A = DYNAMIC, int64_t B = DYNAMIC, int64_t C = DYNAMIC, int64_t D = DYNAMIC, int64_t E = DYNAMIC>
struct Stride : standin::Dimensions<A, B, C, D, E> {
    static constexpr int64_t staticStride[5] = {A, B, C, D, E};
    using standin::Dimensions<A, B, C, D, E>::Dimensions;
};

template <class... Numbers> Shape(int64_t, Numbers...) -> Shape<>;
template <class... Numbers> Stride(int64_t, Numbers...) -> Stride<>;

// The shape of a matrix.
template <class T, int64_t Rows = DYNAMIC, int64_t Cols = DYNAMIC, Layout = Layout::ND>
struct TileShape2D : Shape<1, 1, 1, Rows, Cols> {
    using TileShape2D::Shape::Shape;
    TileShape2D() = default;
    TileShape2D(int64_t rows, int64_t cols) : TileShape2D::Shape(1, 1, 1, rows, cols) {}
};

template <class T, int64_t Rows, int64_t Cols>
struct TileShape2D<T, Rows, Cols, Layout::NZ> : Shape<1, standin::known_quotient(Cols, standin::per_block<T>),
                                                      standin::known_quotient(Rows, 16), 16, standin::per_block<T>> {
    static constexpr int C0Size = standin::per_block<T>;
    static_assert((Rows == DYNAMIC || Rows % 16 == 0) && (Cols == DYNAMIC || Cols % C0Size == 0),
                  "an NZ tensor is whole fractals");
    using TileShape2D::Shape::Shape;
    TileShape2D() = default;
    TileShape2D(int64_t rows, int64_t cols) : TileShape2D::Shape(1, cols / C0Size, rows / 16, 16, C0Size) {}
};

// The strides of a dense matrix.
template <class T, int64_t Rows = DYNAMIC, int64_t Cols = DYNAMIC, Layout L = Layout::ND>
struct BaseShape2D
    : Stride<standin::known_product(Rows, Cols), standin::known_product(Rows, Cols), standin::known_product(Rows, Cols),
             L == Layout::DN ? 1 : Cols, L == Layout::DN ? Rows : 1> {
    using BaseShape2D::Stride::Stride;
    BaseShape2D() = default;
    BaseShape2D(int64_t rows, int64_t cols) : BaseShape2D::Stride(rows * cols, rows * cols, rows * cols, cols, rows) {}
};

template <class T, int64_t Rows, int64_t Cols>
struct BaseShape2D<T, Rows, Cols, Layout::NZ>
    : Stride<standin::known_product(Rows, Cols), standin::known_product(Rows, standin::per_block<T>),
             16 * standin::per_block<T>, standin::per_block<T>, 1> {
    static constexpr int C0Size = standin::per_block<T>;
    using BaseShape2D::Stride::Stride;
    BaseShape2D() = default;
    BaseShape2D(int64_t rows, int64_t cols) : BaseShape2D::Stride(rows * cols, rows * C0Size, 16 * C0Size, C0Size, 1) {}
};

template <class T> using remove_gm_t = std::remove_cv_t<T>;

template <class Element, class ShapeType, class StrideType, Layout L = Layout::ND>
struct GlobalTensor : standin::TensorState {
    using Shape = ShapeType;
    using Stride = StrideType;
    using DType = remove_gm_t<Element>;
    using RawDType = DType;
    static constexpr Layout layout = L;
    static constexpr auto &staticShape = Shape::staticShape;
    static constexpr auto &staticStride = Stride::staticStride;
    static constexpr standin::TensorKind kind = {standin::type_of<DType>, sizeof(DType), L, staticShape, staticStride};

    GlobalTensor(DType *data = nullptr) { fa::lower::describe(*this, kind, data, nullptr, nullptr); }
    GlobalTensor(DType *data, const Shape &shape) { fa::lower::describe(*this, kind, data, shape.shape, nullptr); }
    GlobalTensor(DType *data, const Shape &shape, const Stride &stride) {
        fa::lower::describe(*this, kind, data, shape.shape, stride.stride);
    }

    DType *data() const { return static_cast<DType *>(pointer_); }
    int64_t GetShape(int dim) const { return dim >= 0 && dim < 5 ? shape_[dim] : -1; }
    int64_t GetStride(int dim) const { return dim >= 0 && dim < 5 ? stride_[dim] : -1; }

    template <int Dim> static constexpr int64_t GetShape() {
        static_assert(staticShape[Dim] != DYNAMIC, "GetShape<dim>() is for a dimension that is not DYNAMIC");
        return staticShape[Dim];
    }
    template <int Dim> static constexpr int64_t GetStride() {
        static_assert(staticStride[Dim] != DYNAMIC, "GetStride<dim>() is for a dimension that is not DYNAMIC");
        return staticStride[Dim];
    }
    template <int... Dims> void SetShape(auto... sizes) {
        static_assert(((staticShape[Dims] == DYNAMIC) && ...), "SetShape is for DYNAMIC dimensions");
        ((shape_[Dims] = sizes), ...);
    }
    template <int... Dims> void SetStride(auto... steps) {
        static_assert(((staticStride[Dims] == DYNAMIC) && ...), "SetStride is for DYNAMIC dimensions");
        ((stride_[Dims] = steps), ...);
    }
};

template <class T> constexpr bool is_global_data_v = __is_base_of(standin::TensorState, T);
template <class T> struct is_global : std::bool_constant<is_global_data_v<T>> {};

}  // namespace pto
