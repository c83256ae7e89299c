// The matrix instructions: D = A B + C for one or more blocks, whose elements are spread over all lanes of a wave.
#include "waves.h"

enum type { F16, BF16, F32, F64, I8, I32 };
enum { A, B, C, BROADCAST_SIZE, BROADCAST_BLOCK, B_PATTERN };

struct shape {
    int side, depth, blocks; // A is side x depth, and D is side x side
    enum type input, output;
};

#define MAX_INPUTS 8 // elements of A in one lane

static double element(const union value *value, enum type type, int index) {
    switch (type) {
    case F16:
        return value->f16[index];
    case BF16:
        return from_bfloat(value->u16[index]);
    case F32:
        return value->f32[index];
    case F64:
        return value->f64[index];
    case I8:
        return value->i8[index];
    default:
        return value->i32[index];
    }
}

static void set_element(union value *value, enum type type, int index, double number) {
    if (type == F32)
        value->f32[index] = number;
    else if (type == F64)
        value->f64[index] = number;
    else
        value->u32[index] = (int64_t)number;
}

// The sums are in double precision, so their last bit can differ from a GPU's.
static void multiply(wave_calls lanes, struct shape shape) {
    int side = shape.side, lane_groups = WAVE_SIZE / side;
    int inputs = shape.depth * shape.blocks / lane_groups, outputs = side * shape.blocks / lane_groups;
    double a[WAVE_SIZE][MAX_INPUTS], b[WAVE_SIZE][MAX_INPUTS];
    for (int lane = 0; lane < WAVE_SIZE; lane++) {
        if (!lanes[lane])
            unsupported("an MFMA with inactive lanes");
        const union value *operands = lanes[lane]->operands;
        if (operands[BROADCAST_SIZE].u32[0] || operands[B_PATTERN].u32[0])
            unsupported("an MFMA that broadcasts or permutes its inputs");
        for (int i = 0; i < inputs; i++) {
            a[lane][i] = element(&operands[A], shape.input, i);
            b[lane][i] = element(&operands[B], shape.input, i);
        }
    }
    // A lane holds one column of D. Runs of rows go to each group of lanes in turn, block after block.
    int run = shape.output == F64 ? 1 : 4;
    for (int lane = 0; lane < WAVE_SIZE; lane++) {
        for (int index = 0; index < outputs; index++) {
            int position = (index / run * lane_groups + lane / side) * run + index % run;
            int block = position / side, row = position % side, column = lane % side;
            double sum = element(&lanes[lane]->operands[C], shape.output, index);
            for (int start = block * side; start < WAVE_SIZE; start += shape.blocks * side)
                for (int i = 0; i < inputs; i++)
                    sum += a[start + row][i] * b[start + column][i];
            set_element(lanes[lane]->result, shape.output, index, sum);
        }
    }
}

#define MFMA_INTRINSIC(name, ...)                                                                                      \
    WAVE_INTRINSIC(name) {                                                                                             \
        multiply(lanes, (struct shape){__VA_ARGS__});                                                                  \
    }

MFMA_INTRINSIC(mfma_f32_32x32x8f16, 32, 8, 1, F16, F32)
MFMA_INTRINSIC(mfma_f32_16x16x16f16, 16, 16, 1, F16, F32)
MFMA_INTRINSIC(mfma_f32_32x32x8bf16_1k, 32, 8, 1, BF16, F32)
MFMA_INTRINSIC(mfma_f32_16x16x16bf16_1k, 16, 16, 1, BF16, F32)
MFMA_INTRINSIC(mfma_f32_32x32x2f32, 32, 2, 1, F32, F32)
MFMA_INTRINSIC(mfma_f32_16x16x4f32, 16, 4, 1, F32, F32)
MFMA_INTRINSIC(mfma_f64_16x16x4f64, 16, 4, 1, F64, F64)
MFMA_INTRINSIC(mfma_i32_32x32x8i8, 32, 8, 1, I8, I32)
MFMA_INTRINSIC(mfma_i32_16x16x16i8, 16, 16, 1, I8, I32)
