// Signals: their values, waits on them, their time stamps and their asynchronous handlers.
#include "standin.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

struct signal {
    _Alignas(64) struct queue *doorbell_of;
    _Atomic int64_t value; // at offset 8, as in amd_signal_t
    struct signal *next_free;
    uint64_t unused, started, ended;
};

struct handler {
    hsa_signal_t signal;
    hsa_signal_condition_t condition;
    int64_t operand;
    hsa_amd_signal_handler callback;
    void *argument;
    struct handler *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct signal signals[1 << 18], *free_signals;
static size_t signal_count;
static struct handler *handlers;
static bool handler_thread_runs;

// All waiters sleep on one counter, which any change advances.
static atomic_uint changes, sleepers;

static struct signal *record(hsa_signal_t signal) {
    return (struct signal *)signal.handle;
}

static void announce_change(void) {
    changes++;
    if (sleepers)
        syscall(SYS_futex, &changes, FUTEX_WAKE_PRIVATE, INT_MAX);
}

// The sleep is short because a value can also be written through its address.
static void await_change(unsigned seen) {
    sleepers++;
    syscall(SYS_futex, &changes, FUTEX_WAIT_PRIVATE, seen, &(struct timespec){.tv_nsec = 20000000});
    sleepers--;
}

void signals_after_fork(void) {
    pthread_mutex_init(&lock, NULL);
    for (size_t i = 0; i < signal_count; i++)
        signals[i].value = 0;
    handlers = NULL;
    handler_thread_runs = false;
    sleepers = 0;
}

hsa_status_t hsa_signal_create(hsa_signal_value_t initial, uint32_t, const hsa_agent_t *, hsa_signal_t *created) {
    pthread_mutex_lock(&lock);
    struct signal *signal = free_signals;
    if (signal)
        free_signals = signal->next_free;
    else if (signal_count < COUNT(signals))
        signal = &signals[signal_count++];
    pthread_mutex_unlock(&lock);
    if (!signal)
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    *signal = (struct signal){.value = initial};
    created->handle = (uintptr_t)signal;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_signal_create(hsa_signal_value_t initial, uint32_t, const hsa_agent_t *, uint64_t,
                                   hsa_signal_t *created) {
    return hsa_signal_create(initial, 0, NULL, created);
}

hsa_signal_t create_doorbell(struct queue *queue) {
    hsa_signal_t doorbell;
    if (hsa_signal_create(0, 0, NULL, &doorbell) != HSA_STATUS_SUCCESS)
        die("out of signals", __func__);
    record(doorbell)->doorbell_of = queue;
    return doorbell;
}

hsa_status_t hsa_signal_destroy(hsa_signal_t signal) {
    if (!signal.handle)
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    pthread_mutex_lock(&lock);
    record(signal)->next_free = free_signals;
    free_signals = record(signal);
    pthread_mutex_unlock(&lock);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_signal_value_pointer(hsa_signal_t signal, volatile hsa_signal_value_t **pointer) {
    *pointer = (volatile hsa_signal_value_t *)&record(signal)->value;
    return HSA_STATUS_SUCCESS;
}

hsa_signal_value_t hsa_signal_load_relaxed(hsa_signal_t signal) {
    return record(signal)->value;
}

void hsa_signal_silent_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
    record(signal)->value = value;
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
    struct queue *queue = record(signal)->doorbell_of;
    record(signal)->value = value;
    if (queue)
        ring_doorbell(queue);
    else
        announce_change();
}

void hsa_signal_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
    hsa_signal_store_screlease(signal, value);
}

void hsa_signal_add_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
    record(signal)->value += value;
    announce_change();
}

void hsa_signal_subtract_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
    hsa_signal_add_relaxed(signal, -value);
}

void complete_signal(hsa_signal_t signal, uint64_t started) {
    if (!signal.handle)
        return;
    record(signal)->started = started;
    record(signal)->ended = now_ns();
    hsa_signal_subtract_relaxed(signal, 1);
}

hsa_status_t hsa_amd_profiling_get_dispatch_time(hsa_agent_t, hsa_signal_t signal,
                                                 hsa_amd_profiling_dispatch_time_t *value) {
    return ANSWER(hsa_amd_profiling_dispatch_time_t, record(signal)->started, record(signal)->ended);
}

hsa_status_t hsa_amd_profiling_get_async_copy_time(hsa_signal_t signal, hsa_amd_profiling_async_copy_time_t *value) {
    return ANSWER(hsa_amd_profiling_async_copy_time_t, record(signal)->started, record(signal)->ended);
}

static bool holds(int64_t value, hsa_signal_condition_t condition, int64_t operand) {
    switch (condition) {
    case HSA_SIGNAL_CONDITION_EQ:
        return value == operand;
    case HSA_SIGNAL_CONDITION_NE:
        return value != operand;
    case HSA_SIGNAL_CONDITION_LT:
        return value < operand;
    default:
        return value >= operand;
    }
}

bool signal_satisfies(hsa_signal_t signal, hsa_signal_condition_t condition, int64_t operand, int64_t mask) {
    return !signal.handle || holds(record(signal)->value & mask, condition, operand);
}

void await_signal(hsa_signal_t signal, hsa_signal_condition_t condition, int64_t operand, int64_t mask) {
    for (unsigned seen = changes; !signal_satisfies(signal, condition, operand, mask); seen = changes)
        await_change(seen);
}

hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition,
                                             hsa_signal_value_t operand, uint64_t timeout_ns, hsa_wait_state_t) {
    for (uint64_t started = now_ns();;) {
        unsigned seen = changes;
        int64_t value = record(signal)->value;
        if (holds(value, condition, operand) || now_ns() - started >= timeout_ns)
            return value;
        await_change(seen);
    }
}

static void *run_handlers(void *);

static void arm(struct handler *handler) {
    pthread_mutex_lock(&lock);
    struct handler **last = &handlers;
    while (*last)
        last = &(*last)->next;
    handler->next = NULL;
    *last = handler;
    if (!handler_thread_runs)
        start_thread(run_handlers, NULL);
    handler_thread_runs = true;
    pthread_mutex_unlock(&lock);
    announce_change();
}

static struct handler *take_due_handler(void) {
    pthread_mutex_lock(&lock);
    struct handler **link = &handlers, *handler;
    while ((handler = *link) && !signal_satisfies(handler->signal, handler->condition, handler->operand, -1))
        link = &handler->next;
    if (handler)
        *link = handler->next;
    pthread_mutex_unlock(&lock);
    return handler;
}

static void *run_handlers(void *) {
    for (;;) {
        unsigned seen = changes;
        struct handler *handler = take_due_handler();
        if (!handler)
            await_change(seen);
        else if (handler->callback(record(handler->signal)->value, handler->argument))
            arm(handler);
        else
            free(handler);
    }
    return NULL;
}

hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal, hsa_signal_condition_t condition,
                                          hsa_signal_value_t operand, hsa_amd_signal_handler callback, void *argument) {
    struct handler *handler = malloc(sizeof *handler);
    *handler = (struct handler){signal, condition, operand, callback, argument, NULL};
    arm(handler);
    return HSA_STATUS_SUCCESS;
}
