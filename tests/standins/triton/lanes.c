// Intrinsics that move values between the lanes of a wave, as AMD's CDNA instruction set manuals describe them.
#include "waves.h"

#define NO_LANE (-1)

static int first_active(wave_calls lanes) {
    int lane = 0;
    while (!lanes[lane])
        lane++;
    return lane;
}

// Gives a lane the operand of another one, or zero if that one is inactive.
static void fetch(wave_calls lanes, int lane, int source, int operand) {
    if (source != NO_LANE && lanes[source])
        memcpy(lanes[lane]->result, &lanes[source]->operands[operand], lanes[lane]->size);
    else
        memset(lanes[lane]->result, 0, lanes[lane]->size);
}

static int in_quad(int lane, unsigned pattern) {
    return lane / 4 * 4 + (pattern >> lane % 4 * 2 & 3);
}

WAVE_INTRINSIC(wave_barrier) {}

WAVE_INTRINSIC(readfirstlane) {
    int source = first_active(lanes);
    FOR_ACTIVE(lane) {
        fetch(lanes, lane, source, 0);
    }
}

WAVE_INTRINSIC(readlane) {
    int source = lanes[first_active(lanes)]->operands[1].u32[0] % WAVE_SIZE;
    if (!lanes[source])
        unsupported("llvm.amdgcn.readlane from an inactive lane");
    FOR_ACTIVE(lane) {
        fetch(lanes, lane, source, 0);
    }
}

WAVE_INTRINSIC(ballot) {
    uint64_t votes = 0;
    FOR_ACTIVE(lane) {
        votes |= (uint64_t)(lanes[lane]->operands[0].u8[0] & 1) << lane;
    }
    FOR_ACTIVE(lane) {
        lanes[lane]->result->u64[0] = votes;
    }
}

static int addressed_lane(const struct call *call) {
    return call->operands[0].u32[0] / 4 % WAVE_SIZE;
}

WAVE_INTRINSIC(ds_bpermute) {
    FOR_ACTIVE(lane) {
        fetch(lanes, lane, addressed_lane(lanes[lane]), 1);
    }
}

WAVE_INTRINSIC(ds_permute) {
    uint32_t received[WAVE_SIZE] = {};
    FOR_ACTIVE(lane) {
        received[addressed_lane(lanes[lane])] = lanes[lane]->operands[1].u32[0];
    }
    FOR_ACTIVE(lane) {
        lanes[lane]->result->u32[0] = received[lane];
    }
}

static int swizzle_source(int lane, unsigned pattern) {
    if (pattern >= 0xc000)
        unsupported("the rotate and FFT modes of llvm.amdgcn.ds.swizzle");
    if (pattern >= 0x8000)
        return in_quad(lane, pattern);
    unsigned keep = pattern & 31, set = pattern >> 5 & 31, flip = pattern >> 10 & 31;
    return (lane & 32) | (((lane & keep) | set) ^ flip);
}

WAVE_INTRINSIC(ds_swizzle) {
    FOR_ACTIVE(lane) {
        fetch(lanes, lane, swizzle_source(lane, lanes[lane]->operands[1].u32[0]), 0);
    }
}

// A row is 16 lanes.
static int dpp_source(int lane, unsigned control) {
    int column = lane % 16, row_start = lane - column, distance = control % 16;
    switch (control) {
    case 0x000 ... 0x0ff: // quad_perm
        return in_quad(lane, control);
    case 0x101 ... 0x10f: // row_shl
        return column + distance < 16 ? lane + distance : NO_LANE;
    case 0x111 ... 0x11f: // row_shr
        return column >= distance ? lane - distance : NO_LANE;
    case 0x121 ... 0x12f: // row_ror
        return row_start + (column + 16 - distance) % 16;
    case 0x140: // row_mirror
        return lane ^ 15;
    case 0x141: // row_half_mirror
        return lane ^ 7;
    case 0x142: // row_bcast:15
        return row_start ? row_start - 1 : NO_LANE;
    case 0x143: // row_bcast:31
        return lane >= 32 ? 31 : NO_LANE;
    case 0x150 ... 0x15f: // row_newbcast
        return row_start + distance;
    default:
        unsupported("this control value of llvm.amdgcn.update.dpp");
    }
}

WAVE_INTRINSIC(update_dpp) {
    enum { OLD, SOURCE, CONTROL, ROW_MASK, BANK_MASK, ZERO_IF_MISSING };
    FOR_ACTIVE(lane) {
        const union value *operands = lanes[lane]->operands;
        int source = dpp_source(lane, operands[CONTROL].u32[0]);
        bool enabled = operands[ROW_MASK].u32[0] >> lane / 16 & operands[BANK_MASK].u32[0] >> lane / 4 % 4 & 1;
        bool has_value = (source != NO_LANE && lanes[source]) || operands[ZERO_IF_MISSING].u8[0] & 1;
        if (enabled && has_value)
            fetch(lanes, lane, source, SOURCE);
        else
            fetch(lanes, lane, lane, OLD);
    }
}

static uint32_t count_earlier_lanes(uint64_t mask) {
    return __builtin_popcountll(mask & ((1ull << lane_number()) - 1));
}

INTRINSIC(mbcnt_lo) {
    result->u32[0] = count_earlier_lanes(operands[0].u32[0]) + operands[1].u32[0];
}

INTRINSIC(mbcnt_hi) {
    result->u32[0] = count_earlier_lanes((uint64_t)operands[0].u32[0] << 32) + operands[1].u32[0];
}
