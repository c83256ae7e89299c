// Writes a thread's lane of the launch log. log_format.h has the layout.
#pragma once

#include "base/thread.h"

#include <stdatomic.h>

bool log_make_room(struct thread *thread, size_t size);
void log_take_indexes(struct lane *lane);
void log_forget(void);
// The name stands until this thread leaves Python, so that a report can tell a hook that hangs from a kernel.
void log_running_hook(const char *name);
// Adds a complete record, for Python and for waits.
struct record *log_append(struct thread *thread, const struct record *record);

static inline size_t log_padded(size_t size) {
    return (size + 7) & ~(size_t)7;
}

// Room for a record, or null when out of memory. It stays writable until three more chunks have been filled.
static inline void *log_reserve(struct thread *thread, size_t size) {
    struct lane *lane = &thread->lane;
    if ((lane->writer != thread->id || lane->chunk->used + size > LOG_CHUNK_SIZE) && !log_make_room(thread, size))
        return NULL;
    return (char *)lane->chunk + lane->chunk->used;
}

// Shows the record to readers, who may come at any stream_position.
static inline void log_commit(struct lane *lane, const struct record *record) {
    atomic_thread_fence(memory_order_release);
    lane->chunk->used += record->words * 8;
    lane->last_wait = NULL;
}

static inline uint64_t log_next_index(struct lane *lane) {
    if (lane->next_index == lane->indexes_end)
        log_take_indexes(lane);
    return lane->next_index++;
}

static inline void log_count(struct lane *lane, uint32_t kernel) {
    lane->counters[kernel < LOG_COUNTER_COUNT ? kernel : LOG_COUNTER_COUNT - 1]++;
}
