// SYNCALL, where all cores meet, and TSYNC_CVID, where a core group learns its number.
#pragma once
#include <pto/protocols/messages.hpp>

namespace pto {
namespace standin {

// `cores` is how many of this kind the barrier counts, or 0 for those of the launch.
inline void meet_own_kind(int cores) {
    const int flag = is_cube_build ? SYNC_AIC_FLAG : SYNC_AIV_ONLY_ALL;
    fa::send_ffts(is_cube_build ? fa::FIX : fa::MTE3, C_ALL_CORE_SYNC, flag, "SYNCALL", cores);
    fa::wait_ffts(fa::S, flag, "SYNCALL");
}

inline void meet(SyncCoreType who, int cores) {
    fa::barrier(fa::ALL);
    if (who != SyncCoreType::Mix) {
        if (is_cube_build == (who == SyncCoreType::AICOnly)) meet_own_kind(cores);
    } else if (is_cube_build) {  // each cube speaks for its vector cores
        await_peers(fa::S, SYNC_AIV_FLAG, true, "SYNCALL");
        meet_own_kind(cores);
        tell_peers(on_a5 ? fa::S : fa::MTE3, SYNC_AIC_AIV_FLAG, true, "SYNCALL");
    } else {
        tell_peers(fa::MTE3, SYNC_AIV_FLAG, true, "SYNCALL");
        await_peers(fa::S, SYNC_AIC_AIV_FLAG, true, "SYNCALL");
    }
}

}  // namespace standin

template <SyncCoreType Who = SyncCoreType::AIVOnly> void SYNCALL() { standin::meet(Who, 0); }

// The soft form polls a counter in memory. It orders what the hard form does, and is recorded as that.
template <SyncAllMode Mode, SyncCoreType Who = SyncCoreType::AIVOnly, class Workspace>
    requires is_global_data_v<Workspace>
void SYNCALL(Workspace &, int32_t cores = 0) {
    if (Mode == SyncAllMode::Hard) return standin::meet(Who, 0);
    constexpr int in_a_group = Who == SyncCoreType::Mix ? 3 : 1;
    if (cores % in_a_group) fa::refuse("a soft SYNCALL of mixed cores that counts no whole number of core groups");
    standin::meet(Who, cores ? cores / in_a_group : fa::block_count());
    fa::barrier(fa::ALL);
}

enum CVCommFftsEvent : uint16_t { CV_COMM_CTRL = 12, CV_COMM_RSVD_13, CV_COMM_RSVD_14, CV_COMM_RSVD_15 };
constexpr int kCvCommSlotBytes = 512, kCvMaxCores = 25;

// A2/A3's cube sends the number through memory. Only the flag that announces it is recorded.
template <int SlotBytes = kCvCommSlotBytes, int MostCores = kCvMaxCores>
int TSYNC_CVID(int, uint8_t *mailbox) {
    static_assert(standin::on_a5 || MostCores > 0, "TSYNC_CVID needs a positive number of cores");
    if (!standin::on_a5) {
        if (!mailbox) fa::fail("TSYNC_CVID needs a buffer to send the core's number through");
        if (standin::is_cube_build) standin::tell_peers(fa::MTE2, CV_COMM_CTRL, true, "TSYNC_CVID");
        else standin::await_peers(fa::S, CV_COMM_CTRL, true, "TSYNC_CVID");
    }
    return fa::core_index();
}

}  // namespace pto
