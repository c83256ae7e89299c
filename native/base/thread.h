// What the shim keeps for each calling thread, and the one lock on what threads share.
#pragma once

#include "base/map.h"
#include "call.h"

#include <errno.h>
#include <pthread.h>

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

static inline int hold_cancellation(void) {
    int before;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
    return before;
}

static inline void restore_cancellation(const int *before) {
    pthread_setcancelstate(*before, NULL);
}

// To the end of the block. A thread that was cancelled in our waits or writes would take our locks with it.
#define UNCANCELLABLE __attribute__((cleanup(restore_cancellation), unused)) int cancellation = hold_cancellation()

struct bytes {
    char *data;
    size_t size, capacity;
};

// Makes `size` at least this large; new bytes are zero. False when out of memory.
bool bytes_extend(struct bytes *bytes, size_t size);

struct lane {
    struct lane_header *ring;
    struct chunk_header *chunk;
    uint64_t *counters;
    uint64_t next_index, indexes_end;
    uint32_t number, writer;
    struct record *last_wait; // set while a wait is the lane's latest record
};

enum { DEVICE_UNKNOWN = -1 };

// When a thread ends, the next new thread takes this over, so thousands of short threads need few lanes.
struct thread {
    struct lane lane;
    struct map plans;
    uint64_t plans_generation;
    struct bytes assembled, patches; // the arguments of the launch in progress
    void *spare_stack;
    struct thread *next_idle;

    // From here on, everything starts afresh with each thread.
    struct {
        uint32_t id;
        int saved_errno; // what the application will see
        int device[RUNTIME_COUNT];
        bool in_python, in_loader;
        void *python_state;
        const char *python_stack; // the stack whose limits Python was last told
        const char *stack_bottom, *stack_top;
        struct worker *worker;
        struct staged_launch *staged;
        const struct binary *loading;           // while the runtime loads it
        const uint64_t *size_words, *dfx_words; // CANN: buffer sizes that come with the next launch
        uint64_t dfx_word_count, dfx_index;
    };
};

extern THREAD_LOCAL struct thread *current_thread;

struct thread *register_thread(void);

// Null when out of memory.
static inline struct thread *this_thread(void) {
    return current_thread ? current_thread : register_thread();
}

// Makes the real call.
static inline word forward(struct thread *thread, const struct call *call) {
    errno = thread->saved_errno;
    word result = call->entry->forward(call);
    thread->saved_errno = errno;
    return result;
}

// Never held across a call into a runtime, the loader or Python.
void lock_tables(void);
void unlock_tables(void);
