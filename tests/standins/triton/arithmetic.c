// Intrinsics of a single lane. Where a GPU approximates, these round correctly and keep denormals.
#include "waves.h"

#include <math.h>

#define UNARY_INTRINSIC(name, field, expression)                                                                       \
    INTRINSIC(name) {                                                                                                  \
        double x = operands[0].field[0];                                                                               \
        result->field[0] = expression;                                                                                 \
    }

UNARY_INTRINSIC(exp2_f32, f32, exp2(x))
UNARY_INTRINSIC(log_f32, f32, log2(x))
UNARY_INTRINSIC(sqrt_f32, f32, sqrt(x))
UNARY_INTRINSIC(rcp_f32, f32, 1 / x)
UNARY_INTRINSIC(rcp_f64, f64, 1 / x)
UNARY_INTRINSIC(rsq_f32, f32, 1 / sqrt(x))
UNARY_INTRINSIC(rsq_f64, f64, 1 / sqrt(x))

INTRINSIC(fmed3_f32) {
    float a = operands[0].f32[0], b = operands[1].f32[0], c = operands[2].f32[0];
    bool any_nan = isnan(a) || isnan(b) || isnan(c);
    result->f32[0] = any_nan ? fminf(fminf(a, b), c) : fmaxf(fminf(a, b), fminf(fmaxf(a, b), c));
}

// Each byte of the last operand picks a byte, a sign or a constant.
INTRINSIC(perm) {
    uint64_t bytes = (uint64_t)operands[0].u32[0] << 32 | operands[1].u32[0];
    for (int i = 0; i < 4; i++) {
        unsigned choice = operands[2].u8[i];
        if (choice < 8)
            result->u8[i] = bytes >> choice * 8;
        else if (choice < 12)
            result->u8[i] = -(bytes >> ((choice - 8) * 16 + 15) & 1);
        else
            result->u8[i] = choice == 12 ? 0 : 0xff;
    }
}

INTRINSIC(fdot2) {
    const _Float16 *a = operands[0].f16, *b = operands[1].f16;
    if (operands[3].u8[0] & 1)
        unsupported("llvm.amdgcn.fdot2 with clamping");
    result->f32[0] = (double)a[0] * b[0] + (double)a[1] * b[1] + operands[2].f32[0];
}

// LLVM calls this to round to bfloat16, and libgcc has it only from version 13. Both 16-bit types return alike.
_Float16 __truncsfbf2(float number) {
    union value value = {.f32 = {number}};
    uint32_t bits = value.u32[0];
    value.u16[0] = isnan(number) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return value.f16[0];
}
