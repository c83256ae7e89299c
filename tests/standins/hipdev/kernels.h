// What operators.cpp can launch. As in ATen, most pointers reach a kernel inside a struct.
#pragma once

#include <hip/hip_runtime_api.h>

namespace hipdev {

constexpr int MAX_RANK = 6;

enum class Type : int { FLOAT, HALF, BFLOAT };
enum class Function { CAST, ADD, SUB, MUL, DIV, NEG, EXP, LOG, SQRT, TANH, SIGMOID, RELU, THRESHOLD_BACKWARD };

struct Shape {
    int rank, sizes[MAX_RANK];
};

// A tensor or, with no data, a number.
struct Operand {
    char *data;
    Type type;
    float number;
    int strides[MAX_RANK]; // in bytes
};

struct Element {
    char bytes[16];
};

void launch_map(hipStream_t stream, Function function, Shape shape, Operand out, Operand a, Operand b, float parameter);
void launch_copy(hipStream_t stream, Shape shape, Operand out, Operand in, int element_size);
void launch_fill(hipStream_t stream, Shape shape, Operand out, Element value, int element_size);

// `summed` has the dimensions that `shape` lacks, and `terms` has the input's strides along them.
void launch_sum(hipStream_t stream, Shape shape, Operand out, Operand in, Shape summed, Operand terms);

// out = alpha a b + beta c, for shapes of (batch, rows, columns).
void launch_matmul(hipStream_t stream, Shape shape, int depth, Operand out, Operand a, Operand b, Operand c,
                   float alpha, float beta);

} // namespace hipdev
