// Two tensors in a pool. The arguments are what their neighbours hold, and a factor for the last 8 results.
#include "../../../apps/hip/app.h"

__global__ void twice(const float *x, float *out, const float *last_factor) {
    int i = threadIdx.x;
    out[i] = (i < N - 8 ? 2 : *last_factor) * x[i];
}

int main(int, char **words) {
    float *pool = allocate<float>(1 << 20);
    fill_ramp(pool, std::atof(words[1]), 0, 8 * N);
    float *x = fill_ramp(pool), *out = pool + 2 * N, *factor = pool + 4 * N;
    twice<<<1, N>>>(x, out, fill_ramp(factor, std::atof(words[2]), 0, 1));
    print_sum(out);
}
