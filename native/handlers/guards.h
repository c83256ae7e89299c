// Guard zones around the application's allocations. It must never see them, in this process or in another.
#pragma once

#include "base/thread.h"

// Makes an allocating call with `guard` more bytes on each side, and gives the application the address between them.
// Afterwards `guard` is what the memory really has: none if it did not fit, and the owner's if the memory is imported.
word forward_with_guards(struct thread *thread, struct call *call, uint32_t *guard);
