// Gathers from a table by a list of indices, three of which are wrong. The kernel hides that by giving them zero.
// With -DLOG_BAD_INDICES it takes one more pointer, and logs them there. bad_indices.py has the commands.
#include <hip/hip_runtime.h>

#include <cstdio>

struct Log {
    unsigned count;
    struct {
        unsigned position;
        int index;
    } records[15];
};

#ifdef LOG_BAD_INDICES
__global__ void gather(const float *table, int table_size, const int *indices, float *out, Log *log) {
#else
__global__ void gather(const float *table, int table_size, const int *indices, float *out) {
#endif
    unsigned position = blockIdx.x * blockDim.x + threadIdx.x;
    int index = indices[position];
    bool inside = 0 <= index && index < table_size;
    out[position] = inside ? table[index] : 0.0f;
#ifdef LOG_BAD_INDICES
    if (!inside) {
        unsigned record = atomicAdd(&log->count, 1);
        if (record < sizeof log->records / sizeof *log->records)
            log->records[record] = {position, index};
    }
#endif
}

#ifndef LOG_BAD_INDICES
int main() {
    const int table_size = 100, n = 256;
    float *table, *out;
    int *indices;
    if (hipMallocManaged(&table, table_size * sizeof *table) || hipMallocManaged(&indices, n * sizeof *indices) ||
        hipMallocManaged(&out, n * sizeof *out))
        return 1;
    for (int i = 0; i < table_size; i++)
        table[i] = 1.0f;
    for (int i = 0; i < n; i++)
        indices[i] = i % table_size;
    indices[17] = 100, indices[130] = -1, indices[255] = 4096;

    gather<<<n / 64, 64>>>(table, table_size, indices, out);
    if (hipGetLastError() || hipDeviceSynchronize())
        return 1;

    float sum = 0;
    for (int i = 0; i < n; i++)
        sum += out[i];
    std::printf("gather: the sum is %g, and should be %d\n", sum, n);
}
#endif
