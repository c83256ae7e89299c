// Two kernels with a weakness each, for docs/case-studies.md. Build: hipcc -shared -fPIC model.hip -o libmodel.so
#include <hip/hip_runtime.h>

constexpr int WIDTH = 16;

// Trusts that every token is in the vocabulary.
__global__ void embed(const float *table, const int *tokens, float *out) {
    out[blockIdx.x * WIDTH + threadIdx.x] = table[tokens[blockIdx.x] * WIDTH + threadIdx.x];
}

// Does not subtract the row's maximum, so a large score overflows.
__global__ void softmax(const float *scores, float *out) {
    const float *row = scores + blockIdx.x * WIDTH;
    float sum = 0;
    for (int i = 0; i < WIDTH; i++)
        sum += __builtin_expf(row[i]);
    out[blockIdx.x * WIDTH + threadIdx.x] = __builtin_expf(row[threadIdx.x]) / sum;
}

__global__ void scale(const float *x, float factor, float *out) {
    out[blockIdx.x * WIDTH + threadIdx.x] = factor * x[blockIdx.x * WIDTH + threadIdx.x];
}

extern "C" {
void run_embed(int rows, const float *table, const int *tokens, float *out) {
    embed<<<rows, WIDTH>>>(table, tokens, out);
}

void run_softmax(int rows, const float *scores, float *out) {
    softmax<<<rows, WIDTH>>>(scores, out);
}

void run_scale(int rows, const float *x, float factor, float *out) {
    scale<<<rows, WIDTH>>>(x, factor, out);
}
}
