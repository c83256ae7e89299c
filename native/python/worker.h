// Makes our own calls to a runtime on a second thread. A thread's last error, current device and capture mode then stay
// as the application left them, and a call that never returns cannot hold it up.
#pragma once

#include "base/thread.h"

// interpose/runtimes/shim.py mirrors this.
struct worker_call {
    word (*function)(word, word, word, word, word, word);
    word arguments[6];
    word runtime;
    word device;      // HIP: its number; CANN: a context
    uint64_t timeout; // nanoseconds
    word result;
    bool timed_out; // then the call may still finish, so its arguments must stay valid
};

// False if the time ran out, or if this thread cannot have a worker now.
bool run_on_worker(struct worker_call *call);
// At exit: hooks that are still busy on other threads must not reach a runtime that is being taken down.
void worker_refuse_others(void);
void worker_release(struct thread *thread);
