#include "record/log.h"

#include "base/clock.h"
#include "python/agent.h"
#include "record/files.h"

#include <stdio.h>
#include <string.h>

enum {
    CHUNKS_OFFSET = LOG_HEADER_SIZE + LOG_COUNTER_COUNT * sizeof(uint64_t),
    RING_SIZE = CHUNKS_OFFSET + LOG_CHUNK_COUNT * LOG_CHUNK_SIZE,
    INDEXES_AT_ONCE = 256, // so that threads rarely touch the shared counter
};

static atomic_uint lane_count;
static _Atomic uint64_t indexes_taken;

void log_forget(void) {
    lane_count = 0;
    indexes_taken = 0;
}

void log_take_indexes(struct lane *lane) {
    lane->next_index = atomic_fetch_add(&indexes_taken, INDEXES_AT_ONCE);
    lane->indexes_end = lane->next_index + INDEXES_AT_ONCE;
}

static void start_chunk(struct thread *thread, uint64_t sequence) {
    struct lane *lane = &thread->lane;
    struct chunk_header *chunk =
        (void *)((char *)lane->ring + CHUNKS_OFFSET + (sequence - 1) % LOG_CHUNK_COUNT * LOG_CHUNK_SIZE);
    if (chunk->sequence && agent.trace) {
        char name[32];
        snprintf(name, sizeof name, "lane-%u.older", lane->number);
        append_file(name, chunk, LOG_CHUNK_SIZE);
    }
    chunk->sequence = 0;
    atomic_thread_fence(memory_order_release);
    chunk->used = sizeof *chunk;
    chunk->thread = lane->writer = thread->id;
    atomic_thread_fence(memory_order_release);
    chunk->sequence = sequence;
    lane->chunk = chunk;
}

static bool open_lane(struct thread *thread) {
    struct lane *lane = &thread->lane;
    lane->number = atomic_fetch_add(&lane_count, 1);
    char name[32];
    snprintf(name, sizeof name, "lane-%u.ring", lane->number);
    if (!(lane->ring = map_file(name, 0, RING_SIZE)))
        return false;
    *lane->ring = (struct lane_header){{'I', 'P', 'O', 'S', 'L', 'A', 'N', 'E'},
                                       LOG_FORMAT,
                                       LOG_COUNTER_COUNT,
                                       LOG_CHUNK_SIZE,
                                       LOG_CHUNK_COUNT,
                                       .has_notes = true};
    lane->counters = (void *)((char *)lane->ring + LOG_HEADER_SIZE);
    start_chunk(thread, 1);
    return true;
}

bool log_make_room(struct thread *thread, size_t size) {
    struct lane *lane = &thread->lane;
    if (!lane->ring)
        return open_lane(thread);
    if (lane->chunk->used + sizeof(struct record) + size > LOG_CHUNK_SIZE) {
        start_chunk(thread, lane->chunk->sequence + 1);
    } else {
        lane->writer = thread->id;
        log_append(thread,
                   &(struct record){
                       .words = sizeof(struct record) / 8, .type = RECORD_THREAD, .time = now(), .task = thread->id});
    }
    return true;
}

struct record *log_append(struct thread *thread, const struct record *record) {
    struct record *copy = log_reserve(thread, record->words * 8);
    if (copy) {
        memcpy(copy, record, record->words * 8);
        log_commit(&thread->lane, copy);
        if (record->type == RECORD_WAIT && record->status)
            thread->lane.ring->call_failed = true;
    }
    return copy;
}

void log_running_hook(const char *name) {
    struct thread *thread = current_thread;
    if (thread && (thread->lane.ring || open_lane(thread)))
        *(char *)mempcpy(thread->lane.ring->hook, name, strnlen(name, sizeof thread->lane.ring->hook - 1)) = '\0';
}
