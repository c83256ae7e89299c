// Tells which launches go into a graph instead of running, and follows the calls that build and launch graphs.
#pragma once

#include "base/thread.h"

#include <stdatomic.h>

struct graph_kernel;
struct launch;

// Captures in progress and diverted streams. While it is zero, no launch need ask.
extern atomic_int graphs_being_built;

static inline bool may_be_capturing(void) {
    return graphs_being_built != 0;
}

// Whether the call's stream feeds a graph. If so, sets `call->graph`.
bool find_capturing_graph(struct call *call);
// After a captured launch has succeeded: adds it to its graph.
void finish_capture(struct thread *thread, struct launch *launch);
// After a call that made a node from a hipMemAllocNodeParams.
void record_allocation_node(struct thread *thread, const void *parameters);
// After a call that set a node of any type, and was given a child graph.
void note_child_node(struct thread *thread, const struct call *call, void *child);
// After a call that set a node of any other type.
void note_node_parameters(struct thread *thread, struct call *call);

// Fills `handles` with all of a HIP graph's nodes, in the order in which they run. Without `handles` it only counts.
size_t list_graph_nodes(void *graph, void **handles, size_t capacity);

// These three are in graph_changes.c. They take the lock on the tables.
void follow_graph_change(const struct call *call, int32_t status);
// Gives the kernel's position among those of its graph.
uint32_t add_graph_kernel(const struct call *call, bool names_its_node, struct graph_kernel *kernel);
// The index of the launch that a node holds, or UINT64_MAX.
uint64_t launch_in_node(const void *node);
