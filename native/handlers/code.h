// Which binary and name stand behind each handle. interpose/runtimes/shim.py mirrors both structs.
#pragma once

#include "base/thread.h"

struct binary {
    uint64_t id;      // never reused, unlike handles
    const void *data; // a fat binary's wrapper, our copy of CANN code, or the caller's own during a HIP load
    uint64_t size;
    const void *origin; // an address in the library that the code came from
    char *path;
    void *handle;
    uint32_t runtime, form, magic;

    struct source *sources, *variables;
    const void *alias; // a HIP library's module
    bool seen_by_python;
};

// A function handle, a host symbol, or a device variable's host symbol.
struct source {
    const char *name; // null for the binary's first kernel, or with `by_key`
    uint64_t key;
    uint32_t by_key;

    struct binary *binary; // null if we did not see it load
    const void *handle;
    struct source *next;
};

struct upcall;
// Fills in `binary` and `source`, where they are known.
void find_code(const struct call *call, struct upcall *upcall);
// Whether the library around this address has ever handed code to CANN.
bool gave_cann_code(const void *address);
// Has Python name those that lack code for a device, when HIP is about to abort.
void explain_fat_binaries(struct thread *thread);
const void *host_variable(const struct binary *binary, const char *name);
