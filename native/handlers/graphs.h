// Tells which launches go into a graph instead of running. Python keeps track of what each graph holds.
#pragma once

#include "base/thread.h"

#include <stdatomic.h>

// Captures in progress and diverted streams. While it is zero, no launch need ask.
extern atomic_int graphs_being_built;

static inline bool may_be_capturing(void) {
    return graphs_being_built != 0;
}

// Whether the call's stream feeds a graph. If so, sets `call->graph`.
bool find_capturing_graph(struct call *call);
// After a HIP launch on such a stream: sets `call->node` to the new node. False if the kernel ran instead, as it does
// for the calls that this version of the runtime cannot capture.
bool find_captured_node(struct call *call);
// After a call that made a node from a hipMemAllocNodeParams.
void record_allocation_node(struct thread *thread, const void *parameters);
// After a call that set a node of any type, and was given a child graph.
void report_child_graph(struct thread *thread, const struct call *call, void *child);
