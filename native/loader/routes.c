#include "loader/routes.h"

#include "base/recursion_guard.h"
#include "base/thread.h"
#include "loader/objects.h"
#include "record/files.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { HIP_NOT_SUPPORTED = 801, CANN_NOT_SUPPORTED = 207000 };

void *_Atomic real_by_handle[ENTRY_COUNT];
static void *_Atomic real_by_link[ENTRY_COUNT];
static atomic_bool hip_is_global;

// Functions that we do not export, so their addresses identify a runtime.
static const char hip_marker[] = "hipGetDeviceCount", cann_marker[] = "rtGetSocVersion";

// Our own failed lookups must not show in the application's dlerror.
static void *without_dlerror(void *found) {
    if (!found)
        dlerror();
    return found;
}

static void *library_around(const void *address) {
    struct object object;
    if (!object_around(address, &object) || !*object.path)
        return NULL;
    return without_dlerror(real_dlopen(object.path, RTLD_LAZY | RTLD_NOLOAD));
}

// We remember addresses, so their library must stay: the handle is never closed.
static void *pinned(void *function) {
    library_around(function);
    return function;
}

static void *first_definition(const char *name) {
    void *global = without_dlerror(real_dlsym(RTLD_NEXT, name));
    return global ? global : next_loaded_symbol(name);
}

// A wheel may bring its own HIP runtime beside the system's. Handles of one mean nothing to the other, so we stay with
// the first that we meet, even if a later one is made global.
static void *followed_hip(void) {
    static void *_Atomic marker;
    return marker ? marker : (marker = pinned(first_definition(hip_marker)));
}

static bool has_second_hip(void *library) {
    void *marker = library ? without_dlerror(real_dlsym(library, hip_marker)) : NULL;
    return marker && marker != followed_hip();
}

void *runtime_function(const char *name) {
    void *found = first_definition(name);
    if (strstr(name, "hip") && has_second_hip(library_around(found)))
        return without_dlerror(real_dlsym(library_around(followed_hip()), name));
    return pinned(found);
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

    void *global = without_dlerror(real_dlsym(RTLD_NEXT, hip_marker));
    if (global && global == followed_hip() && !clients) {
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
        call->real = without_dlerror(real_dlsym(library, entry->name));
        return false;
    }
    void *_Atomic *known = &real_by_link[entry - entries];
    call->real = *known ? *known : (*known = runtime_function(entry->name));
    return call->real != NULL;
}

word forward_unrecorded(struct call *call) {
    route_call(call);
    if (call->real)
        return call->entry->forward(call);
    // Only a weak reference can get here: it binds to our export although no runtime has the function.
    handler *handle = call->entry->handle;
    if (handle == on_dfx_ring || handle == on_create_tensor || handle == on_create_tensor_list ||
        handle == on_executor_cache || call->entry == &entries[ID___hipRegisterFatBinary]) // these return no status
        return 0;
    return call->entry->runtime == HIP ? HIP_NOT_SUPPORTED : CANN_NOT_SUPPORTED;
}

static bool claim(void *_Atomic *slot, void *function) {
    void *earlier = NULL;
    return atomic_compare_exchange_strong(slot, &earlier, function) || earlier == function;
}

void *redirect_lookup(const struct entry_point *entry, void *library, void *found) {
    size_t id = entry - entries;
    // libascendcl.so and libacl_rt.so are two fronts of one runtime, so CANN needs both of an entry's wrappers.
    if (entry->runtime == CANN && found == runtime_function(entry->name) && claim(&real_by_link[id], found))
        return own_symbol(entry->name);
    if (!(entry->runtime == HIP && has_second_hip(library)) && claim(&real_by_handle[id], pinned(found)))
        return entry->by_handle;
    // Inside a call, a runtime's upper layer is looking up its lower one.
    if (!is_nested(__builtin_frame_address(0)))
        report_second_runtime();
    return found;
}

bool is_client_of_runtime(void *library) {
    struct link_map *object;
    if (dlinfo(library, RTLD_DI_LINKMAP, &object) != 0)
        return false;
    for (const struct entry_point *entry = entries; entry < entries + ENTRY_COUNT; entry++)
        if (symbol_of(object, entry->name))
            return false;
    return without_dlerror(real_dlsym(library, hip_marker)) || without_dlerror(real_dlsym(library, cann_marker));
}

bool is_global(const char *name) {
    return without_dlerror(real_dlsym(RTLD_NEXT, name));
}
