// y = a * x + y on the GPU, in place. Build it with: hipcc saxpy.hip -o saxpy
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

__global__ void saxpy(int n, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] = a * x[i] + y[i];
}

static void check(hipError_t status) {
    if (status != hipSuccess) {
        std::fprintf(stderr, "saxpy: %s\n", hipGetErrorString(status));
        std::exit(1);
    }
}

int main() {
    const int n = 1024;
    const size_t size = n * sizeof(float);
    std::vector<float> x(n), y(n, 1.0f);
    std::iota(x.begin(), x.end(), 0.0f);

    float *device_x, *device_y;
    check(hipMalloc(&device_x, size));
    check(hipMalloc(&device_y, size));
    check(hipMemcpy(device_x, x.data(), size, hipMemcpyHostToDevice));
    check(hipMemcpy(device_y, y.data(), size, hipMemcpyHostToDevice));

    saxpy<<<n / 256, 256>>>(n, 2.0f, device_x, device_y);
    check(hipGetLastError());

    check(hipMemcpy(y.data(), device_y, size, hipMemcpyDeviceToHost));
    check(hipFree(device_x));
    check(hipFree(device_y));

    int correct = 0;
    for (int i = 0; i < n; i++)
        correct += y[i] == 2.0f * x[i] + 1.0f;
    std::printf("saxpy: %d of %d results are correct\n", correct, n);
    return correct == n ? 0 : 1;
}
