#include "pytorch/operators.h"

#include "pytorch/blocks.h"
#include "pytorch/modules.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_OPERATORS = 128, MOST_VIEWS = 1 << 16, FORWARD_CALLS_KEPT = 1 << 17, THREAD_SHIFT = 44 };

#define STARTS_WITH(text, start) (!strncmp(text, start, sizeof start - 1))
// The autograd engine's range around a node. It also adds up the node's gradients.
#define ENGINE "autograd::engine::evaluate_function"

struct place {
    const char *module, *forward_line;
    bool backward;
};

struct call {
    const record_function *record; // a range that another thread has ended leaves this dangling
    uint64_t id;
    struct python_position python;
    const char *line; // of that position, if it was needed
    struct place place;
    uint32_t input_count, first_view;
    char name[96];
};

struct thread {
    uint64_t last_id; // starts with PyTorch's number of the thread
    uint32_t depth, view_count, view_capacity;
    struct view *views;
    struct call calls[MOST_OPERATORS];
};

// A backward node has the thread and the sequence number of the operator that made it.
static struct forward_call {
    uint64_t thread, sequence;
    const char *module, *line;
} forward_calls[FORWARD_CALLS_KEPT];

atomic_bool is_watching;
static THREAD_LOCAL struct thread *current;
static pthread_key_t thread_key;

static void free_thread(void *thread) {
    current = NULL;
    free(((struct thread *)thread)->views);
    free(thread);
}

static struct thread *this_thread(void) {
    if (!current && (current = calloc(1, sizeof *current))) {
        current->last_id = torch.thread_id() << THREAD_SHIFT;
        pthread_setspecific(thread_key, current);
    }
    return current;
}

static struct call *innermost(struct thread *thread) {
    return thread && thread->depth ? &thread->calls[thread->depth - 1] : NULL;
}

static struct forward_call *forward_slot(uint64_t thread, uint64_t sequence) {
    return &forward_calls[(sequence + thread * 40503) % FORWARD_CALLS_KEPT];
}

static void remember_forward(const struct call *call, uint64_t sequence) {
    uint64_t thread = call->id >> THREAD_SHIFT;
    const char *line = call->line ? call->line : call->place.forward_line;
    lock();
    *forward_slot(thread, sequence) = (struct forward_call){thread, sequence, call->place.module, line};
    unlock();
}

static struct place place_of_node(const record_function *record) {
    uint64_t thread = FIELD(uint64_t, record, torch.forward_thread_in_record);
    uint64_t sequence = FIELD(uint64_t, record, torch.sequence_in_record);
    lock();
    struct forward_call forward = *forward_slot(thread, sequence);
    unlock();
    bool is_known = forward.thread == thread && forward.sequence == sequence;
    return is_known ? (struct place){forward.module, forward.line, true} : (struct place){.backward = true};
}

// Python that runs inside an operator may enter a module, as a checkpoint does when it computes its forward pass again.
static struct place place_here(const struct call *outer, struct python_position here, bool may_take_gil) {
    struct place place = outer ? outer->place : (struct place){0};
    const char *module = outer && outer->python.frame == here.frame ? NULL : current_module(here, may_take_gil);
    return module ? (struct place){.module = module, .backward = place.backward} : place;
}

static void add_view(struct thread *thread, const tensor_impl *tensor, uint32_t argument) {
    if (thread->view_count == thread->view_capacity) {
        uint32_t capacity = thread->view_capacity ? 2 * thread->view_capacity : 64;
        struct view *views = capacity <= MOST_VIEWS ? realloc(thread->views, capacity * sizeof *views) : NULL;
        if (!views)
            return;
        thread->views = views;
        thread->view_capacity = capacity;
    }
    struct view *view = &thread->views[thread->view_count];
    view->argument = argument;
    view->seen_at = pool_changes;
    thread->view_count += read_view(tensor, view);
}

// The inputs are valid only during the start callback.
static void add_inputs(struct thread *thread, struct values inputs) {
    for (uint32_t argument = 0; argument < inputs.count; argument++) {
        const struct value *value = &inputs.first[argument], *end = value + 1;
        if (value->tag == torch.tag_of_lists && value->tag != TAG_NONE) {
            const struct list *list = value->payload;
            value = list->begin;
            end = list->end;
        }
        for (; value < end && (value->tag == TAG_TENSOR || value->tag == TAG_NONE); value++)
            if (value->tag == TAG_TENSOR)
                add_view(thread, value->payload, argument);
    }
}

static void push(const record_function *record, bool is_node) {
    struct thread *thread = this_thread();
    if (!thread || thread->depth == MOST_OPERATORS)
        return;
    // All that may run Python comes first, since that Python may run operators.
    struct call *outer = innermost(thread);
    const char *name = torch.name(record), *line = NULL;
    struct python_position python = python_position(true);
    int64_t sequence = is_node ? -1 : FIELD(int64_t, record, torch.sequence_in_record);
    struct place place = is_node                     ? place_of_node(record)
                         : STARTS_WITH(name, ENGINE) ? (struct place){.backward = true}
                                                     : place_here(outer, python, true);
    if (is_node && outer && STARTS_WITH(outer->name, ENGINE))
        outer->place = place;
    if (sequence >= 0) {
        bool is_same = outer && outer->python.frame == python.frame && outer->python.offset == python.offset;
        line = is_same && outer->line ? outer->line : current_line(python);
    }

    struct values inputs = FIELD(struct values, record, torch.inputs_in_record);
    struct call *call = &thread->calls[thread->depth++];
    call->record = record;
    call->id = ++thread->last_id;
    call->python = python;
    call->line = line;
    call->place = place;
    call->input_count = (uint32_t)inputs.count;
    call->first_view = thread->view_count;
    *(char *)mempcpy(call->name, name, strnlen(name, sizeof call->name - 1)) = '\0';
    add_inputs(thread, inputs);
    if (sequence >= 0)
        remember_forward(call, (uint64_t)sequence);
}

START_CALLBACK(on_operator) {
    push(record, false);
}

START_CALLBACK(on_node) {
    push(record, true);
}

// This is how an `out` argument gets its shape, and so do results that start out empty.
static void note_reshaped(struct thread *thread, const struct view *before) {
    struct view after;
    if (!read_view((const tensor_impl *)before->identity, &after))
        return;
    after.seen_at = pool_changes;
    for (struct view *view = thread->views; view < before; view++) {
        if (view->identity == after.identity) {
            after.argument = view->argument;
            *view = after;
        }
    }
    note_tensor(&after, !before->storage                   ? FRESH_STORAGE
                        : after.storage != before->storage ? GROWN_STORAGE
                                                           : SAME_STORAGE);
}

static void pop(const record_function *record, void *context) {
    (void)context;
    struct thread *thread = current;
    for (uint32_t depth = thread ? thread->depth : 0; depth--;) { // a range may end out of order
        const struct call *call = &thread->calls[depth];
        if (call->record != record)
            continue;
        bool reshapes = !strcmp(call->name, "aten::resize_") || !strcmp(call->name, "aten::as_strided_");
        if (reshapes && call->first_view < thread->view_count)
            note_reshaped(thread, &thread->views[call->first_view]);
        thread->depth = depth;
        thread->view_count = call->first_view;
        return;
    }
}

void watch_operators(void) {
    if (pthread_key_create(&thread_key, free_thread) != 0)
        return switch_off(OPERATORS, "the process has no thread-specific keys left");
    struct callback callback = {.end = pop, .probability = 1, .needs_inputs = true};
    struct callback for_operators = callback, for_nodes = callback;
    for_operators.start = on_operator;
    for_operators.scopes[SCOPE_FUNCTION] = true;
    for_nodes.start = on_node;
    for_nodes.scopes[SCOPE_BACKWARD] = true;
    find_python();
    is_watching = true;
    torch.add_global_callback(for_operators);
    torch.add_global_callback(for_nodes);
}

uint64_t allocating_operator(void) {
    for (const struct call *call = innermost(current); call; call = call > current->calls ? call - 1 : NULL)
        if (!STARTS_WITH(call->name, "aten::empty") && !STARTS_WITH(call->name, "aten::new_empty") &&
            !STARTS_WITH(call->name, "aten::resize_"))
            return call->id;
    return 0;
}

bool describe_activity(struct activity *activity) {
    if (!attach())
        return false;
    struct thread *thread = current;
    if (!is_watching || (thread && thread->depth == MOST_OPERATORS))
        return true;
    const struct call *call = innermost(thread);
    struct place place = place_here(call, python_position(false), false);
    *activity =
        (struct activity){.module = place.module, .forward_line = place.forward_line, .backward = place.backward};
    if (!call)
        return true;

    // A back end may open ranges of its own inside an operator.
    uint32_t views_end = thread->view_count;
    for (; call > thread->calls && !call->input_count && !strstr(call->name, "::"); call--)
        views_end = call->first_view;
    activity->operator_name = call->name;
    activity->id = call->id;
    activity->input_count = call->input_count;
    activity->views = thread->views + call->first_view;
    activity->view_count = views_end - call->first_view;
    if (STARTS_WITH(call->name, "aten::")) {
        activity->output_count = (uint32_t)torch.output_count(call->record);
        activity->overload = torch.overload ? torch.overload(call->record) : NULL;
    }
    return true;
}
