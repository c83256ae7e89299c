// Finds the runtime's own functions, however the application loaded it.
#pragma once

#include "call.h"

// What each `entry.by_handle` wrapper forwards to.
extern void *_Atomic real_by_handle[ENTRY_COUNT];

// Sets `call->real`. False if the call is not for the runtime that we follow, or that has no such function.
bool route_call(struct call *call);
// Makes the real call with nothing recorded.
word forward_unrecorded(struct call *call);
// Any function of a loaded runtime, or null.
void *runtime_function(const char *name);
// The same for a fixed name, looked up once.
#define RUNTIME_FUNCTION(name)                                                                                         \
    ({                                                                                                                 \
        static void *_Atomic cached;                                                                                   \
        (int32_t (*)(word, word, word, word, word, word))(cached ? cached : (cached = runtime_function(#name)));       \
    })

// What a lookup of `entry` on a library's handle should give, when the loader found `found`.
void *redirect_lookup(const struct entry_point *entry, void *library, void *found);
// Whether a library depends on a runtime, and is not part of one.
bool is_client_of_runtime(void *library);
// Whether, without us, the main program would find this function.
bool is_global(const char *name);

void *real_dlsym(void *library, const char *name);
void *real_dlopen(const char *path, int flags);
