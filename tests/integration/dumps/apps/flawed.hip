// flawed SCENARIO...: kernels with the faults that a replay's checks find, each beside its correct form.
#include <hip/hip_runtime.h>

#include <cstring>
#include <vector>

constexpr int TILE = 64, COUNT = 100, POOLED = 2048;

// It loads `loaded` elements, from `first` on. Only the first n of them count, unless `summed` is more.
__global__ void smooth(const float *x, float *y, int n, int first, int loaded, int summed) {
    __shared__ float tile[TILE];
    int i = blockIdx.x * TILE + threadIdx.x;
    tile[threadIdx.x] = i < loaded ? x[first + i] : 0;
    __syncthreads();
    if (i < n)
        y[i] = tile[threadIdx.x] + (i + 1 < summed ? tile[(threadIdx.x + 1) % TILE] : 0);
}

__global__ void mix(const float *x, float *out, float old_share, int n) {
    if (int i = blockIdx.x * TILE + threadIdx.x; i < n)
        out[i] = x[i] + old_share * out[i];
}

__global__ void gather(const float *table, const int *indexes, float *out, int n) {
    if (int i = blockIdx.x * TILE + threadIdx.x; i < n)
        out[i] = table[indexes[i]];
}

template <typename T> static T *counting(T *on_device, int count, int step = 1) {
    std::vector<T> values(count);
    for (int i = 0; i < count; i++)
        values[i] = 1 + i * step;
    (void)hipMemcpy(on_device, values.data(), count * sizeof(T), hipMemcpyHostToDevice);
    return on_device;
}

static float *floats(size_t count) {
    float *memory;
    (void)hipMalloc(&memory, count * sizeof(float));
    return memory;
}

static void run_smooth(int n, int loaded, int summed) {
    smooth<<<2, TILE>>>(counting(floats(COUNT), COUNT), counting(floats(COUNT), COUNT, 7), n, 0, loaded, summed);
}

// Three tensors of 8 KiB, far apart.
static void run_gather(size_t pool_size, int wild_index) {
    float *pool = floats(pool_size / sizeof(float)), *table = counting(pool + 1024, POOLED + 1, 3);
    int *indexes = counting(reinterpret_cast<int *>(pool + pool_size / 16), POOLED);
    if (wild_index)
        (void)hipMemcpy(indexes + 1000, &wild_index, sizeof(int), hipMemcpyHostToDevice);
    gather<<<POOLED / TILE, TILE>>>(table, indexes, pool + pool_size / 8, POOLED);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        auto is = [&](const char *name) { return !std::strcmp(argv[i], name); };
        if (is("correct"))
            run_smooth(COUNT, COUNT, COUNT);
        if (is("whole-tiles"))
            run_smooth(COUNT, 2 * TILE, COUNT);
        if (is("sums-too-far"))
            run_smooth(COUNT, 2 * TILE, 2 * TILE);
        if (is("stops-early"))
            run_smooth(COUNT - 4, COUNT, COUNT);
        if (is("stale") || is("in-place")) {
            float *pool = floats(1 << 18);
            mix<<<2, TILE>>>(counting(pool, COUNT), counting(pool + 256, COUNT), is("stale") ? 0 : 0.5, COUNT);
        }
        if (is("pool"))
            run_gather(256 << 20, 0);
        if (is("wild"))
            run_gather(1 << 20, 1 << 28);
    }
    return hipDeviceSynchronize();
}
