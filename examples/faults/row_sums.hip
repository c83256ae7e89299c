// For docs/case-studies.md. It starts one work-item for each row, all in one block, and does not look for errors.
// Build: hipcc row_sums.hip -o row_sums
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int WIDTH = 4;

__global__ void __launch_bounds__(256) row_sums(const float *rows, float *sums) {
    for (int i = 0; i < WIDTH; i++)
        sums[threadIdx.x] += rows[threadIdx.x * WIDTH + i];
}

int main(int count, char **words) {
    int height = count > 1 ? std::atoi(words[1]) : 1;
    std::vector<float> ones(height * WIDTH, 1), zeros(height, 0);
    float *rows, *sums, first;
    (void)hipMalloc(&rows, ones.size() * sizeof(float));
    (void)hipMalloc(&sums, zeros.size() * sizeof(float));
    (void)hipMemcpy(rows, ones.data(), ones.size() * sizeof(float), hipMemcpyHostToDevice);
    (void)hipMemcpy(sums, zeros.data(), zeros.size() * sizeof(float), hipMemcpyHostToDevice);
    row_sums<<<1, height>>>(rows, sums);
    (void)hipMemcpy(&first, sums, sizeof first, hipMemcpyDeviceToHost);
    std::printf("the first sum is %g\n", first);
}
