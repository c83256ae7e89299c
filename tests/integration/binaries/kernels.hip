// Needs no HIP headers, so that every clang can compile it.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __constant__ __attribute__((constant))
#define __shared__ __attribute__((shared))

struct dim3 {
    unsigned x, y, z;
};
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" int hipConfigureCall(dim3, dim3, unsigned long, void *);

struct Pair {
    char tag;
    double weight;
};

__device__ int counter = 1;
__constant__ float table[4] = {1, 2, 3, 4};

__global__ void mixed(char a, const float *in, short b, Pair pair, _Float16 h, float *out) {
    counter += a;
    *out = *in + pair.weight + h + table[b];
}

extern "C" __global__ void plain(int *x) {
    __shared__ volatile int staged[64];
    staged[*x] = 1;
    *x = staged[1] + *(const int *)__builtin_amdgcn_implicitarg_ptr();
}

__global__ void nothing() {}
