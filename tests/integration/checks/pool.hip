// Tensors of 100 floats, cut from one allocation. The kernel rounds its count up to whole groups of 32.
#include <cstdlib>
#include <hip/hip_runtime.h>

__global__ void scale(const float *in, float *out, float *other, int count) {
    if (threadIdx.x < (count + 31) / 32 * 32)
        out[threadIdx.x] = in[threadIdx.x] + 7;
    if (other)
        *other = 5;
}

int main(int, char **arguments) {
    float *pool;
    hipStream_t side;
    if (hipMalloc(&pool, 4 << 20) || hipMemset(pool, 0, 4 << 20) || hipStreamCreate(&side))
        return 1;
    scale<<<1, 128>>>(pool, pool + 1000, nullptr, 96);
    scale<<<1, 128>>>(pool, pool + 2000, pool + 2100, 96); // rightly writes the tensor that follows
    scale<<<1, 128, 0, atoi(arguments[1]) ? side : nullptr>>>(pool + 3100, pool + 3000, nullptr, 100);
    return hipDeviceSynchronize();
}
