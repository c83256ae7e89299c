// The code object that module.cpp loads. Two macros give other builds of the same kernel name:
//   -DSUBTRACT  computes a * x - y
//   -DMEMINFO   takes one more pointer, and writes there the number of idle work-items, then the index of each
#include <hip/hip_runtime.h>

#ifdef MEMINFO
extern "C" __global__ void saxpy(int n, float a, const float *x, float *y, unsigned *meminfo) {
#else
extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {
#endif
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) {
#ifdef MEMINFO
        meminfo[1 + atomicAdd(meminfo, 1)] = i;
#endif
        return;
    }
#ifdef SUBTRACT
    y[i] = a * x[i] - y[i];
#else
    y[i] = a * x[i] + y[i];
#endif
}
