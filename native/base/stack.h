// The calling thread's stack: making sure that Python has room on it, and reading who is on it.
#pragma once

#include "base/thread.h"

struct stack {
    const char *bottom;
    size_t size;
};

// Runs `work` here or, when little stack is left, on a spare one. If there is no memory for that, it does not run.
void run_with_enough_stack(struct thread *thread, void (*work)(struct thread *, void *), void *argument);
// Not on a spare one, a coroutine's or a signal's.
bool is_on_own_stack(struct thread *thread, const void *address);
struct stack current_stack(const struct thread *thread);
// Whether a library's constructor or destructor is calling, so that this thread may hold the loader's lock.
bool called_by_loader(struct thread *thread);
