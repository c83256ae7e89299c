// The Python agent: its life from start to exit, and what each side offers the other.
#pragma once

#include "python/interpreter.h"

#include <limits.h>
#include <stdatomic.h>

struct binary;
struct callers;
struct worker_call;
struct plan;
struct source;
struct tensor_description;

enum { MOST_DEVICES = 64 };

// A watched kernel in a graph that is being launched.
struct graph_step {
    uint64_t index; // of its captured launch
    uint64_t ordinal;
    uint32_t position, is_wanted;
};

// What a Python function receives. interpose/runtimes/shim.py mirrors this and `struct agent`.
struct upcall {
    struct call *call;
    int32_t device, status;

    // Loads and plans
    const struct binary *binary;
    const struct source *source;
    struct plan *plan; // Python's answer

    // Launches
    const void *arguments; // all of them, where the record has only the start
    uint64_t ordinal;      // how many launches of the kernel came before
    const uint64_t *size_words, *dfx_words;
    uint64_t dfx_word_count;
    uint32_t skip, edited; // set by Python

    // Graphs
    const struct launch_record *record; // a graph launch's own. For a captured launch with edits, Python sets it
    const struct graph_step *steps;
    uint32_t step_count;   // after a change: not zero if the graph has a watched kernel
    uint32_t kernel_count; // disabled ones included
    uint32_t position;     // that a captured launch has got among its graph's kernels
    uint32_t had_disabled_nodes;
    uint32_t missed_change; // after a change, Python clears this to say that it was told

    // Allocations
    struct allocation_record allocation; // Python may set its `guard`
};

struct agent {
    // Set by the shim.
    uint64_t own_size, upcall_size, call_size;
    const struct entry_point *entries;
    uint64_t entry_count;
    void *(*runtime_function)(const char *name);
    bool (*run_on_worker)(struct worker_call *call);
    void (*append_record)(const struct record *record);
    void (*note_hook)(const char *name);
    bool (*find_allocation)(uint64_t address, bool freed, struct allocation_record *found);
    bool (*is_accessible)(uint64_t address, int32_t device);
    size_t (*find_pointers)(const uint64_t *words, size_t count, uint32_t *positions);
    const char *(*library_around)(const void *address);
    bool (*gave_cann_code)(const void *address);
    void (*find_code)(const struct call *call, struct upcall *upcall);
    const void *(*host_variable)(const struct binary *binary, const char *name);
    uint64_t (*take_released_kernel)(void);
    size_t (*list_graph_nodes)(void *graph, void **handles, size_t capacity);
    void (*find_callers)(struct callers *callers);
    void (*announce_block)(word address, word size, word stream);
    bool (*has_peer_access)(uint32_t device, uint32_t peer);
    size_t (*list_tensors)(struct tensor_description *list, uint32_t *on_other_threads);

    // Set by Python. A function that returns a callable wants it called after the real call.
    python_object *open_process, *plan, *load, *unload, *lookup_failed, *reset, *exit;
    python_object *graph_change, *graph_launch, *allocate, *free, *block, *operation; // null unless a hook wants them
    uint32_t watches_graphs; // every launch of a graph, whatever its kernels
    uint32_t trace, wants_tensors;
    atomic_uint saw_tensors; // set by the shim
    atomic_uint storage_failed;
    // Each device's error code, until the application next waits there: the queries that we wait by never return it.
    atomic_uint cann_faults[MOST_DEVICES];
    char folder[PATH_MAX];
};

extern struct agent agent;
extern atomic_bool agent_is_open, main_has_started;

bool agent_open(struct thread *thread);

// Starts Python and makes this process's folder, if that is still to do. False if there is nowhere to record.
static inline bool agent_ready(struct thread *thread) {
    return agent_is_open || agent_open(thread);
}

// For calls that are rare or come first. It looks whether the loader is calling, which would be too slow for all.
python_object *agent_rare_upcall(struct thread *thread, python_object *function, struct upcall *upcall,
                                 const struct record *record);
python_object *agent_upcall(struct thread *thread, python_object *function, struct upcall *upcall,
                            const struct record *record);
// Calls what an earlier upcall returned, if anything.
void agent_resume(struct thread *thread, python_object *resume, struct upcall *upcall);

void agent_release_thread(struct thread *thread);
void agent_before_fork(void);
void agent_after_fork(bool in_child);
void agent_close(void);
