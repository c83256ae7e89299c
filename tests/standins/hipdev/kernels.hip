// The device's kernels. With HIPDEV_OVERRUN set, addition goes four elements past the end of its tensors.
#include "kernels.h"

#include <cstdlib>
#include <hip/hip_runtime.h>

namespace hipdev {

constexpr int THREADS = 64;

template <int COUNT> struct Operands {
    Shape shape;
    Operand of[COUNT];
};

__device__ int thread_index() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ long offset(const Shape &shape, const Operand &operand, int index) {
    long bytes = 0;
    for (int axis = shape.rank - 1; axis > 0; index /= shape.sizes[axis--])
        bytes += long(index % shape.sizes[axis]) * operand.strides[axis];
    return bytes + long(index) * operand.strides[0];
}

__device__ float load(const Operand &operand, long offset) {
    if (!operand.data)
        return operand.number;
    const char *at = operand.data + offset;
    if (operand.type == Type::BFLOAT)
        return __builtin_bit_cast(float, unsigned(*(const unsigned short *)at) << 16);
    return operand.type == Type::HALF ? float(*(const _Float16 *)at) : *(const float *)at;
}

__device__ void store(const Operand &operand, long offset, float value) {
    char *at = operand.data + offset;
    unsigned bits = __builtin_bit_cast(unsigned, value);
    if (operand.type == Type::BFLOAT)
        *(unsigned short *)at = value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    else if (operand.type == Type::HALF)
        *(_Float16 *)at = value;
    else
        *(float *)at = value;
}

#define FUNCTIONS(X)                                                                                                   \
    X(CAST, Cast, a)                                                                                                   \
    X(ADD, Add, a + parameter * b)                                                                                     \
    X(SUB, Sub, a - parameter * b)                                                                                     \
    X(MUL, Mul, (a * b))                                                                                               \
    X(DIV, Div, a / b)                                                                                                 \
    X(NEG, Neg, -a)                                                                                                    \
    X(EXP, Exp, expf(a))                                                                                               \
    X(LOG, Log, logf(a))                                                                                               \
    X(SQRT, Sqrt, sqrtf(a))                                                                                            \
    X(TANH, Tanh, tanhf(a))                                                                                            \
    X(SIGMOID, Sigmoid, 1 / (1 + expf(-a)))                                                                            \
    X(RELU, Relu, a < 0 ? 0 : a)                                                                                       \
    X(THRESHOLD_BACKWARD, ThresholdBackward, b <= parameter ? 0 : a)

#define DEFINE_FUNCTOR(constant, Functor, expression)                                                                  \
    struct Functor {                                                                                                   \
        float parameter;                                                                                               \
        __device__ float operator()(float a, float b) const {                                                          \
            return expression;                                                                                         \
        }                                                                                                              \
    };
FUNCTIONS(DEFINE_FUNCTOR)

template <typename Functor> __global__ void elementwise_kernel(int count, Functor functor, Operands<3> operands) {
    const auto &[out, a, b] = operands.of;
    const Shape &shape = operands.shape;
    if (int i = thread_index(); i < count)
        store(out, offset(shape, out, i), functor(load(a, offset(shape, a, i)), load(b, offset(shape, b, i))));
}

__global__ void copy_kernel(int count, Operands<2> operands, int element_size) {
    const auto &[out, in] = operands.of;
    if (int i = thread_index(); i < count)
        __builtin_memcpy(out.data + offset(operands.shape, out, i), in.data + offset(operands.shape, in, i),
                         element_size);
}

__global__ void fill_kernel(int count, Operands<1> operands, Element value, int element_size) {
    const auto &[out] = operands.of;
    if (int i = thread_index(); i < count)
        __builtin_memcpy(out.data + offset(operands.shape, out, i), value.bytes, element_size);
}

__global__ void sum_kernel(int count, Operands<2> operands, int term_count, Operands<1> terms) {
    const auto &[out, in] = operands.of;
    int i = thread_index();
    if (i >= count)
        return;
    double sum = 0;
    for (int term = 0; term < term_count; term++)
        sum += load(in, offset(operands.shape, in, i) + offset(terms.shape, terms.of[0], term));
    store(out, offset(operands.shape, out, i), sum);
}

// Like a BLAS library's kernels, this one takes its main pointers as plain arguments.
__global__ void matmul_kernel(char *out_data, char *a_data, char *b_data, int count, int depth, float alpha, float beta,
                              Operands<4> layouts) {
    auto [out, a, b, c] = layouts.of;
    out.data = out_data, a.data = a_data, b.data = b_data;
    const Shape &shape = layouts.shape;
    int i = thread_index();
    if (i >= count)
        return;
    long column = i % shape.sizes[2], row = i / shape.sizes[2] % shape.sizes[1];
    long batch = i / shape.sizes[2] / shape.sizes[1];
    float sum = 0;
    for (long k = 0; k < depth; k++)
        sum += load(a, batch * a.strides[0] + row * a.strides[1] + k * a.strides[2]) *
               load(b, batch * b.strides[0] + k * b.strides[1] + column * b.strides[2]);
    store(out, offset(shape, out, i), alpha * sum + (beta ? beta * load(c, offset(shape, c, i)) : 0));
}

static int count_of(const Shape &shape) {
    int count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.sizes[axis];
    return count;
}

template <typename Kernel, typename... Arguments>
static void launch(Kernel kernel, hipStream_t stream, int threads, Arguments... arguments) {
    if (threads)
        kernel<<<(threads + THREADS - 1) / THREADS, THREADS, 0, stream>>>(arguments...);
}

void launch_map(hipStream_t stream, Function function, Shape shape, Operand out, Operand a, Operand b,
                float parameter) {
    int count = count_of(shape) + (function == Function::ADD && getenv("HIPDEV_OVERRUN") ? 4 : 0);
    switch (function) {
#define LAUNCH(constant, Functor, expression)                                                                          \
    case Function::constant:                                                                                           \
        return launch(elementwise_kernel<Functor>, stream, count, count, Functor{parameter},                           \
                      Operands<3>{shape, {out, a, b}});
        FUNCTIONS(LAUNCH)
    }
}

void launch_copy(hipStream_t stream, Shape shape, Operand out, Operand in, int element_size) {
    int count = count_of(shape);
    launch(copy_kernel, stream, count, count, Operands<2>{shape, {out, in}}, element_size);
}

void launch_fill(hipStream_t stream, Shape shape, Operand out, Element value, int element_size) {
    int count = count_of(shape);
    launch(fill_kernel, stream, count, count, Operands<1>{shape, {out}}, value, element_size);
}

void launch_sum(hipStream_t stream, Shape shape, Operand out, Operand in, Shape summed, Operand terms) {
    int count = count_of(shape);
    launch(sum_kernel, stream, count, count, Operands<2>{shape, {out, in}}, count_of(summed),
           Operands<1>{summed, {terms}});
}

void launch_matmul(hipStream_t stream, Shape shape, int depth, Operand out, Operand a, Operand b, Operand c,
                   float alpha, float beta) {
    int count = count_of(shape);
    auto layout = [](Operand operand) {
        operand.data = nullptr;
        return operand;
    };
    launch(matmul_kernel, stream, count, out.data, a.data, b.data, count, depth, alpha, beta,
           Operands<4>{shape, {layout(out), layout(a), layout(b), c}});
}

} // namespace hipdev
