// The private interpreter: its own namespace, GIL and Python version, whatever the application is written in.
#pragma once

#include "base/thread.h"

typedef struct python_object python_object;

// Starts the interpreter and runs interpose.agent.start. Says what is wrong when it fails.
bool python_start(struct thread *thread);

// One call of `function(address of context, bytes of record or None)`.
struct python_call {
    python_object *function;
    bool last_use; // drop our reference to `function` afterwards
    void *context;
    const struct record *record;
    python_object *result; // null for None
};

void python_call(struct thread *thread, struct python_call *call);
void python_release_thread(struct thread *thread);
// The GIL is held from the first of these to the second.
void python_before_fork(struct thread *thread);
void python_after_fork(struct thread *thread, bool in_child);
