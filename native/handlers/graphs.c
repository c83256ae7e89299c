#include "handlers/graphs.h"

#include "handlers/devices.h"
#include "handlers/launch.h"
#include "loader/routes.h"
#include "record/graph_log.h"
#include "record/log.h"

#include <stdlib.h>

enum { HIP_CAPTURE_INVALIDATED = 901, HIP_LEGACY_STREAM = 1 };

atomic_int graphs_being_built;
// CANN streams that are bound to a model or are updating a task group.
static struct map diverted_streams;

static void describe_graph(const void *handle, struct upcall *upcall) {
    lock_tables();
    const struct graph *graph = find_graph(handle);
    upcall->kernel_count = graph ? node_count(&graph->nodes) : 0;
    upcall->had_disabled_nodes = graph && graph->had_disabled_nodes;
    for (size_t i = 0; i < upcall->kernel_count && !upcall->step_count; i++) {
        const struct graph_kernel *kernel = node_at(&graph->nodes, i)->kernel;
        upcall->step_count = kernel && kernel->watcher;
    }
    unlock_tables();
}

static void note_missed_change(const void *handle) {
    lock_tables();
    struct graph *graph = find_graph(handle);
    if (graph)
        graph->missed_change = true;
    unlock_tables();
}

// Python needs to know only what it takes to stop a graph at a watched kernel. On CANN that begins with the capture.
static void tell_python(struct thread *thread, struct call *call) {
    enum runtime runtime = call->entry->runtime;
    if (!agent.graph_change || (runtime == HIP && !watched_graph_kernels))
        return;
    struct upcall upcall = {.call = call, .device = current_device(thread, runtime), .missed_change = true};
    enum form variety = call->entry->form & VARIETY;
    const void *handle = variety == GRAPH_INSTANTIATE ? *call->out : call->graph;
    if (variety == GRAPH_READ_NODE)
        upcall.ordinal = launch_in_node(call->node);
    else
        describe_graph(handle, &upcall);
    agent_rare_upcall(thread, agent.graph_change, &upcall, NULL);
    if (upcall.missed_change)
        note_missed_change(handle);
}

static void note_graph_change(struct thread *thread, struct call *call) {
    if (agent_ready(thread)) {
        follow_graph_change(call, 0);
        tell_python(thread, call);
    }
}

word on_begin_capture(struct thread *thread, struct call *call) {
    graphs_being_built++;
    word result = forward(thread, call);
    if (status_of(result) != 0)
        graphs_being_built--;
    else if (find_capturing_graph(call))
        note_graph_change(thread, call);
    return result;
}

// Before the real call: after it, another thread may already have been given the same handle.
word on_graph_release(struct thread *thread, struct call *call) {
    note_graph_change(thread, call);
    return forward(thread, call);
}

// Python may add tasks before the group begins and after it has ended, but none inside.
word on_task_group(struct thread *thread, struct call *call) {
    bool is_captured = may_be_capturing() && find_capturing_graph(call);
    bool begins = (call->entry->form & VARIETY) == GRAPH_BEGIN_GROUP;
    if (is_captured && begins)
        note_graph_change(thread, call);
    word result = forward(thread, call);
    if (is_captured && !begins && status_of(result) == 0)
        note_graph_change(thread, call);
    return result;
}

void note_child_node(struct thread *thread, const struct call *call, void *child) {
    struct call as_child_call = *call;
    as_child_call.entry = &entries[ID_hipGraphAddChildGraphNode];
    as_child_call.child_graph = child;
    note_graph_change(thread, &as_child_call);
}

void note_node_parameters(struct thread *thread, struct call *call) {
    if (call->graph && !call->out && agent_is_open)
        tell_python(thread, call);
}

// After other errors the capture may go on. Counting too high only costs a question per launch.
word on_end_capture(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    if (status_of(result) != 0 && status_of(result) != HIP_CAPTURE_INVALIDATED)
        return result;
    graphs_being_built--;
    follow_graph_change(call, status_of(result));
    return result;
}

// Diverts `stream` to `graph` or, without one, ends that.
word on_divert_stream(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    if (status_of(result) == 0) {
        lock_tables();
        graphs_being_built -= map_remove(&diverted_streams, call->stream, 0) != NULL;
        graphs_being_built += call->graph && map_put(&diverted_streams, call->stream, 0, call->graph);
        unlock_tables();
        note_graph_change(thread, call);
    }
    return result;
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
    if (status_of(result) != 0)
        return result;
    if (call->entry->form == GRAPH_DESTROY)
        release_streams_of(call->graph);
    note_graph_change(thread, call);
    return result;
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

// False if the kernel ran instead, as it does for the calls that this version of HIP cannot capture.
static bool find_captured_node(struct call *call) {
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

void finish_capture(struct thread *thread, struct launch *launch) {
    struct call *call = launch->call;
    struct launch_record *record = launch->record;
    if (call->entry->runtime == HIP && !launch->into_graph && !find_captured_node(call)) {
        record->head.flags &= ~LAUNCH_CAPTURED;
        log_count(&thread->lane, record->kernel);
        return;
    }
    if ((entries[record->head.call].form & VARIETY) == ARGS_GRAPH)
        return;
    const struct launch_record *sent = launch->upcall.edited ? launch->upcall.record : record;
    struct graph_kernel *kernel = new_graph_kernel(sent, launch->resume ? launch->plan : NULL);
    if (!kernel)
        return;
    kernel->record.head = record->head;
    kernel->record.head.words = sent->head.words;
    kernel->record.head.flags = sent->head.flags;
    kernel->record.task_stream = record->task_stream;
    launch->upcall.position = add_graph_kernel(call, launch->into_graph, kernel);
    if (launch->into_graph)
        note_node_parameters(thread, call);
}

// Counts the graph's kernels, as if each had been launched, and lists the watched ones for Python.
static struct graph_step *count_kernels(struct thread *thread, bool runs, struct upcall *upcall) {
    lock_tables();
    const struct graph *graph = find_graph(upcall->call->launched_graph);
    upcall->kernel_count = graph ? node_count(&graph->nodes) : 0;
    upcall->missed_change = graph && graph->missed_change;
    struct graph_step *steps = watched_graph_kernels ? calloc(upcall->kernel_count + 1, sizeof *steps) : NULL;
    for (uint32_t i = 0; i < upcall->kernel_count; i++) {
        const struct node *node = node_at(&graph->nodes, i);
        if (!runs_kernel(node))
            continue;
        if (runs)
            log_count(&thread->lane, node->kernel->record.kernel);
        if (!node->kernel->watcher || !steps)
            continue;
        struct graph_step *step = &steps[upcall->step_count];
        *step = (struct graph_step){.index = node->kernel->record.index, .position = i};
        step->is_wanted = runs && is_wanted(node->kernel->watcher, &step->ordinal);
        upcall->step_count += step->is_wanted || agent.watches_graphs;
    }
    unlock_tables();
    return steps;
}

static struct graph_reference refer_to(const void *handle) {
    lock_tables();
    struct graph *graph = find_graph(handle);
    if (graph)
        list_graph(graph);
    struct graph_reference reference = graph ? graph->listing.reference : (struct graph_reference){0};
    unlock_tables();
    return reference;
}

// All graphs share one plan, and so one id in the log. The record's arguments say which kernels this one holds.
word on_graph_launch(struct thread *thread, struct call *call) {
    if (!agent_ready(thread))
        return forward(thread, call);
    struct graph_reference reference = refer_to(call->launched_graph);
    struct call logged = *call;
    logged.function = (void *)call->entry;
    logged.args = &reference;
    logged.size = sizeof reference;
    struct launch launch = {0};
    launch_begin(thread, &logged, &launch);
    if (!launch.record)
        return forward(thread, call);

    struct upcall *upcall = &launch.upcall;
    *upcall = (struct upcall){.call = call, .device = launch.record->head.device, .record = launch.record};
    struct graph_step *steps = count_kernels(thread, !(launch.record->head.flags & LAUNCH_CAPTURED), upcall);
    upcall->steps = steps;
    if (launch.record->kernel && (upcall->step_count || agent.watches_graphs))
        launch.resume = agent_upcall(thread, agent.graph_launch, upcall, &launch.record->head);
    free(steps);
    // Python skips the call when it has run the graph itself, from one stop to the next.
    word result = upcall->skip ? (uint32_t)upcall->status : forward(thread, call);
    upcall->skip = false;
    launch_end(thread, &launch, status_of(result));
    return result;
}
