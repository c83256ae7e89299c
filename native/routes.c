#include "routes.h"

#include "files.h"
#include "objects.h"
#include "thread.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { HIP_NOT_SUPPORTED = 801, CANN_NOT_SUPPORTED = 207000 };

void *_Atomic real_by_handle[ENTRY_COUNT];
static void *_Atomic real_by_link[ENTRY_COUNT];
static atomic_bool hip_is_global;

// Functions that we do not export, so their addresses identify a runtime.
static const char hip_landmark[] = "hipGetDeviceCount", cann_landmark[] = "rtGetSocVersion";

// Our own failed lookups must not show in the application's dlerror.
static void *quietly(void *found) {
    if (!found)
        dlerror();
    return found;
}

static void *library_around(const void *address) {
    struct object object;
    if (!object_around(address, &object) || !*object.path)
        return NULL;
    return quietly(real_dlopen(object.path, RTLD_LAZY | RTLD_NOLOAD));
}

// We remember addresses, so their library must stay: the handle is never closed.
static void *pinned(void *function) {
    static struct object latest;
    lock_tables();
    bool known = latest.start <= (uintptr_t)function && (uintptr_t)function < latest.end;
    unlock_tables();
    struct object object;
    if (function && !known && library_around(function) && object_around(function, &object)) {
        lock_tables();
        latest = object;
        unlock_tables();
    }
    return function;
}

void *runtime_function(const char *name) {
    void *global = quietly(real_dlsym(RTLD_NEXT, name));
    return pinned(global ? global : next_loaded_symbol(name));
}

// A wheel may bring its own HIP runtime beside the system's. Handles of one mean nothing to the other.
static bool has_second_hip(void *library) {
    void *landmark = library ? quietly(real_dlsym(library, hip_landmark)) : NULL;
    return landmark && landmark != runtime_function(hip_landmark);
}

static void report_second_runtime(void) {
    SAY_ONCE("this process has two copies of a runtime, and only the first is followed; "
             "make its libraries use the same one to see every launch");
}

struct client {
    struct object object;
    void *library_with_second_hip;
    struct client *next;
};

// The linker would bind a plugin to the runtime among its own dependencies, so we must too.
__attribute__((noinline)) static void *second_hip_of(const void *caller) {
    static struct client *_Atomic clients;
    for (const struct client *client = clients; client; client = client->next)
        if (client->object.start <= (uintptr_t)caller && (uintptr_t)caller < client->object.end)
            return client->library_with_second_hip;

    if (quietly(real_dlsym(RTLD_NEXT, hip_landmark)) && !clients) {
        hip_is_global = true;
        return NULL;
    }
    struct client *client = calloc(1, sizeof *client);
    if (!client)
        return NULL;
    if (!object_around(caller, &client->object)) // generated code
        client->object = (struct object){(uintptr_t)caller, (uintptr_t)caller + 1, ""};
    void *library = library_around(caller);
    if (has_second_hip(library))
        client->library_with_second_hip = library;
    else if (library)
        dlclose(library);
    client->next = clients;
    while (!atomic_compare_exchange_weak(&clients, &client->next, client))
        continue;
    return client->library_with_second_hip;
}

bool route_call(struct call *call) {
    if (call->real)
        return true;
    const struct entry_point *entry = call->entry;
    void *library = entry->runtime == HIP && !hip_is_global ? second_hip_of(call->caller) : NULL;
    if (library) {
        report_second_runtime();
        call->real = quietly(real_dlsym(library, entry->name));
        return false;
    }
    void *_Atomic *known = &real_by_link[entry - entries];
    call->real = *known ? *known : (*known = runtime_function(entry->name));
    return call->real != NULL;
}

word forward_unseen(struct call *call) {
    route_call(call);
    if (call->real)
        return call->entry->forward(call);
    // Only a weak reference can get here: it binds to our export although no runtime has the function.
    if (call->entry->handle == on_dfx_ring || call->entry == &entries[ID___hipRegisterFatBinary])
        return 0;
    return call->entry->runtime == HIP ? HIP_NOT_SUPPORTED : CANN_NOT_SUPPORTED;
}

void *redirect_lookup(const struct entry_point *entry, void *library, void *found) {
    void *earlier = NULL;
    if (!(entry->runtime == HIP && has_second_hip(library)) &&
        (atomic_compare_exchange_strong(&real_by_handle[entry - entries], &earlier, pinned(found)) || earlier == found))
        return entry->by_handle;
    // Inside a call, a runtime's upper layer is looking up its lower one.
    if (!inside_shim)
        report_second_runtime();
    return found;
}

bool reaches_runtime(void *library) {
    return quietly(real_dlsym(library, hip_landmark)) || quietly(real_dlsym(library, cann_landmark));
}
