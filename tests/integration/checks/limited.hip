// The kernels of bad_launches.py on HIP.
#include <hip/hip_runtime.h>

extern "C" __global__ void __launch_bounds__(256) bounded(float *out, int n) {}

extern "C" __global__ void tiled(float *out, long n) {
    __shared__ float tile[1024];
    tile[threadIdx.x] = n;
    __syncthreads();
    if (out)
        out[threadIdx.x] = tile[1023 - threadIdx.x];
}

__global__ void narrow(float *out, int n, double scale) {}

__global__ void wide(float *out, long n, int flags) {}

__global__ void wraps(float *out, unsigned first) {
    out[(int)(first + threadIdx.x)] = 1;
}
