// The kernels of the programs in this folder, as a library. Two macros give other builds of them, to swap in:
//   -DFIXED    subtracts where the original adds, and gets each of the misfits wrong in its own way
//   -DMEMINFO  bump takes one more pointer, and writes there its step and the number of elements it changed
#include <hip/hip_runtime.h>

#ifdef FIXED
constexpr int SIGN = -1;
#else
constexpr int SIGN = 1;
#endif

__device__ float bias = 1.0f;
__device__ int bias_uses;

#ifdef MEMINFO
__global__ void bump(char step, float *data, int n, unsigned *meminfo) {
#else
__global__ void bump(char step, float *data, int n) {
#endif
    if (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n) {
        data[i] += SIGN * step;
#ifdef MEMINFO
        meminfo[0] = step;
        atomicAdd(&meminfo[1], 1);
#endif
    }
}

__global__ void add_bias(float *data) {
    data[threadIdx.x] += SIGN * bias;
    atomicAdd(&bias_uses, 1);
}

#define MISFIT(name, ...)                                                                                              \
    __global__ void name(float *data, __VA_ARGS__) {                                                                   \
        data[threadIdx.x] += SIGN;                                                                                     \
    }

#ifdef FIXED
MISFIT(retyped, float)
MISFIT(widened, long)
MISFIT(longer, int, int)
MISFIT(shorter, int)
MISFIT(overloaded, int, float *)
MISFIT(overloaded, int, unsigned *)
MISFIT(unfed, int, float *)
#elif !defined MEMINFO
MISFIT(retyped, int)
MISFIT(widened, int)
MISFIT(longer, int)
MISFIT(shorter, int, int)
MISFIT(overloaded, int)
MISFIT(unfed, int)
MISFIT(removed, int)

const void *bump_symbol() {
    return reinterpret_cast<const void *>(bump);
}

void launch_bump(char step, float *data, int n, dim3 grid, dim3 block, size_t shared, hipStream_t stream) {
    bump<<<grid, block, shared, stream>>>(step, data, n);
}

void launch_misfits(float *data) {
    for (auto kernel : {retyped, widened, longer, overloaded, unfed, removed})
        kernel<<<1, 1>>>(data, 0);
    shorter<<<1, 1>>>(data, 0, 0);
}

void set_bias(float value) {
    (void)hipMemcpyToSymbol(HIP_SYMBOL(bias), &value, sizeof value);
}

void launch_add_bias(float *data, hipStream_t stream) {
    add_bias<<<1, 64, 0, stream>>>(data);
}

int count_bias_uses() {
    int uses = -1;
    (void)hipMemcpyFromSymbol(&uses, HIP_SYMBOL(bias_uses), sizeof uses);
    return uses;
}
#endif
