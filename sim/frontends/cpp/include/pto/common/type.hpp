// The library's enumerations, with its values.
#pragma once
#include <type_traits>

#include <pto/common/arch_macro.hpp>
#include <pto/common/debug.h>
#include <pto/common/numbers.hpp>

#define OP_NAME(name)
#define OP_TYPE(name)
#define PTO_SYNCALL_AIV_KERNEL_META(...)
#define PTO_SYNCALL_AIC_KERNEL_META(...)
#define PTO_SYNCALL_MIX_AIC_KERNEL_META(...)

// Fixpipe's conversions, which the vendor's compiler has built in.
enum QuantMode_t {
    NoQuant, F322F16, F322BF16, DEQF16, VDEQF16, REQ8, VREQ8, SHIFTS322S16, VSHIFTS322S16, QS322BF16_PRE,
    VQS322BF16_PRE, QF322B8_PRE, VQF322B8_PRE, QF322F16_PRE, VQF322F16_PRE, QF322BF16_PRE, VQF322BF16_PRE,
    QF322F32_PRE, VQF322F32_PRE, QF322FP8_PRE, VQF322FP8_PRE, QF322HIF8_PRE, VQF322HIF8_PRE
};

namespace pto {

using ::QuantMode_t;

enum class TileType { Vec, Mat, Left, Right, Acc, Bias, Scaling, ScaleLeft, ScaleRight, Ctrl };
enum class BLayout { RowMajor, ColMajor };
enum class SLayout { NoneBox, RowMajor, ColMajor };
enum class CompactMode { Null, Normal, RowPlusOne, RowAlignedPadding };
enum class PadValue : uint64_t { Null, Zero, Max, Min, CustomBase = uint64_t{1} << 32 };
enum class TileLayoutCustom : uint8_t { ND, DN, NZ, ZN, ZZ, NONE };
enum class Layout {
    ND, DN, NZ, SCALE, MX_A_ND, MX_A_DN, MX_A_ZZ, MX_B_ND, MX_B_DN, MX_B_NN, HIF4_A_ZZ, HIF4_B_NN,
    NC1HWC0, GNC1HWC0, NCHW, GNCHW, NHWC, NDC1HWC0, NCDHW, FRACTAL_Z, FRACTAL_Z_S16S8, FRACTAL_Z_3D, MAX
};
namespace GlobalTensorDim {
constexpr int DIM_0 = 0, DIM_1 = 1, DIM_2 = 2, DIM_3 = 3, DIM_4 = 4, TOTAL_DIM = 5;
}

// Options of the cube and of Fixpipe.
enum class AccPhase : uint8_t { Unspecified, Unknown = Unspecified, Partial = 2, Final };
enum class STPhase : uint8_t { Unspecified, Partial = 2, Final };
enum class AccToVecMode : uint8_t { SingleModeVec0, SingleModeVec1, DualModeSplitM, DualModeSplitN };
enum class ReluPreMode : uint8_t { NoRelu, NormalRelu };
enum class AtomicType : uint8_t { AtomicNone, AtomicAdd };
#define TINSERT_MODE_DEFINED
enum class TInsertMode : uint8_t {
    NZ, NZ_PLUS_1, SPLIT2, SPLIT4, SPLIT2_NZ_PLUS_1 = SPLIT2, SPLIT4_NZ_PLUS_1 = SPLIT4
};

// Options of the vector unit.
enum class CmpMode : uint8_t { EQ, NE, LT, LE, GT, GE };
enum class MaskPattern : uint8_t { P0101 = 1, P1010, P0001, P0010, P0100, P1000, P1111 };
enum class RoundMode : uint8_t { CAST_NONE, CAST_RINT, CAST_ROUND, CAST_FLOOR, CAST_CEIL, CAST_TRUNC, CAST_ODD };
enum class SaturationMode : uint8_t { ON, OFF };
enum class TFillPadMode : uint8_t { Normal, InPlace, Expand };
enum class GatherAxis : uint8_t { GATHER_ROW, GATHER_COL };
enum class PrintFormat : uint8_t { Width8_Precision4, Width8_Precision2, Width10_Precision6 };
enum VFImplKind : unsigned {
    VFIMPL_DEFAULT, VFIMPL_1D_NO_POST_UPDATE, VFIMPL_2D_NO_POST_UPDATE, VFIMPL_1D_POST_UPDATE, VFIMPL_2D_POST_UPDATE
};
#define FA_ALGORITHM(of) enum class of##Algorithm : uint8_t { DEFAULT, HIGH_PRECISION };
FA_ALGORITHM(Div) FA_ALGORITHM(Exp) FA_ALGORITHM(Fmod) FA_ALGORITHM(FmodS) FA_ALGORITHM(Log) FA_ALGORITHM(Pow)
FA_ALGORITHM(Recip) FA_ALGORITHM(Rem) FA_ALGORITHM(RemS) FA_ALGORITHM(Rsqrt) FA_ALGORITHM(Sqrt)
#undef FA_ALGORITHM

// Options of instructions that are refused, so that a kernel gets as far as the refusal.
enum class Coalesce : uint8_t { Row, Elem };
enum class GatherOOB : uint8_t { Undefined, Clamp, Wrap, Zero };
enum class ScatterAtomicOp : uint8_t { None, Add, Max, Min };
enum class ScatterAxis : uint8_t { SCATTER_ROW, SCATTER_COL };
enum class ScatterConflict : uint8_t { Last, Default };
enum class ScatterOOB : uint8_t { Undefined, Skip, Clamp, Wrap };
enum class QuantType { MXFP8, MXFP4_E2M1, INT8_SYM, INT8_ASYM };
enum class QuantScaleAlg { OCP, NV };
enum class VecStoreMode { ND, NZ };
enum class HistByte : uint8_t { BYTE_0, BYTE_1, BYTE_2, BYTE_3 };
enum class SetFmatrixMode { FMATRIX_A_AUTO, FMATRIX_B_AUTO, FMATRIX_A_MANUAL, FMATRIX_B_MANUAL };
struct MrgSortExecutedNumList { uint16_t mrgSortList0, mrgSortList1, mrgSortList2, mrgSortList3; };
using TRandomKey = uint32_t[2];
using TRandomCounter = uint32_t[4];

// Barriers across cores.
enum class SyncAllMode : uint8_t { Hard, Soft };
enum class SyncCoreType : uint8_t { AIVOnly, AICOnly, Mix };
constexpr uint16_t SYNC_AIC_FLAG = 11, SYNC_AIV_FLAG = 12, SYNC_AIC_AIV_FLAG = 13, SYNC_AIV_ONLY_ALL = 14;
constexpr uint16_t SYNC_FLAG_ID_MAX = 16;
constexpr int32_t SYNCALL_SOFT_WORKSPACE_INT32 = 16;

}  // namespace pto
