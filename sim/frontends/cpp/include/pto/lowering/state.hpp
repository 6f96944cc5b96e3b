// Tiles and tensors without their templates, so that the work on them is compiled once and not in every build.
#pragma once
#include <pto/common/constants.hpp>

namespace pto::standin {

struct TileKind {
    fa::Space space;
    fa::Type type;
    fa::Layout layout;
    int element_bytes, rows, cols, strip;
    PadValue pad;
    bool is_compact;  // its pitch follows the valid region
    bool is_whole;    // the type says that all of it is valid
    bool on_a5;
};

struct TileState {
    const TileKind *kind_;
    void *pointer_;
    unsigned RowMaskInternal, ColMaskInternal;  // the valid region
};

struct TensorKind {
    fa::Type type;
    int element_bytes;
    Layout layout;
    const int64_t *shape, *stride;  // DYNAMIC where the object decides
};

struct TensorState {
    const TensorKind *kind_;
    void *pointer_;
    int64_t shape_[5], stride_[5];
};

// How a result leaves L0C. Only `atomic` applies to other stores.
struct Drain {
    STPhase phase = STPhase::Unspecified;
    ReluPreMode relu = ReluPreMode::NoRelu;
    AccToVecMode target = AccToVecMode::SingleModeVec0;
    AtomicType atomic = AtomicType::AtomicNone;
    const uint64_t *word = nullptr;     // one scale for all
    const TileState *scales = nullptr;  // or one for each column
};

}  // namespace pto::standin
