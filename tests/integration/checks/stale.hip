// Bad values that lie in a pool before a kernel runs. The argument chooses the scenario.
#include "../../apps/hip/app.h"

#include <cmath>

__global__ void blend(const float *x, float *work, float beta) {
    work[threadIdx.x] = x[threadIdx.x] + beta * work[threadIdx.x];
}

__global__ void ratio(const float *x, float *out) {
    out[threadIdx.x] = x[threadIdx.x] / x[threadIdx.x];
}

__global__ void root(const float *x, float *out) {
    out[threadIdx.x] = sqrtf(x[threadIdx.x] - 3);
}

int main(int, char **words) {
    float *pool = fill_ramp(allocate<float>(1 << 20), 1, 0, 1 << 20);
    if (!std::strcmp(words[1], "workspace")) {
        fill_ramp(pool + N + 9, -INFINITY, 0, 1);
        blend<<<1, N>>>(pool, pool + N, 0);
    } else { // The first NaN ends up behind the second kernel's input.
        ratio<<<1, N>>>(fill_ramp(pool), pool + 4 * N);
        root<<<1, N>>>(fill_ramp(pool + 2 * N), pool + 8 * N);
    }
    CHECK(hipDeviceSynchronize());
}
