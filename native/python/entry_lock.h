// Who may be in Python at the same time. No wait here is endless, since whoever we wait for may be waiting for us.
//
// Threads normally share the interpreter. Two kinds need it to themselves: one that holds the loader's lock, for which
// another's import would wait with the GIL held; and one that forks, whose child would inherit the others' locks.
#pragma once

#include <stdbool.h>

// False if the wait was too long.
bool entry_lock_acquire(bool exclusive);
void entry_lock_release(bool exclusive);
// Waits until no other thread is inside. False if one still is.
bool entry_lock_wait_for_others(void);
// In a forked child, which has only this thread.
void entry_lock_reset(void);
