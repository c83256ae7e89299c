// Looks into the process's loaded objects without dlsym, which we intercept, and without touching dlerror.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// This code can run while a sanitizer starts up, because the sanitizer calls dlsym.
#define RUNS_EARLY __attribute__((no_sanitize("address", "thread", "undefined")))

struct object {
    uintptr_t start, end;
    const char *path; // empty for the main program
};

struct link_map;

bool same_text(const char *a, const char *b);
// Null unless this very object defines the function.
void *symbol_of(const struct link_map *object, const char *name);
void *own_symbol(const char *name);
// The next definition among the objects that the process started with. It calls nothing, so it is safe at any time.
void *next_initial_symbol(const char *name);
// The first definition after the shim in load order, in whatever scope.
void *next_loaded_symbol(const char *name);
bool object_around(const void *address, struct object *object);
bool object_holds(const struct object *object, const void *address);
bool is_in_shim(const void *address);
