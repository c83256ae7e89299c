// The kernels of scenarios.hip. Each is launched with at least as many work-items as it has elements.
#pragma once

#include <hip/hip_runtime.h>

struct Axpy {
    char tag; // leaves padding before the first pointer
    const float *x;
    float *y;
    float a;
    int n;
};

__device__ float bias = 1.0f;
__device__ int bias_uses;

__device__ inline int global_id() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}

__global__ void scale(float *data, float factor, int n) {
    if (int i = global_id(); i < n)
        data[i] *= factor;
}

// b may be null.
__global__ void add(const float *a, const float *b, float *out, int n) {
    if (int i = global_id(); i < n)
        out[i] = a[i] + (b ? b[i] : 0.0f);
}

__global__ void divide(const float *a, const float *b, float *out, int n) {
    if (int i = global_id(); i < n)
        out[i] = a[i] / b[i];
}

__global__ void axpy(Axpy job) {
    if (int i = global_id(); i < job.n)
        job.y[i] += job.a * job.x[i];
}

__global__ void sum_rows(const float *const *rows, int row_count, float *out, int n) {
    if (int i = global_id(); i < n) {
        out[i] = 0;
        for (int row = 0; row < row_count; row++)
            out[i] += rows[row][i];
    }
}

__global__ void add_bias(float *data, int n) {
    if (int i = global_id(); i < n) {
        data[i] += bias;
        atomicAdd(&bias_uses, 1);
    }
}

// Needs one float of dynamic shared memory for each work-item of a block.
__global__ void block_sums(const float *data, float *sums) {
    extern __shared__ float partial[];
    partial[threadIdx.x] = data[global_id()];
    for (unsigned stride = blockDim.x / 2; stride; stride /= 2) {
        __syncthreads();
        if (threadIdx.x < stride)
            partial[threadIdx.x] += partial[threadIdx.x + stride];
    }
    if (threadIdx.x == 0)
        sums[blockIdx.x] = partial[0];
}

// Each work-item of a 3D grid writes its own rank, plus the scalars.
__global__ void number(char small, double wide, short medium, float *out) {
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned item = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    unsigned rank = block * blockDim.x * blockDim.y * blockDim.z + item;
    out[rank] = wide + rank + small + medium;
}

__global__ void store_at(float *data, long index, float value) {
    data[index] = value;
}

__global__ void wait_for(const volatile int *flag) {
    while (!*flag)
        __builtin_amdgcn_s_sleep(1);
}

__global__ void nothing() {}
