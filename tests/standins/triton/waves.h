// What the CPU twin of a Triton kernel calls in place of the hardware. host_ir.py writes the calls.
#pragma once

#include <hsa/hsa.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define WAVE_SIZE 64

// An operand or a result of an intrinsic. host_ir.py knows its size.
union value {
    uint8_t u8[128];
    int8_t i8[128];
    uint16_t u16[64];
    _Float16 f16[64];
    uint32_t u32[32];
    int32_t i32[32];
    float f32[32];
    uint64_t u64[16];
    double f64[16];
    const void *pointer;
};

struct call {
    union value *result, *operands;
    uint32_t size; // of the result
    uint32_t site; // the line in the IR
};

// Defines llvm.amdgcn.NAME, with underscores for dots. A name without a type at its end stands for all types.
#define INTRINSIC(name)                                                                                                \
    void amdgcn_##name([[maybe_unused]] union value *result, [[maybe_unused]] union value *operands,                   \
                       [[maybe_unused]] uint32_t size, [[maybe_unused]] uint32_t site)

// The calls of a wave's lanes to one intrinsic, with NULL for each inactive lane.
typedef const struct call *wave_calls[WAVE_SIZE];
typedef void wave_operation(wave_calls lanes);

// Waits for the rest of the wave. Then the operation runs once, and sets every active lane's result.
void join_wave(wave_operation *operation, struct call call);

// Defines an intrinsic that sees the operands of all lanes.
#define WAVE_INTRINSIC(name)                                                                                           \
    static wave_operation wave_##name;                                                                                 \
    INTRINSIC(name) {                                                                                                  \
        join_wave(wave_##name, (struct call){result, operands, size, site});                                           \
    }                                                                                                                  \
    static void wave_##name([[maybe_unused]] wave_calls lanes)

#define FOR_ACTIVE(lane)                                                                                               \
    for (int lane = 0; lane < WAVE_SIZE; lane++)                                                                       \
        if (lanes[lane])

// Waits until no lane of the wave is at an earlier access, since on a GPU they advance together.
void await_turn(uint32_t site);

unsigned lane_number(void);
const hsa_kernel_dispatch_packet_t *current_packet(void);
void reset_lds(void);
_Noreturn void unsupported(const char *what);

static inline float from_bfloat(uint16_t bits) {
    return (union value){.u32 = {(uint32_t)bits << 16}}.f32[0];
}
