// Graphs, built and changed in every way that the runtime has. Each kernel in them has a step of its own.
#include "bump.h"
#include "newer.h"

static hipStream_t stream;

static hipGraph_t new_graph() {
    hipGraph_t graph;
    CHECK(hipGraphCreate(&graph, 0));
    return graph;
}

static hipGraphNode_t add(hipGraph_t graph, char step, float *data, hipGraphNode_t after = nullptr) {
    Job job{step, data};
    hipGraphNode_t node;
    CHECK(hipGraphAddKernelNode(&node, graph, after ? &after : nullptr, after ? 1 : 0, &job.node));
    return node;
}

static hipGraph_t pair(char first, char second, float *data) {
    hipGraph_t graph = new_graph();
    add(graph, second, data, add(graph, first, data));
    return graph;
}

static void set(hipGraphNode_t node, char step, float *data) {
    Job job{step, data};
    CHECK(hipGraphKernelNodeSetParams(node, &job.node));
}

static std::vector<hipGraphNode_t> nodes_of(hipGraph_t graph) {
    size_t count;
    CHECK(hipGraphGetNodes(graph, nullptr, &count));
    std::vector<hipGraphNode_t> nodes(count);
    CHECK(hipGraphGetNodes(graph, nodes.data(), &count));
    return nodes;
}

static void run_once(hipGraph_t graph) {
    hipGraphExec_t executable = instantiate(graph);
    run(executable, stream);
    CHECK(hipGraphExecDestroy(executable));
}

// The executable graph outlives its source, and a second stream joins the capture through an event.
static void captured(float *data) {
    hipStream_t side = new_stream();
    hipEvent_t forked, joined;
    CHECK(hipEventCreate(&forked));
    CHECK(hipEventCreate(&joined));
    hipGraph_t graph = capture(stream, [&] {
        Job{1, data}.launch(stream);
        CHECK(hipEventRecord(forked, stream));
        CHECK(hipStreamWaitEvent(side, forked, 0));
        Job{2, data}.launch(side);
        CHECK(hipEventRecord(joined, side));
        CHECK(hipStreamWaitEvent(stream, joined, 0));
        Job{3, data}.launch(stream);
    });
    hipGraphExec_t executable = instantiate(graph);
    run(executable, stream);
    CHECK(hipGraphDestroy(graph));
    run(executable, stream);
}

// The nodes run in another order than they were added in, and one is gone.
static void added(float *data) {
    hipGraph_t graph = new_graph();
    hipGraphNode_t last = add(graph, 1, data), gone = add(graph, 2, data), first = add(graph, 3, data);
    CHECK(hipGraphAddDependencies(graph, &first, &last, 1));
    CHECK(hipGraphDestroyNode(gone));
    hipGraphExec_t executable;
    CHECK(hipGraphInstantiateWithFlags(&executable, graph, 0));
    run(executable, stream);
}

static void changed(float *data) {
    hipGraph_t graph = capture(stream, [&] {
        Job{1, data}.launch(stream);
        Job{2, data}.launch(stream);
    });
    hipGraphExec_t executable = instantiate(graph);
    set(nodes_of(graph)[0], 3, data); // too late for the executable graph
    run(executable, stream);
    Job job{4, data};
    CHECK(hipGraphExecKernelNodeSetParams(executable, nodes_of(graph)[1], &job.node));
    run(executable, stream);
    run_once(graph);
}

// As llama.cpp does: a node's parameters are read, changed in one place and set again.
static void read_back(float *data) {
    hipGraph_t graph = new_graph();
    hipGraphNode_t node = add(graph, 1, data);
    hipKernelNodeParams params;
    CHECK(hipGraphKernelNodeGetParams(node, &params));
    Job job{2, data};
    params.kernelParams = job.params;
    CHECK(hipGraphKernelNodeSetParams(node, &params));
    run_once(graph);
}

static void cloned(float *data) {
    hipGraph_t graph = pair(1, 2, data), clone;
    CHECK(hipGraphClone(&clone, graph));
    hipGraphNode_t found;
    CHECK(hipGraphNodeFindInClone(&found, nodes_of(graph)[0], clone));
    set(found, 3, data);
    set(nodes_of(graph)[1], 4, data);
    run_once(clone);
    set(nodes_of(clone)[1], 5, data);
    run_once(clone);
    run_once(graph);
}

static void nested(float *data) {
    hipGraph_t graph = new_graph(), child = pair(2, 3, data), embedded;
    hipGraphNode_t first = add(graph, 1, data), node;
    CHECK(hipGraphAddChildGraphNode(&node, graph, &first, 1, child));
    set(nodes_of(child)[0], 9, data); // the parent has its own copy
    run_once(graph);
    CHECK(hipGraphChildGraphNodeGetGraph(node, &embedded));
    set(nodes_of(embedded)[1], 4, data);
    hipGraph_t clone;
    CHECK(hipGraphClone(&clone, graph));
    CHECK(hipGraphDestroy(graph));
    run_once(clone);
}

static void updated(float *data) {
    hipGraph_t graph = pair(1, 2, data);
    hipGraphExec_t executable = instantiate(graph);
    run(executable, stream);
    hipGraphNode_t culprit;
    hipGraphExecUpdateResult result;
    CHECK(hipGraphExecUpdate(executable, pair(3, 4, data), &culprit, &result));
    run(executable, stream);
    hipGraph_t shorter = new_graph();
    add(shorter, 9, data);
    std::printf("update %d\n", hipGraphExecUpdate(executable, shorter, &culprit, &result));
    (void)hipGetLastError();
    Job job{5, data};
    CHECK(hipGraphExecKernelNodeSetParams(executable, nodes_of(graph)[0], &job.node));
    run(executable, stream);
}

// Each graph tends to get the addresses of the one before.
static void reused(float *data) {
    for (char step = 1; step < 8; step += 2) {
        hipGraph_t graph = pair(step, step + 1, data);
        run_once(graph);
        CHECK(hipGraphDestroy(graph));
    }
}

// The rest need HIP 6.

static void other_child(float *data) {
    hipGraph_t graph = new_graph();
    hipGraphNode_t node;
    CHECK(hipGraphAddChildGraphNode(&node, graph, nullptr, 0, pair(1, 2, data)));
    hipGraphExec_t executable = instantiate(graph);
    CHECK(hipGraphExecChildGraphNodeSetParams(executable, node, pair(3, 4, data)));
    run(executable, stream);
    run_once(graph);
}

static void disabled(float *data) {
    hipGraph_t graph = pair(1, 2, data);
    hipGraphExec_t executable = instantiate(graph);
    for (unsigned enabled : {0, 1}) {
        CHECK(call("hipGraphNodeSetEnabled", executable, nodes_of(graph)[0], enabled));
        run(executable, stream);
    }
}

static void any_node(float *data) {
    hipGraph_t graph = new_graph();
    hipGraphNode_t first, second;
    Job job{1, data};
    AnyNode kernel = {AnyNode::KERNEL}, child = {AnyNode::CHILD};
    kernel.kernel = job.node;
    child.child = pair(2, 3, data);
    CHECK(call("hipGraphAddNode", &first, graph, nullptr, size_t{0}, &kernel));
    CHECK(call("hipGraphAddNode", &second, graph, &first, size_t{1}, &child));
    job.step = 4;
    CHECK(call("hipGraphNodeSetParams", first, &kernel));
    hipGraphExec_t executable;
    size_t instantiate_params[4] = {};
    CHECK(call("hipGraphInstantiateWithParams", &executable, graph, instantiate_params));
    run(executable, stream);
    job.step = 5;
    CHECK(call("hipGraphExecNodeSetParams", executable, first, &kernel));
    run(executable, stream);
}

static void per_thread(float *data) {
    hipGraph_t graph;
    Job job{1, data};
    CHECK(call("hipStreamBeginCapture_spt", nullptr, hipStreamCaptureModeGlobal));
    CHECK(call("hipLaunchKernel_spt", bump_symbol(), dim3(GRID), dim3(BLOCK), job.params, size_t{SHARED}, nullptr));
    CHECK(call("hipStreamEndCapture_spt", nullptr, &graph));
    CHECK(call("hipGraphLaunch_spt", instantiate(graph), nullptr));
}

static void into_graph(float *data) {
    hipGraph_t graph = new_graph();
    hipGraphNode_t first = add(graph, 1, data);
    CHECK(call("hipStreamBeginCaptureToGraph", stream, graph, &first, nullptr, size_t{1}, hipStreamCaptureModeGlobal));
    Job{2, data}.launch(stream);
    CHECK(hipStreamEndCapture(stream, &graph));
    run_once(graph);
}

// The capture is ended by a forbidden call, so its kernel never runs.
static void invalidated(float *data) {
    hipGraph_t graph;
    hipStream_t spoilt = new_stream();
    CHECK(hipStreamBeginCapture(spoilt, hipStreamCaptureModeGlobal));
    Job{9, data}.launch(spoilt);
    std::printf("synchronize %d\n", hipDeviceSynchronize());
    std::printf("end %d\n", hipStreamEndCapture(spoilt, &graph));
    (void)hipGetLastError();
    run_once(pair(1, 2, data));
}

#define SCENARIO(name)                                                                                                 \
    Scenario {                                                                                                         \
        #name, [] {                                                                                                    \
            float *data = zeros();                                                                                     \
            name(data);                                                                                                \
            report(#name, data);                                                                                       \
        }                                                                                                              \
    }

int main(int argc, char **argv) {
    stream = new_stream();
    return run_scenarios(argc, argv,
                         {SCENARIO(captured), SCENARIO(added), SCENARIO(changed), SCENARIO(read_back), SCENARIO(cloned),
                          SCENARIO(nested), SCENARIO(updated), SCENARIO(reused), SCENARIO(disabled), SCENARIO(any_node),
                          SCENARIO(per_thread), SCENARIO(into_graph), SCENARIO(invalidated), SCENARIO(other_child)});
}
