// FFTS messages. The library has several names for the same few things.
#pragma once

namespace pto {

enum CVSyncMode : uint16_t { C_ALL_CORE_SYNC, V_ALL_CORE_SYNC = 0, V_SUBCORES_SYNC, CV_CORE_SYNC };
enum TSyncCVMode : uint8_t { CUBE_ALL_CORE_SYNC, VEC_ALL_CORE_SYNC = 0, VEC_SUBCORES_SYNC, CV_CORES_SYNC };
#define FFTS_MODE_VAL 2

constexpr uint16_t getFFTSMsg(uint16_t mode, uint16_t flag, uint16_t count = 1) {
    return flag % 16 << 8 | mode % 4 << 4 | count % 16;
}
constexpr uint16_t _getFFTSMsg(CVSyncMode mode, uint16_t flag, uint16_t count = 1) {
    return getFFTSMsg(mode, flag, count);
}

namespace standin {

#ifdef __DAV_CUBE__
constexpr bool is_cube_build = true;
#else
constexpr bool is_cube_build = false;
#endif

constexpr int flag_count = 16;

// Between a cube and its vector cores. A5 joins two cores at a time, so its cube says everything twice.
inline void tell_peers(fa::Pipe pipe, int flag, bool both = true, const char *library = "") {
    if (!on_a5) return fa::send_ffts(pipe, CV_CORE_SYNC, flag % flag_count, library);
    fa::send_intra(pipe, flag, library);
    if (is_cube_build && both) fa::send_intra(pipe, flag + flag_count, library);
}

// On A2/A3 a wait holds the scalar unit, whichever pipe needs it.
inline void await_peers(fa::Pipe pipe, int flag, bool both = true, const char *library = "") {
    if (!on_a5) return fa::wait_ffts(fa::S, flag, library);
    fa::wait_intra(pipe, flag, library);
    if (is_cube_build && both) fa::wait_intra(pipe, flag + flag_count, library);
}

}  // namespace standin
}  // namespace pto
