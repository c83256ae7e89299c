// faults right|wrong: each kernel reaches memory in another way. With `wrong`, one thread of each goes too far.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstring>
#include <vector>

#define CHECK(call) ((call) == hipSuccess ? (void)0 : (fprintf(stderr, "line %d failed\n", __LINE__), exit(1)))
#define KERNEL extern "C" __global__ void

constexpr int N = 64, BAD_THREAD = 17;

struct Span {
    int length;
    const float *values;
};
struct Row {
    float values[80];
};

__device__ float weights[N];

// The thread's own index, but `far` for one thread.
__device__ int index_or(int far) {
    return threadIdx.x == BAD_THREAD ? far : threadIdx.x;
}

template <typename T> __global__ void gather(float *out, const T *table, int far) {
    out[blockIdx.x * blockDim.x + threadIdx.x] = table[index_or(far)]; // template
}

__device__ __attribute__((noinline)) float element(const float *values, int index) {
    return values[index]; // call
}

KERNEL through_a_call(float *out, const float *x, int far) {
    out[threadIdx.x] = element(x - 1, index_or(far) + 1) + element(x + N, (int)threadIdx.x - N);
}

KERNEL flat(float *out, const float *x, int far) {
    __shared__ float tile[N];
    tile[threadIdx.x] = 2 * x[threadIdx.x];
    __syncthreads();
    const float *from = threadIdx.x % 2 ? x : tile;
    out[threadIdx.x] = from[index_or(far)]; // flat
}

KERNEL copy_rows(Row *out, const Row *rows, int far) {
    out[threadIdx.x] = rows[index_or(far)]; // memcpy
}

KERNEL in_a_struct(float *out, Span span, int far) {
    out[threadIdx.x] = span.values[index_or(far)] * span.length; // struct
}

KERNEL in_a_table(float *out, const float **rows, int far) {
    out[threadIdx.x] = rows[threadIdx.x % 2][index_or(far)]; // table
}

KERNEL variable(float *out, int far) {
    out[threadIdx.x] = weights[index_or(far)]; // variable
}

KERNEL shared(float *out, int far) {
    __shared__ float tile[N];
    tile[threadIdx.x] = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = tile[index_or(far)]; // LDS
}

KERNEL dynamic_shared(float *out, int far) {
    extern __shared__ float room[];
    room[threadIdx.x] = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = room[index_or(far)]; // dynamic LDS
}

KERNEL local(float *out, const float *x, int far) {
    float copy[N];
#pragma nounroll
    for (int i = 0; i < N; i++)
        copy[i] = x[i];
    out[threadIdx.x] = copy[index_or(far)]; // local
}

KERNEL count(int *counts, int far) {
    atomicAdd(counts + index_or(far), 1); // atomic
}

KERNEL walk(float *out, const float *x, int steps) {
    float sum = 0;
    for (const float *at = x; at != x + steps; at++)
        sum = sum * 0.5f + *at; // loop
    out[threadIdx.x] = sum;
}

KERNEL optional(float *out, const float *bias, int far) {
    out[threadIdx.x] = index_or(far) < N ? 1 : bias[3]; // null
}

KERNEL late(float *out) {
    if (threadIdx.x == BAD_THREAD)
        out[1] = 0; // freed
}

// `distance` leads from one allocation into another.
KERNEL jump(float *out, long distance) {
    out[threadIdx.x == BAD_THREAD ? distance : threadIdx.x] = 5; // jump
}

template <typename T> T *on_device(size_t count) {
    std::vector<T> values(count);
    for (size_t i = 0; i < count; i++)
        values[i] = i % 50 + 1;
    T *address;
    CHECK(hipMalloc(&address, count * sizeof(T)));
    CHECK(hipMemcpy(address, values.data(), count * sizeof(T), hipMemcpyHostToDevice));
    return address;
}

void show(const char *name, const void *result, size_t count = N) {
    std::vector<unsigned> words(count);
    CHECK(hipGetLastError());
    CHECK(hipMemcpy(words.data(), result, count * sizeof(unsigned), hipMemcpyDeviceToHost));
    unsigned hash = 0;
    for (unsigned word : words)
        hash = (hash * 31 + word) ^ word >> 16;
    printf("%s %08x\n", name, hash);
}

hipGraphExec_t capture(hipStream_t stream, float *out, const float **rows) {
    hipGraph_t graph;
    hipGraphExec_t runnable;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    in_a_table<<<1, N, 0, stream>>>(out, rows, N - 1);
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
    return runnable;
}

// The first run of the graph is right. Before the others, memory is allocated and the table changes.
void run_graph(float *out, const float **rows, bool wrong) {
    hipStream_t stream;
    CHECK(hipStreamCreate(&stream));
    hipGraphExec_t runnable = capture(stream, out, rows);
    for (int turn = 0; turn < 3; turn++) {
        CHECK(hipGraphLaunch(runnable, stream));
        CHECK(hipStreamSynchronize(stream));
        show("graph", out);
        const float *row = on_device<float>(wrong && turn == 0 ? N - 1 : N);
        CHECK(hipMemcpy(rows + 1, &row, sizeof row, hipMemcpyHostToDevice));
    }
}

// The graph's second run reads a row that lies where a shorter one lay during the first.
void run_graph_on_a_longer_row(float *out, const float **rows) {
    hipStream_t stream;
    CHECK(hipStreamCreate(&stream));
    float *shorter = on_device<float>(4), *longer = nullptr;
    hipGraphExec_t runnable = capture(stream, out, rows);
    CHECK(hipGraphLaunch(runnable, stream));
    CHECK(hipStreamSynchronize(stream));
    CHECK(hipFree(shorter));
    for (int tries = 0; longer != shorter && tries < 1000; tries++)
        longer = on_device<float>(N);
    CHECK(longer == shorter ? hipMemcpy(rows + 1, &longer, sizeof longer, hipMemcpyHostToDevice) : hipErrorUnknown);
    CHECK(hipGraphLaunch(runnable, stream));
    CHECK(hipStreamSynchronize(stream));
    show("longer", out);
}

int main(int count_of_words, char **words) {
    bool wrong = !strcmp(words[1], "wrong");
    int far = wrong ? N + 3 : N - 1;
    float *out = on_device<float>(N), *x = on_device<float>(N), *y = on_device<float>(N);
    const float *both[] = {x, y}, **rows = (const float **)on_device<long>(2);
    CHECK(hipMemcpy(rows, both, sizeof both, hipMemcpyHostToDevice));
    if (!strcmp(words[1], "longer"))
        return run_graph_on_a_longer_row(out, rows), 0;
    if (count_of_words > 2)
        return run_graph(out, rows, wrong), 0;

    gather<<<1, N>>>(out, on_device<short>(N), far), show("gather<short>", out);
    gather<<<1, N>>>(out, on_device<double>(N), wrong ? -2 : 0), show("gather<double>", out);
    through_a_call<<<1, N>>>(out, x, far), show("through_a_call", out);
    flat<<<1, N>>>(out, x, far), show("flat", out);
    Row *copies = (Row *)on_device<float>(80 * N);
    copy_rows<<<1, N>>>(copies, (Row *)on_device<float>(80 * N), far), show("copy_rows", copies, 80 * N);
    in_a_struct<<<1, N>>>(out, Span{N, x}, far), show("in_a_struct", out);
    in_a_table<<<1, N>>>(out, rows, far), show("in_a_table", out);
    std::vector<float> threes(N, 3);
    CHECK(hipMemcpyToSymbol(HIP_SYMBOL(weights), threes.data(), sizeof weights));
    variable<<<1, N>>>(out, far), show("variable", out);
    shared<<<1, N>>>(out, far), show("shared", out);
    dynamic_shared<<<1, N, N * sizeof(float)>>>(out, far), show("dynamic_shared", out);
    local<<<1, N>>>(out, x, far), show("local", out);
    int *counts = on_device<int>(N);
    count<<<dim3(2, 3), N>>>(counts, wrong ? 1 << 30 : 0), show("count", counts);
    walk<<<1, N>>>(out, x, wrong ? N + 2 : N), show("walk", out);
    optional<<<1, N>>>(out, nullptr, far), show("optional", out);
    float *stale = on_device<float>(N);
    CHECK(wrong ? hipFree(stale) : hipSuccess);
    late<<<1, N>>>(stale), show("late", out);
    jump<<<1, N>>>(out, wrong ? y - out : 0), show("jump", y);
}
