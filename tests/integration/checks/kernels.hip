// The kernels of faults.py on HIP. kernels.c has the same ones for CANN.
#include "pair.h"

#include <hip/hip_runtime.h>

__global__ void divide(const float *a, const float *b, float *out, long n) {
    for (long i = 0; i < n; i++)
        out[i] = a[i] / b[i];
}

__global__ void accumulate(const float *a, float *out, long n) {
    for (long i = 0; i < n; i++)
        out[i] += a[i];
}

__global__ void copy(const float *a, float *out, long n) {
    for (long i = 0; i < n; i++)
        out[i] = a[i];
}

__global__ void store(float *out, long index) {
    out[index] = 7;
}

__global__ void store_through(float **table, long index) {
    table[0][index] = 7;
}

// Never touches its argument, so that a bad pointer does not end the program.
__global__ void hold(float *out) {}

__global__ void hold_pair(Pair pair) {}

__global__ void spin(const volatile long *flag) {
    while (!*flag)
        __builtin_amdgcn_s_sleep(1);
}
