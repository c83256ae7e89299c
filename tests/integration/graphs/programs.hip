// programs SCENARIO [NUMBER...]. programs.py has the first scenarios for CANN.
#include "../../apps/hip/app.h"

#include <dlfcn.h>
#include <fstream>
#include <string>
#include <sys/resource.h>
#include <thread>
#include <unistd.h>

__global__ void add_one(float *x) {
    x[threadIdx.x] += 1;
}

__global__ void spoil(float *x) {
    x[threadIdx.x] = threadIdx.x == 5 ? __builtin_nanf("") : 2 * x[threadIdx.x];
}

__global__ void mend(float *x) {
    if (threadIdx.x == 5)
        x[5] = 0;
}

__global__ void add(float *x, float amount) {
    x[threadIdx.x] += amount;
}

static hipStream_t stream;
static long numbers[2];

static float *filled(float value) {
    float *x;
    CHECK(hipMalloc(&x, BYTES));
    CHECK(hipMemcpy(x, std::vector<float>(N, value).data(), BYTES, hipMemcpyHostToDevice));
    return x;
}

static void show(const float *x) {
    float first;
    CHECK(hipStreamSynchronize(stream));
    CHECK(hipMemcpy(&first, x, sizeof first, hipMemcpyDefault));
    std::printf("%g\n", first);
}

template <typename Body> static hipGraph_t capture(Body body) {
    hipGraph_t graph;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    body();
    CHECK(hipStreamEndCapture(stream, &graph));
    return graph;
}

static hipGraphExec_t instantiate(hipGraph_t graph) {
    hipGraphExec_t executable;
    CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    return executable;
}

static void update(hipGraphExec_t executable, hipGraph_t graph) {
    hipGraphNode_t culprit;
    hipGraphExecUpdateResult result;
    CHECK(hipGraphExecUpdate(executable, graph, &culprit, &result));
    CHECK(hipGraphDestroy(graph));
}

static void three_kernels(float *x) {
    add_one<<<1, N, 0, stream>>>(x);
    spoil<<<1, N, 0, stream>>>(x);
    mend<<<1, N, 0, stream>>>(x);
}

static void chain() {
    float *x = filled(0);
    hipGraphExec_t executable = instantiate(capture([&] { three_kernels(x); }));
    for (int step = 0; step < 3; step++)
        CHECK(hipGraphLaunch(executable, stream));
    show(x);
}

static void without_graph() {
    float *x = filled(0);
    for (int step = 0; step < 3; step++)
        three_kernels(x);
    show(x);
}

static void stale() {
    float *x = filled(0);
    hipGraphExec_t executable = instantiate(capture([&] {
        add_one<<<1, N, 0, stream>>>(x); // the capture
    }));
    CHECK(hipGraphLaunch(executable, stream));
    show(x);
    CHECK(hipFree(x)); // the free
    float *next = nullptr;
    for (int tries = 0; next != x && tries < 1000; tries++)
        CHECK(hipMalloc(&next, BYTES)); // the new owner
    CHECK(next != x);
    CHECK(hipGraphLaunch(executable, stream));
    CHECK(hipStreamSynchronize(stream));
}

// The bad address is in no argument, so it does not tell which kernel failed.
__global__ void add_far(float *x, long offset) {
    x[offset] += 1;
}

static void fault() {
    float *x = filled(0);
    hipGraphExec_t executable = instantiate(capture([&] {
        add_one<<<1, N, 0, stream>>>(x);
        add_far<<<1, 1, 0, stream>>>(x, 1L << 30);
        mend<<<1, N, 0, stream>>>(x);
    }));
    CHECK(hipGraphLaunch(executable, stream));
    show(x);
}

// A fill, a copy and a side branch between the kernels, and then all of it updated.
static void mixed() {
    float *x = filled(5), *y = filled(0);
    hipStream_t side;
    hipEvent_t forked, joined;
    CHECK(hipStreamCreate(&side));
    CHECK(hipEventCreate(&forked));
    CHECK(hipEventCreate(&joined));
    auto work = [&](float amount) {
        CHECK(hipMemsetAsync(x, 0, BYTES, stream));
        add<<<1, N, 0, stream>>>(x, amount);
        CHECK(hipMemcpyAsync(y, x, BYTES, hipMemcpyDeviceToDevice, stream));
        CHECK(hipEventRecord(forked, stream));
        CHECK(hipStreamWaitEvent(side, forked, 0));
        add<<<1, N, 0, side>>>(y, 100);
        add_one<<<1, N, 0, stream>>>(x);
        CHECK(hipEventRecord(joined, side));
        CHECK(hipStreamWaitEvent(stream, joined, 0));
        CHECK(hipMemcpyAsync(x, y, BYTES, hipMemcpyDeviceToDevice, stream));
        add<<<1, N, 0, stream>>>(x, 1000);
    };
    hipGraphExec_t executable = instantiate(capture([&] { work(10); }));
    CHECK(hipGraphLaunch(executable, stream));
    show(x);
    update(executable, capture([&] { work(20); }));
    CHECK(hipGraphLaunch(executable, stream));
    show(x);
}

struct AddNode {
    float *x, amount;
    void *params[2] = {&x, &amount};
    hipKernelNodeParams node = {N, nullptr, reinterpret_cast<void *>(add), 1, params, 0};
};

// Nodes that are no kernels, which are then changed in the executable graph. The host can read this memory.
static void other_nodes() {
    float *x;
    CHECK(hipHostMalloc(&x, BYTES));
    auto filling = [x](float value) {
        hipMemsetParams parameters = {x, 4, 1, 0, 0, N};
        std::memcpy(&parameters.value, &value, sizeof value);
        return new hipMemsetParams(parameters);
    };
    hipGraph_t graph;
    CHECK(hipGraphCreate(&graph, 0));
    hipGraphNode_t first_fill, kernel, host, fill, last;
    CHECK(hipGraphAddMemsetNode(&first_fill, graph, nullptr, 0, filling(1)));
    CHECK(hipGraphAddKernelNode(&kernel, graph, &first_fill, 1, &(new AddNode{x, 10})->node));
    hipHostNodeParams print = {[](void *seen) { std::printf("host %g\n", *static_cast<float *>(seen)); }, x};
    CHECK(hipGraphAddHostNode(&host, graph, &kernel, 1, &print));
    CHECK(hipGraphAddMemsetNode(&fill, graph, &host, 1, filling(0)));
    CHECK(hipGraphAddKernelNode(&last, graph, &fill, 1, &(new AddNode{x, 100})->node));
    hipGraphExec_t executable = instantiate(graph);
    CHECK(hipGraphLaunch(executable, stream));
    show(x);
    print.fn = [](void *seen) { std::printf("other host %g\n", *static_cast<float *>(seen)); };
    CHECK(hipGraphExecMemsetNodeSetParams(executable, first_fill, filling(2)));
    CHECK(hipGraphExecHostNodeSetParams(executable, host, &print));
    CHECK(hipGraphExecMemsetNodeSetParams(executable, fill, filling(3)));
    CHECK(hipGraphLaunch(executable, stream));
    show(x);
}

static void changed_copy() {
    float *x = filled(0);
    hipGraph_t graph;
    CHECK(hipGraphCreate(&graph, 0));
    hipGraphNode_t copy, kernel;
    CHECK(hipGraphAddMemcpyNode1D(&copy, graph, nullptr, 0, x, filled(1), BYTES, hipMemcpyDeviceToDevice));
    CHECK(hipGraphAddKernelNode(&kernel, graph, &copy, 1, &(new AddNode{x, 10})->node));
    hipGraphExec_t executable = instantiate(graph);
    CHECK(hipGraphLaunch(executable, stream));
    show(x);
    CHECK(hipGraphExecMemcpyNodeSetParams1D(executable, copy, x, filled(2), BYTES, hipMemcpyDeviceToDevice));
    CHECK(hipGraphLaunch(executable, stream));
    show(x);
}

// A library's constructor changes the graph while another thread is in a hook, so it may not wait for Python.
static void changed_by_constructor() {
    static hipGraphExec_t executable;
    static hipGraphNode_t fill;
    static hipMemsetParams filling;
    float *x = filled(0), *other = filled(0), five = 5;
    filling = {x, 4, 1, 0, 0, N};
    hipGraph_t graph;
    hipGraphNode_t kernel;
    CHECK(hipGraphCreate(&graph, 0));
    CHECK(hipGraphAddMemsetNode(&fill, graph, nullptr, 0, &filling));
    CHECK(hipGraphAddKernelNode(&kernel, graph, &fill, 1, &(new AddNode{x, 10})->node));
    executable = instantiate(graph);

    std::thread launcher([other] { mend<<<1, N>>>(other); });
    while (access("in the hook", F_OK) != 0)
        usleep(1000);
    std::memcpy(&filling.value, &five, sizeof five);
    void (*change)() = [] { CHECK(hipGraphExecMemsetNodeSetParams(executable, fill, &filling)); };
    setenv("CONSTRUCTOR_CALLS", std::to_string(reinterpret_cast<uintptr_t>(change)).c_str(), 1);
    CHECK(!dlopen("./constructor.so", RTLD_NOW));
    std::ofstream("changed");
    launcher.join();

    CHECK(hipGraphLaunch(executable, stream));
    show(x);
}

static void own_memory() {
    float *x = filled(0), *temporary;
    hipGraphExec_t executable = instantiate(capture([&] {
        CHECK(hipMallocAsync(reinterpret_cast<void **>(&temporary), BYTES, stream));
        three_kernels(x);
        CHECK(hipFreeAsync(temporary, stream));
    }));
    CHECK(hipGraphLaunch(executable, stream));
    show(x);
}

// NODES STEPS: the first node gets a new argument at each step.
static hipGraphExec_t many_steps(float *x) {
    AddNode job{x, 0};
    hipGraph_t graph;
    CHECK(hipGraphCreate(&graph, 0));
    std::vector<hipGraphNode_t> nodes(numbers[0]);
    for (size_t i = 0; i < nodes.size(); i++)
        CHECK(hipGraphAddKernelNode(&nodes[i], graph, i ? &nodes[i - 1] : nullptr, i > 0, &job.node));
    hipGraphExec_t executable = instantiate(graph);
    for (; job.amount < numbers[1]; job.amount++) {
        CHECK(hipGraphExecKernelNodeSetParams(executable, nodes[0], &job.node));
        CHECK(hipGraphLaunch(executable, stream));
        CHECK(hipStreamSynchronize(stream));
    }
    return executable;
}

static void updates() {
    float *x = filled(0);
    many_steps(x);
    for (int i = 0; i < 5; i++)
        mend<<<1, N, 0, stream>>>(x);
    CHECK(hipStreamSynchronize(stream));
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    std::printf("%ld\n", usage.ru_maxrss);
}

static void updates_and_abort() {
    CHECK(hipGraphLaunch(many_steps(filled(0)), stream));
    std::abort();
}

int main(int count, char **words) {
    for (int i = 2; i < count && i < 4; i++)
        numbers[i - 2] = std::atol(words[i]);
    CHECK(hipStreamCreate(&stream));
#define RUN(name)                                                                                                      \
    if (std::string(words[1]) == #name)                                                                                \
        return name(), 0;
    RUN(chain) RUN(without_graph) RUN(stale) RUN(fault) RUN(mixed);
    RUN(other_nodes) RUN(changed_copy) RUN(own_memory) RUN(updates) RUN(updates_and_abort);
    RUN(changed_by_constructor);
    return 2;
}
