// Who made the intercepted call, for the hooks that ask.
#pragma once

#include "python/interpreter.h"

// interpose/runtimes/shim.py mirrors this.
struct callers {
    void *python_thread;        // the calling thread's state in the application's own Python, if it has one
    const char *python_version; // set with it
    uint64_t unloads;           // of libraries so far: while it stays the same, so does what an address means
    uint64_t count;
    void *addresses[64]; // innermost first, starting inside the shim
};

// python_call, with a mark from which find_callers can start.
void marked_python_call(struct thread *thread, struct python_call *call);
// From inside that call, on the same thread.
void find_callers(struct callers *callers);
