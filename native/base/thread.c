#include "base/thread.h"

#include "base/recursion_guard.h"
#include "handlers/launch.h"
#include "python/agent.h"
#include "python/worker.h"
#include "record/allocations.h"
#include "record/graph_table.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

THREAD_LOCAL struct thread *current_thread;

static pthread_mutex_t tables = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t ending_key;
static bool ending_key_made;
static struct thread *idle_threads;

void lock_tables(void) {
    pthread_mutex_lock(&tables);
}

void unlock_tables(void) {
    pthread_mutex_unlock(&tables);
}

bool bytes_extend(struct bytes *bytes, size_t size) {
    if (size > bytes->capacity) {
        char *larger = realloc(bytes->data, size * 2);
        if (!larger)
            return false;
        bytes->data = larger;
        bytes->capacity = size * 2;
    }
    if (size > bytes->size) {
        memset(bytes->data + bytes->size, 0, size - bytes->size);
        bytes->size = size;
    }
    return true;
}

static void release_thread(void *ending) {
    UNCANCELLABLE;
    struct thread *thread = ending;
    inside_shim = true;
    agent_release_thread(thread);
    worker_release(thread);
    while (thread->staged)
        drop_staged_launch(thread);
    inside_shim = false;
    current_thread = NULL;
    lock_tables();
    thread->next_idle = idle_threads;
    idle_threads = thread;
    unlock_tables();
}

static void before_fork(void) {
    agent_before_fork();
    lock_tables();
}

static void after_fork_in_parent(void) {
    unlock_tables();
    agent_after_fork(false);
}

// The child gets a folder of its own when it first calls a runtime, and must not write to its parent's.
static void after_fork_in_child(void) {
    for (struct thread *idle = idle_threads; idle; idle = idle->next_idle)
        idle->lane = (struct lane){0};
    if (current_thread) {
        current_thread->lane = (struct lane){0};
        current_thread->worker = NULL;
        current_thread->id = (uint32_t)getpid();
    }
    allocations_forget();
    graphs_forget();
    forget_plans();
    unlock_tables();
    agent_after_fork(true);
}

static void watch_threads(void) {
    ending_key_made = pthread_key_create(&ending_key, release_thread) == 0;
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

struct thread *register_thread(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_threads);

    lock_tables();
    struct thread *thread = idle_threads;
    if (thread)
        idle_threads = thread->next_idle;
    unlock_tables();
    if (!thread && !(thread = calloc(1, sizeof *thread)))
        return NULL;

    memset(&thread->id, 0, sizeof *thread - offsetof(struct thread, id));
    thread->id = (uint32_t)syscall(SYS_gettid);
    thread->device[HIP] = thread->device[CANN] = DEVICE_UNKNOWN;
    if (ending_key_made)
        pthread_setspecific(ending_key, thread);
    return current_thread = thread;
}
