// As llama.cpp does at each token: capture the step anew, update one executable graph and launch it.
// It prints the nanoseconds that the quickest batch took. Usage: graph_steps BUNDLE BATCHES STEPS NODES
#include "check.h"
#include "clock.h"

#include <hip/hip_runtime_api.h>
#include <limits.h>

static hipFunction_t function;
static hipStream_t stream;
static hipGraphExec_t executable;
static void *memory;

static void step(int number, long nodes) {
    float scale = 2;
    void *arguments[] = {&memory, &memory, &scale, &number};
    hipGraph_t graph;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
    for (long node = 0; node < nodes; node++)
        CHECK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
    CHECK(hipStreamEndCapture(stream, &graph));
    hipGraphNode_t culprit;
    hipGraphExecUpdateResult result;
    CHECK(executable ? hipGraphExecUpdate(executable, graph, &culprit, &result)
                     : hipGraphInstantiate(&executable, graph, NULL, NULL, 0));
    CHECK(hipGraphLaunch(executable, stream));
    CHECK(hipStreamSynchronize(stream));
    CHECK(hipGraphDestroy(graph));
}

int main(int count, char **words) {
    CHECK(count != 5);
    long batches = atol(words[2]), steps = atol(words[3]), nodes = atol(words[4]), quickest = LONG_MAX;
    hipModule_t module;
    CHECK(hipModuleLoad(&module, words[1]));
    CHECK(hipModuleGetFunction(&function, module, "kernel_00"));
    CHECK(hipStreamCreate(&stream));
    CHECK(hipMalloc(&memory, 4096));
    for (long batch = 0; batch < batches; batch++) {
        long start = nanoseconds();
        for (int number = 0; number < steps; number++)
            step(number, nodes);
        long elapsed = nanoseconds() - start;
        quickest = elapsed < quickest ? elapsed : quickest;
    }
    printf("%ld\n", quickest);
}
