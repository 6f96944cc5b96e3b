// From tiles to the recorder's operands, and what the library does around several instructions.
#pragma once
#include <pto/lowering/calls.hpp>

namespace fa::lower {

inline void require(bool holds, const char *words) {
    if (!holds) fail(words);
}

inline i64 round_up(i64 size, i64 step) { return (size + step - 1) / step * step; }
inline i64 least(i64 a, i64 b) { return a < b ? a : b; }
inline i64 per_block(Tile &tile) { return pto::BLOCK_BYTE_SIZE / tile.kind_->element_bytes; }
inline bool is_integer(Tile &tile) { return tile.kind_->type >= I8; }
inline bool on_a2a3(Tile &tile) { return !tile.kind_->on_a5; }

inline i64 valid_rows(Tile &tile) {
    require(int(tile.RowMaskInternal) != pto::DYNAMIC, "a tile's valid rows are DYNAMIC, and nothing has set them");
    require(tile.RowMaskInternal <= unsigned(tile.kind_->rows), "a tile has more valid rows than rows");
    return tile.RowMaskInternal;
}

inline i64 valid_cols(Tile &tile) {
    require(int(tile.ColMaskInternal) != pto::DYNAMIC, "a tile's valid columns are DYNAMIC, and nothing has set them");
    require(tile.ColMaskInternal <= unsigned(tile.kind_->cols), "a tile has more valid columns than columns");
    return tile.ColMaskInternal;
}

inline bool same_region(Tile &a, Tile &b) { return valid_rows(a) == valid_rows(b) && valid_cols(a) == valid_cols(b); }

inline bool is_pitched_by_rows(Layout layout) { return layout == DN || layout == NZ || layout == NN; }

inline Operand uncompacted(Tile &tile) {
    const auto &kind = *tile.kind_;
    const bool is_one_run = kind.rows == 1 && kind.space != L0C && (kind.layout == NZ || kind.layout == ZZ);
    const Layout layout = is_one_run ? ND : kind.layout;
    return {kind.space,
            kind.type,
            layout,
            i64(tile.pointer_),
            kind.rows,
            kind.cols,
            is_pitched_by_rows(layout) ? kind.rows : kind.cols,
            is_one_run ? 16 : kind.strip};
}

inline Operand whole(Tile &tile) {
    if (!tile.pointer_) refuse("a tile that TASSIGN has given no address");
    if (tile.kind_->type == OTHER_TYPE)
        refuse("a tile of 4-bit elements, or of an 8-bit float other than float8_e4m3_t");
    Operand all = uncompacted(tile);
    if (tile.kind_->is_compact && all.space != UB && all.space != L1) {
        if (all.layout == NZ) all.pitch = round_up(valid_rows(tile), 16);
        if (all.layout == ZN) all.pitch = round_up(valid_cols(tile), 16);
        if (all.layout == ZZ) all.pitch = round_up(valid_cols(tile), all.strip);
    }
    return all;
}

// A single contiguous column has one spelling: row-major with a pitch of 1.
inline Operand resized(Operand matrix, i64 rows, i64 cols) {
    matrix.rows = rows, matrix.cols = cols;
    if (matrix.layout == DN && cols == 1) matrix.layout = ND, matrix.pitch = 1;
    return matrix;
}

// It may run on past the tile's last byte, as the library lets it, but not fold over onto itself.
inline Operand part(Tile &tile, i64 rows, i64 cols, i64 row = 0, i64 col = 0) {
    Operand matrix = whole(tile);
    const bool pitch_is_rows = is_pitched_by_rows(matrix.layout);
    require(pitch_is_rows ? rows <= matrix.rows : cols <= matrix.cols,
            "the instruction needs a larger tile than it is given");
    const bool turned = matrix.layout == DN || matrix.layout == ZN || matrix.layout == NN;
    const i64 major = turned ? col : row, minor = turned ? row : col;
    i64 skipped = major * matrix.pitch + minor;
    if (matrix.layout != ND && matrix.layout != DN) {
        const bool in_strips = matrix.layout == NZ || matrix.layout == ZN;
        if (matrix.space == UB && minor % matrix.strip)
            refuse("a window of a boxed tile in UB that starts within a fractal");
        require(minor % matrix.strip == 0 && (in_strips || major % 16 == 0),
                "a window of a boxed tile starts at a fractal's edge");
        skipped = in_strips ? minor * matrix.pitch + major * matrix.strip : major * matrix.pitch + minor * 16;
    }
    matrix.address += skipped * tile.kind_->element_bytes;
    return resized(matrix, rows, cols);
}

inline Operand valid(Tile &tile) { return part(tile, valid_rows(tile), valid_cols(tile)); }

// The first elements of a tile, whatever its shape.
inline Operand flat(Tile &tile, i64 count) {
    const Operand all = whole(tile);
    return {all.space, all.type, ND, all.address, 1, count, round_up(count, per_block(tile))};
}

// Kernels need not place a scratch tile that their chip ignores.
inline Operand scratch_of(Tile *tile) {
    return tile && tile->pointer_ ? resized(whole(*tile), tile->kind_->rows, tile->kind_->cols) : Operand{};
}

// For an instruction that only moves bits.
inline Operand typed_as(Operand matrix, Tile &other) {
    matrix.type = other.kind_->type;
    return matrix;
}

inline void pass(Pipe from, Pipe to) { set_event(from, to, 0), wait_event(from, to, 0); }

// On A2/A3 some instructions do their work on the scalar unit, which first waits for V.
inline void through_scalar_unit() { pass(V, S), pass(S, V); }

inline Line drained(Line line, const Drain &how, i64 first_scale = 0) {
    if (how.phase != pto::STPhase::Unspecified) line.options |= UNIT_FLAG;
    if (how.phase == pto::STPhase::Partial)
        line.mode2 = how.word ? "keeps word" : "keeps";
    else if (how.word)
        line.mode2 = "word";
    if (how.relu == pto::ReluPreMode::NormalRelu) line.options |= RELU;
    if (how.atomic == pto::AtomicType::AtomicAdd) line.options |= ADDS;
    if (how.word) line.options |= NUMBER, line.number = *how.word;
    if (how.scales) line.y = part(*how.scales, 1, line.x.cols, 0, first_scale);
    return line;
}

// What an element of the tile's type is padded with.
inline double pad_value(Tile &tile) {
    const auto &kind = *tile.kind_;
    const bool is_signed = (kind.type - I8) % 2 == 0;
    const int width = 8 * int(least(kind.element_bytes, 4));
    if (pto::isCustomPadValue(kind.pad)) {
        const uint32_t bits = pto::getCustomPadBits(kind.pad);
        if (kind.type == F32) return __builtin_bit_cast(float, bits);
        if (kind.type == BF16) return __builtin_bit_cast(float, bits << 16);
        if (kind.type == F16) return __builtin_bit_cast(half, uint16_t(bits));
        const uint32_t raised = bits << (32 - width);
        return is_signed ? double(int32_t(raised) >> (32 - width)) : double(raised >> (32 - width));
    }
    if (kind.pad <= pto::PadValue::Zero || kind.element_bytes == 8 || kind.type == F8E4M3) return 0;
    const bool is_max = kind.pad == pto::PadValue::Max;
    if (!is_integer(tile)) return is_max ? __builtin_inf() : -__builtin_inf();
    const double span = double(i64{1} << (width - is_signed));
    return is_max ? span - 1 : is_signed ? -span : 0;
}

}  // namespace fa::lower
