// The loader's entry points that we intercept: lookups by name, which bypass preloading, and the program's start.
#include "base/recursion_guard.h"
#include "loader/objects.h"
#include "loader/routes.h"
#include "python/agent.h"
#include "record/files.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

// The loader tells who is asking by the return address: RTLD_NEXT, RTLD_DEFAULT and RUNPATH depend on it. So whatever
// is not ours to answer must reach it by a jump, at any optimisation level.
#if defined(__clang__)
#define JUMPS RUNS_EARLY
#define JUMP __attribute__((musttail)) return
#else
#define JUMPS RUNS_EARLY __attribute__((optimize("O2", "optimize-sibling-calls"), no_profile_instrument_function))
#define JUMP return
#endif

#define REAL(name)                                                                                                     \
    ({                                                                                                                 \
        static void *_Atomic cached;                                                                                   \
        (__typeof__(&name))(cached ? cached : (cached = next_initial_symbol(#name)));                                  \
    })

static char *_Atomic deeply_bound; // the latest path opened with RTLD_DEEPBIND, until we have looked at it

// These two must not jump, so that the shim is the one who asks.
__attribute__((noinline)) void *real_dlsym(void *library, const char *name) {
    void *volatile found = REAL(dlsym)(library, name);
    return found;
}

__attribute__((noinline)) void *real_dlopen(const char *path, int flags) {
    void *volatile library = REAL(dlopen)(path, flags);
    return library;
}

RUNS_EARLY static const struct entry_point *entry_named(const char *name) {
    for (const struct entry_point *entry = entries; entry < entries + ENTRY_COUNT; entry++)
        if (same_text(entry->name, name))
            return entry;
    return NULL;
}

static void report_deepbind(void *library, const char *path) {
    if (is_client_of_runtime(library))
        SAY_ONCE("%s was opened with RTLD_DEEPBIND, so its own calls to the runtime cannot be seen; "
                 "add the library to LD_PRELOAD, after the shim, to see them",
                 path);
}

// Our dlopen never sees its result, so we wait for the library's handle to come by.
__attribute__((noinline)) static void check_deepbind(void *library) {
    struct link_map *object;
    char *path = atomic_exchange(&deeply_bound, NULL);
    if (path && dlinfo(library, RTLD_DI_LINKMAP, &object) == 0 && same_text(basename(path), basename(object->l_name)))
        report_deepbind(library, path);
    else if (atomic_compare_exchange_strong(&deeply_bound, &(char *){NULL}, path))
        return;
    free(path);
}

// A constructor or destructor may be the next to launch.
static void expect_call_from_loader(void) {
    if (current_thread && !is_nested(__builtin_frame_address(0)))
        current_thread->in_loader = true;
}

__attribute__((noinline)) static void note_opening(const char *path, int flags) {
    if (path && flags & RTLD_DEEPBIND) {
        void *loaded = real_dlopen(path, RTLD_LAZY | RTLD_NOLOAD); // then it is bound already
        if (loaded)
            dlclose(loaded);
        else
            free(atomic_exchange(&deeply_bound, strdup(path)));
    }
    expect_call_from_loader();
}

static void *real_lookup(void *library, const char *name, const char *version) {
    void *volatile found = version ? REAL(dlvsym)(library, name, version) : real_dlsym(library, name);
    return found;
}

__attribute__((noinline)) static void *look_up(void *library, const struct entry_point *entry, const char *version) {
    void *found = real_lookup(library, entry->name, version);
    if (found && !is_in_shim(found)) {
        if (!(entry->form & FOR_HOOKS) || !agent_is_open || agent.wants_tensors)
            found = redirect_lookup(entry, library, found);
        dlerror();
        return found;
    }
    // A probe must not find ours where it would find nothing without us. This lookup fails, and says why in dlerror.
    return !found || is_global(entry->name) ? found : real_lookup(RTLD_NEXT, entry->name, version);
}

// A library also searches the group that it was opened with, which the loader does not tell us.
__attribute__((noinline)) static bool may_find(const void *caller, const char *name) {
    struct object object;
    return is_global(name) || (object_around(caller, &object) && *object.path && next_loaded_symbol(name));
}

static bool is_handle(void *library) {
    return library != RTLD_DEFAULT && library != RTLD_NEXT;
}

EXPORTED JUMPS void *dlsym(void *restrict library, const char *restrict name) {
    const struct entry_point *entry = entry_named(name);
    if (deeply_bound && is_handle(library))
        check_deepbind(library);
    if (entry && (is_handle(library) || !may_find(__builtin_return_address(0), name)))
        return look_up(library, entry, NULL);
    JUMP REAL(dlsym)(library, name);
}

EXPORTED JUMPS void *dlvsym(void *restrict library, const char *restrict name, const char *restrict version) {
    const struct entry_point *entry = entry_named(name);
    if (entry && (is_handle(library) || (library == RTLD_DEFAULT && is_global(name)) ||
                  !may_find(__builtin_return_address(0), name)))
        return look_up(library, entry, version);
    JUMP REAL(dlvsym)(library, name, version);
}

EXPORTED JUMPS void *dlopen(const char *path, int flags) {
    note_opening(path, flags);
    JUMP REAL(dlopen)(path, flags);
}

EXPORTED int dlclose(void *library) {
    expect_call_from_loader();
    return REAL(dlclose)(library);
}

typedef int main_function(int, char **, char **);
static main_function *application_main;
static void (*run_destructors)(void);

static int start_main(int count, char **arguments, char **environment) {
    main_has_started = true;
    return application_main(count, arguments, environment);
}

// This runs after the application's exit handlers, whose launches still get hooks, and before the destructors of
// Python's libraries.
static void end_process(void) {
    // A library that only its constructors use never has its handle come by.
    char *path = atomic_exchange(&deeply_bound, NULL);
    void *library = path ? real_dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (library)
        report_deepbind(library, path);
    free(path);
    agent_close();
    if (run_destructors)
        run_destructors();
}

EXPORTED int __libc_start_main(main_function *main, int count, char **arguments, void *init, void *fini,
                               void (*loader_fini)(void), void *stack_end) {
    application_main = main;
    run_destructors = loader_fini;
    return REAL(__libc_start_main)(start_main, count, arguments, init, fini, end_process, stack_end);
}
