// Tells which launches go into a graph instead of running. Python keeps track of what each graph holds.
#pragma once

#include "thread.h"

#include <stdatomic.h>

// Captures in progress and diverted streams. While it is zero, no launch need ask.
extern atomic_int graphs_being_built;

static inline bool may_be_capturing(void) {
    return graphs_being_built != 0;
}

// Whether the call's stream feeds a graph. If so, sets `call->graph`.
bool find_capturing_graph(struct call *call);
