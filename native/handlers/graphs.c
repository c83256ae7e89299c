#include "handlers/graphs.h"

#include "handlers/devices.h"
#include "loader/routes.h"
#include "python/agent.h"

enum { HIP_CAPTURE_INVALIDATED = 901, HIP_LEGACY_STREAM = 1 };

atomic_int graphs_being_built;
// CANN streams that are bound to a model or are updating a task group.
static struct map diverted_streams;

word on_begin_capture(struct thread *thread, struct call *call) {
    graphs_being_built++;
    word result = forward(thread, call);
    if (status_of(result) != 0)
        graphs_being_built--;
    return result;
}

static void report_change(struct thread *thread, struct call *call, int32_t status) {
    if (!agent_ready(thread))
        return;
    struct upcall upcall = {.call = call, .status = status, .device = DEVICE_UNKNOWN};
    if (call->entry->runtime == HIP && status == 0)
        upcall.device = current_device(thread, HIP);
    agent_rare_upcall(thread, agent.graph_change, &upcall, NULL);
}

static word report_result(struct thread *thread, struct call *call, word result) {
    if (call->entry->form && (status_of(result) == 0 || call->entry->form == GRAPH_END_CAPTURE))
        report_change(thread, call, status_of(result));
    return result;
}

// Before the real call: after it, another thread may already have been given the same handle.
word on_graph_release(struct thread *thread, struct call *call) {
    report_change(thread, call, 0);
    return forward(thread, call);
}

void report_child_graph(struct thread *thread, const struct call *call, void *child) {
    struct call as_child_call = *call;
    as_child_call.entry = &entries[ID_hipGraphAddChildGraphNode];
    as_child_call.child_graph = child;
    report_change(thread, &as_child_call, 0);
}

// After other errors the capture may go on. Counting too high only costs a question per launch.
word on_end_capture(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    if (status_of(result) != 0 && status_of(result) != HIP_CAPTURE_INVALIDATED)
        return result;
    graphs_being_built--;
    return report_result(thread, call, result);
}

// Diverts `stream` to `graph` or, without one, ends that.
word on_divert_stream(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    if (status_of(result) == 0) {
        lock_tables();
        graphs_being_built -= map_remove(&diverted_streams, call->stream, 0) != NULL;
        graphs_being_built += call->graph && map_put(&diverted_streams, call->stream, 0, call->graph);
        unlock_tables();
    }
    return report_result(thread, call, result);
}

// A destroyed model lets go of its streams.
static void release_streams_of(const void *graph) {
    lock_tables();
    for (size_t i = 0; i < diverted_streams.capacity; i++)
        while (graph && diverted_streams.slots[i].value == graph) {
            map_remove(&diverted_streams, diverted_streams.slots[i].key, 0);
            graphs_being_built--;
        }
    unlock_tables();
}

word on_graph_change(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    if (call->entry->form == GRAPH_DESTROY && status_of(result) == 0)
        release_streams_of(call->graph);
    return report_result(thread, call, result);
}

// Sets `call->node` to the node that the stream's next one would follow, if there is just one.
static bool is_hip_capturing(struct call *call) {
    word stream = (word)stream_of(call), id, node_count = 0;
    // The default streams cannot be captured, and asking about them during a capture is an error.
    __auto_type ask = stream > HIP_LEGACY_STREAM ? RUNTIME_FUNCTION(hipStreamGetCaptureInfo_v2) : NULL;
    int32_t state = 0;
    void **nodes = NULL;
    if (!ask || ask(stream, (word)&state, (word)&id, (word)&call->graph, (word)&nodes, (word)&node_count) != 0)
        return false;
    call->node = nodes && node_count == 1 ? *nodes : NULL;
    return state != 0;
}

bool find_captured_node(struct call *call) {
    void *before = call->node;
    if (!is_hip_capturing(call) || call->node == before)
        call->node = NULL;
    return call->node != NULL;
}

bool find_capturing_graph(struct call *call) {
    if (call->entry->runtime == HIP)
        return is_hip_capturing(call);
    word stream = (word)stream_of(call);
    int32_t state = 0;
    lock_tables();
    call->graph = map_get(&diverted_streams, call->stream, 0);
    bool capture_in_progress = (size_t)graphs_being_built > diverted_streams.count;
    unlock_tables();
    __auto_type ask = stream && capture_in_progress ? RUNTIME_FUNCTION(rtStreamGetCaptureInfo) : NULL;
    return call->graph || (ask && ask(stream, (word)&state, (word)&call->graph, 0, 0, 0) == 0 && state != 0);
}
