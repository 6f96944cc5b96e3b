// Event<From, To>: an instruction's result sets it, and an instruction that is given it waits.
#pragma once
#include <pto/protocols/messages.hpp>

#define EVENT_ID_MAX 8

namespace pto {

// An operation's pipe is its value divided by 256.
enum class Op : uint16_t {
    SCALAR = PIPE_S << 8, TRESHAPE, TCI, SETFMATRIX, SET_IMG2COL_RPT, SET_IMG2COL_PADDING,
    TSETFMATRIX, TSET_IMG2COL_RPT, TSET_IMG2COL_PADDING,

    VECTOR = PIPE_V << 8, MGATHER_VEC, MSCATTER, TABS, TADD, TADDDEQRELU, TADDRELUCONV, TADDS, TAND, TANDS, TAXPY,
    TCMP, TCMPS, TCOLARGMAX, TCOLARGMIN, TCOLEXPAND, TCOLEXPANDADD, TCOLEXPANDDIV, TCOLEXPANDEXPDIF, TCOLEXPANDMAX,
    TCOLEXPANDMIN, TCOLEXPANDMUL, TCOLEXPANDSUB, TCOLMAX, TCOLMIN, TCOLPROD, TCOLSUM, TCONCAT, TCVT, TDEINTERLEAVE,
    TDEQUANT, TDIV, TDIVS, TEXP, TEXPANDS, TFILLPAD_VEC, TFMOD, TFMODS, TFUSEDMULADD, TFUSEDMULADDRELU, TGATHER,
    TGATHERB, THISTOGRAM, TINTERLEAVE, TLOG, TLRELU, TMAX, TMAXS, TMIN, TMINS, TMOV_V2V, TMRGSORT, TMUL, TMULADDDST,
    TMULS, TNEG, TNOT, TOR, TORS, TPAIRREDUCESUM, TPARTADD, TPARTARGMAX, TPARTARGMIN, TPARTMAX, TPARTMIN, TPARTMUL,
    TPOW, TPOWS, TPRELU, TQUANT, TRANDOM, TRECIP, TRELU, TREM, TREMS, TROWARGMAX, TROWARGMIN, TROWEXPAND,
    TROWEXPANDADD, TROWEXPANDDIV, TROWEXPANDEXPDIF, TROWEXPANDMAX, TROWEXPANDMIN, TROWEXPANDMUL, TROWEXPANDSUB,
    TROWMAX, TROWMIN, TROWPROD, TROWSUM, TRSQRT, TSCATTER, TSEL, TSELS, TSHL, TSHLS, TSHR, TSHRS, TSORT32, TSQRT,
    TSUB, TSUBRELU, TSUBRELUCONV, TSUBS, TTRANS, TTRI, TXOR, TXORS,

    TMATMUL = PIPE_M << 8, TGEMV,
    TEXTRACT_M2LR = PIPE_MTE1 << 8, TIMG2COL, TMOV_M2B, TMOV_M2L, TMOV_M2R,
    TLOAD = PIPE_MTE2 << 8, MGATHER_MAT, TEXPANDS_MAT, TFILLPAD_MAT, TPREFETCH,
    TSTORE_VEC = PIPE_MTE3 << 8, TSTORE_MAT,
    TSTORE_ACC = PIPE_FIX << 8, TEXTRACT_A2M, TEXTRACT_V2M, TINSERT_A2M, TMOV_A2M, TMOV_A2V, TMOV_M2S, TMOV_V2M,
    OP_COUNT = PIPE_ALL << 8,
};

template <Op Operation> constexpr pipe_t GetPipeByOp() { return pipe_t(int(Operation) >> 8); }
template <Op Operation> struct OpPipeEntry { static constexpr pipe_t pipe = GetPipeByOp<Operation>(); };

template <Op Operation> void TSYNC() {
    constexpr pipe_t pipe = GetPipeByOp<Operation>();
    constexpr bool early = FA_REVISION < 202608;
    static_assert(standin::on_a5 ? pipe == PIPE_ALL || pipe == PIPE_MTE3 || (pipe == PIPE_MTE2 && !early)
                                : pipe == PIPE_V || !early,
                  "TSYNC has no barrier for this operation's pipe on this chip");
    pipe_barrier(pipe);
}

template <pipe_t From, pipe_t To> class EventIdCounter {
    static inline int taken = 0;

public:
    static event_t PeekNextId() { return event_t(taken % EVENT_ID_MAX); }
    static event_t GetNextId() { return event_t(taken++ % EVENT_ID_MAX); }
    static void Reset() { taken = 0; }
};

template <Op From, Op To, bool Rotates = true, event_t Id = EVENT_ID0> struct Event : EventBaseTag {
    static constexpr Op srcOp = From, dstOp = To;
    static constexpr pipe_t srcPipe = GetPipeByOp<From>(), dstPipe = GetPipeByOp<To>();
    static constexpr bool isSamePipe = srcPipe == dstPipe;
    static constexpr bool IsCrossCore =
        From == Op::TMOV_A2V ? standin::on_a5 || dstPipe == PIPE_V
                             : (From == Op::TMOV_V2M || From == Op::TEXTRACT_V2M) && (standin::on_a5 || dstPipe == PIPE_MTE1);
    static constexpr uint8_t no_flag = 255;

    static_assert(!(IsCrossCore && Rotates), "an Event between cores cannot choose its own id");
    static_assert(IsCrossCore || (srcPipe != PIPE_ALL && dstPipe != PIPE_ALL), "an Event joins operations that have a pipe");
    static_assert(!isSamePipe || FA_REVISION >= 202608, "an Event joins two different pipes at this revision");

    const event_t token = Rotates ? EventIdCounter<srcPipe, dstPipe>::GetNextId() : Id;

    Event() = default;
    Event(RecordEvent) { Init(); }
    Event &operator=(RecordEvent) { return Init(); }

    Event &InitAddr(uint64_t) {
        static_assert(IsCrossCore || standin::on_a5, "only an Event between cores takes the FFTS address");
        return *this;
    }

    template <uint8_t Flag = no_flag> Event &Init() {
        static_assert(!IsCrossCore || Flag != no_flag, "an Event between cores is set with its flag: Record<FLAG>()");
        if (IsCrossCore) standin::tell_peers(fa::Pipe(srcPipe), Flag);
        else if (!isSamePipe) set_flag(srcPipe, dstPipe, token);
        return *this;
    }
    template <uint8_t Flag = no_flag> Event &Record() { return Init<Flag>(); }

    template <uint8_t Flag = no_flag> Event &Wait() {
        static_assert(!IsCrossCore || Flag != no_flag, "an Event between cores is awaited with its flag: Wait<FLAG>()");
        if (IsCrossCore) standin::await_peers(fa::Pipe(srcPipe), Flag, false);  // the library names the source's pipe
        else if (!isSamePipe) wait_flag(srcPipe, dstPipe, token);
        else if (!standin::on_a5 || srcPipe == PIPE_MTE2 || srcPipe == PIPE_MTE3) pipe_barrier(srcPipe);
        return *this;
    }
};

}  // namespace pto
