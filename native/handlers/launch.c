#include "handlers/launch.h"

#include "base/clock.h"
#include "handlers/code.h"
#include "handlers/devices.h"
#include "handlers/graphs.h"
#include "loader/routes.h"
#include "record/files.h"
#include "record/log.h"

#include <string.h>

static _Atomic uint64_t plans_generation;

void forget_plans(void) {
    plans_generation++;
}

static void fill_upcall(struct thread *thread, struct call *call, struct upcall *upcall) {
    *upcall = (struct upcall){.call = call,
                              .device = thread->device[call->entry->runtime],
                              .size_words = thread->size_words,
                              .dfx_words = thread->dfx_words,
                              .dfx_word_count = thread->dfx_word_count};
}

// CANN launches leave out the dimensions that they do not have.
static void store_dimensions(uint32_t stored[3], struct dim3 given, bool default_to_one) {
    bool absent = default_to_one && !given.y;
    stored[0] = given.x;
    stored[1] = absent ? 1 : given.y;
    stored[2] = absent ? 1 : given.z;
}

// The record is not yet visible to readers, and has no index.
static struct launch_record *write_record(struct thread *thread, const struct call *call, uint32_t kernel,
                                          const struct arguments *arguments) {
    const struct entry_point *entry = call->entry;
    size_t address_size = arguments->flags & LAUNCH_ARGUMENTS_DEVICE ? 8 : 0;
    size_t kept = !arguments->data ? 0 : arguments->size < LOG_ARGUMENT_LIMIT ? arguments->size : LOG_ARGUMENT_LIMIT;
    size_t patch_count = arguments->patch_count < LOG_PATCH_LIMIT ? arguments->patch_count : LOG_PATCH_LIMIT;
    struct attribute attributes[ATTRIBUTE_RING_INDEX];
    size_t attribute_count = call->launch_options || thread->dfx_words ? list_attributes(thread, call, attributes) : 0;
    size_t size = sizeof(struct launch_record) + address_size + log_padded(kept) + patch_count * sizeof(struct patch) +
                  attribute_count * sizeof *attributes;
    struct launch_record *record = log_reserve(thread, size);
    if (!record)
        return NULL;

    record->head = (struct record){.words = size / 8,
                                   .type = RECORD_LAUNCH,
                                   .flags = arguments->flags | (arguments->data ? 0 : LAUNCH_ARGUMENTS_UNKNOWN) |
                                            (entry->form & WORK_ITEMS ? LAUNCH_WORK_ITEMS : 0),
                                   .call = entry - entries,
                                   .device = thread->device[entry->runtime],
                                   .time = now(),
                                   .stream = (word)stream_of(call),
                                   .status = STATUS_NOT_RETURNED};
    record->kernel = kernel;
    record->shared_memory = call->shared_memory;
    bool is_cann = entry->runtime == CANN;
    store_dimensions(record->grid, call->grid, is_cann);
    store_dimensions(record->block, is_cann && !call->block.x ? (struct dim3){1, 1, 1} : call->block, false);
    record->argument_size = arguments->size;
    record->patch_count = patch_count;
    record->task_stream = 0;

    uint64_t *payload = (uint64_t *)(record + 1);
    if (address_size)
        *payload++ = arguments->device_address;
    if (kept && payload != arguments->data) {
        payload[(kept - 1) / 8] = 0;
        memcpy(payload, arguments->data, kept);
    }
    if (patch_count)
        memcpy(payload + log_padded(kept) / 8, arguments->patches, patch_count * sizeof(struct patch));
    if (attribute_count)
        memcpy(payload + log_padded(kept) / 8 + patch_count, attributes, attribute_count * sizeof *attributes);
    return record;
}

// A HIP kernel has other code on each kind of device.
static uint64_t plan_subkey(const struct thread *thread, const struct call *call) {
    return call->entry->runtime == HIP ? (uint64_t)thread->device[HIP] : call->key;
}

// `name` is set for the record's sake if Python is out of reach.
__attribute__((noinline)) static struct plan *ask_for_plan(struct thread *thread, struct call *call,
                                                           const char **name) {
    struct upcall upcall;
    fill_upcall(thread, call, &upcall);
    if ((call->entry->form & VARIETY) != ARGS_GRAPH && !(call->entry->form & BY_NAME))
        find_code(call, &upcall);
    *name = call->name ? call->name : upcall.source && upcall.source->name ? upcall.source->name : "";
    if (upcall.device != DEVICE_UNKNOWN)
        watch_for_faults(call->entry->runtime);

    // Where a binary does not describe its parameters, the first launch's arguments help to.
    struct arguments arguments = find_arguments(thread, call, NULL);
    struct launch_record *draft = write_record(thread, call, 0, &arguments);
    if (draft)
        agent_rare_upcall(thread, agent.plan, &upcall, &draft->head);
    if (upcall.plan)
        map_put(&thread->plans, call->function, plan_subkey(thread, call), upcall.plan);
    return upcall.plan;
}

static struct plan *find_plan(struct thread *thread, struct call *call, const char **name) {
    uint64_t generation = plans_generation;
    if (thread->plans_generation != generation) {
        map_clear(&thread->plans);
        thread->plans_generation = generation;
    }
    struct plan *plan = map_get(&thread->plans, call->function, plan_subkey(thread, call));
    return plan ? plan : ask_for_plan(thread, call, name);
}

static void record_and_enter(struct thread *thread, struct call *call, struct launch *launch) {
    const char *name = "";
    struct plan *plan = find_plan(thread, call, &name);
    bool captured = launch->into_graph || (may_be_capturing() && find_capturing_graph(call));
    struct arguments arguments =
        plan ? find_arguments(thread, call, plan) : (struct arguments){name, strlen(name), .flags = LAUNCH_NAME_INLINE};
    arguments.flags |= captured ? LAUNCH_CAPTURED : 0;

    struct launch_record *record = launch->record = write_record(thread, call, plan ? plan->kernel : 0, &arguments);
    if (!record)
        return;
    record->index = log_next_index(&thread->lane);
    log_commit(&thread->lane, &record->head);
    if (captured) {
        launch->call = call;
        launch->plan = plan;
    } else {
        log_count(&thread->lane, record->kernel);
    }

    uint64_t ordinal = 0;
    if (plan && (captured ? plan->keeps_captures : is_wanted(plan, &ordinal))) {
        fill_upcall(thread, call, &launch->upcall);
        launch->upcall.ordinal = ordinal;
        launch->upcall.arguments = arguments.data;
        thread->lane.ring->holds_launch = true;
        launch->resume = agent_upcall(thread, plan->enter, &launch->upcall, &record->head);
        thread->lane.ring->holds_launch = false;
        if (launch->upcall.skip)
            record->head.flags |= LAUNCH_SKIPPED;
    }
    thread->size_words = NULL;
}

void launch_begin(struct thread *thread, struct call *call, struct launch *launch) {
    launch->record = NULL;
    launch->resume = NULL;
    launch->upcall.skip = launch->upcall.edited = false;
    if (!agent_ready(thread))
        return;
    int current = current_device(thread, call->entry->runtime);
    if (call->entry->runtime == HIP && has_hip_streams_elsewhere(current)) {
        thread->device[HIP] = device_of_hip_stream(call->stream, current);
        record_and_enter(thread, call, launch);
        thread->device[HIP] = current;
    } else {
        record_and_enter(thread, call, launch);
    }
}

// The id by which CANN will name this task if it fails.
static void note_task(struct launch_record *record) {
    __auto_type ask = RUNTIME_FUNCTION(rtGetTaskIdAndStreamID);
    uint32_t stream;
    if (ask && ask((word)&record->head.task, (word)&stream, 0, 0, 0, 0) == 0)
        record->task_stream = (uint16_t)stream;
}

void launch_end(struct thread *thread, struct launch *launch, int32_t status) {
    struct launch_record *record = launch->record;
    if (!record)
        return;
    record->head.status = status;
    if (status)
        thread->lane.ring->call_failed = true;
    if (entries[record->head.call].runtime == CANN && status == 0 && !launch->upcall.skip)
        note_task(record);
    if (record->head.flags & LAUNCH_CAPTURED && status == 0 && !launch->upcall.skip)
        finish_capture(thread, launch);
    if (launch->resume) {
        launch->upcall.status = status;
        agent_resume(thread, launch->resume, &launch->upcall);
    }
}

// Inlining the whole common path saves a good part of its cost.
__attribute__((flatten)) word on_launch(struct thread *thread, struct call *call) {
    struct launch launch;
    launch.into_graph = false;
    launch_begin(thread, call, &launch);
    word result = launch.upcall.skip ? 0 : forward(thread, call);
    launch_end(thread, &launch, status_of(result));
    return result;
}

word on_size_words(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    thread->size_words = status_of(result) == 0 && call->size_words ? *call->size_words : NULL;
    return result;
}

// The caller fills the words afterwards, so Python reads them at the launch.
word on_dfx_ring(struct thread *thread, struct call *call) {
    word words = forward(thread, call);
    thread->dfx_words = (const uint64_t *)words;
    thread->dfx_word_count = call->dfx_word_count;
    thread->dfx_index = words ? (word)*call->out : 0;
    return words;
}
