// A launch from its arrival to its return.
#pragma once

#include "python/agent.h"

// Python's answer to a kernel's first launch. It is shared by all threads and never freed.
// interpose/runtimes/shim.py mirrors this.
struct plan {
    uint32_t kernel;
    uint32_t parameter_count, parameters_size; // for launches that pass one pointer per parameter
    uint32_t sync_slot_size;                   // what CANN puts in front of the contents of an arguments handle
    const struct parameter {
        uint32_t offset, size;
    } *parameters; // null if unknown
    python_object *enter;
    _Atomic uint64_t launches;       // counted only while a hook may still want one
    _Atomic uint64_t next_wanted;    // the first count at which one does
    _Atomic uint32_t keeps_captures; // whether a hook may want a captured launch, then or when its graph runs
};

#define NEVER_WANTED UINT64_MAX

static inline bool is_wanted(struct plan *plan, uint64_t *ordinal) {
    // Read first: a thread with a later launch may move it on before we compare.
    uint64_t next_wanted = plan->next_wanted;
    return next_wanted != NEVER_WANTED && (*ordinal = plan->launches++) >= next_wanted;
}

// Where a launch's argument bytes are, whichever way they came.
struct arguments {
    const void *data; // null if unknown
    uint32_t size;
    uint32_t flags; // of the record
    const struct patch *patches;
    uint32_t patch_count;
    uint64_t device_address;
};

struct launch {
    struct upcall upcall;
    struct launch_record *record;
    python_object *resume;
    struct call *call; // these two are set only for a captured launch
    struct plan *plan;
    bool into_graph; // set beforehand where the call itself says so
};

// Records the launch and runs its hooks up to their `yield`.
void launch_begin(struct thread *thread, struct call *call, struct launch *launch);
void launch_end(struct thread *thread, struct launch *launch, int32_t status);
// After a handle has lost or changed its meaning.
void forget_plans(void);

// `plan` may be null.
struct arguments find_arguments(struct thread *thread, const struct call *call, const struct plan *plan);
struct arguments arguments_of_handle(struct thread *thread, const struct call *call, const struct plan *plan);
struct arguments arguments_on_device(struct thread *thread, const void *address, size_t size);
void drop_staged_launch(struct thread *thread);
size_t list_attributes(const struct thread *thread, const struct call *call,
                       struct attribute list[ATTRIBUTE_RING_INDEX]);

// rtArgsEx_t once had 16-bit offsets, and rtTaskCfgInfo_t was shorter. The calls that take them kept their names.
enum cann_structs { STRUCTS_CURRENT = 1, STRUCTS_16_BIT, STRUCTS_UNKNOWN };
enum cann_structs cann_structs(void);
