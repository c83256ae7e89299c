#include "pytorch/library.h"

#include "base/signals.h"
#include "loader/objects.h"
#include "pytorch/blocks.h"
#include "pytorch/operators.h"
#include "pytorch/self_test.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <time.h>
#include <unistd.h>

enum { SECONDS_FOR_SELF_TEST = 5 };

atomic_bool is_started;
block_listener *_Atomic listener;
static pthread_mutex_t tables = PTHREAD_MUTEX_INITIALIZER;

static void start(block_listener *new_listener) {
    listener = new_listener;
    if (!atomic_exchange(&is_started, true)) // a forked child starts it again
        pthread_atfork(lock, unlock, unlock);
    attach();
}

static struct pytorch_interface interface = {
    .own_size = sizeof interface,
    .block_size = sizeof(struct block),
    .activity_size = sizeof(struct activity),
    .start = start,
    .describe_activity = describe_activity,
    .find_block = find_block,
};

EXPORTED struct pytorch_interface *interpose_pytorch(void) {
    return &interface;
}

void switch_off(enum part part, const char *problem) {
    __atomic_store_n(&interface.problems[part], problem, __ATOMIC_RELEASE);
}

void lock(void) {
    pthread_mutex_lock(&tables);
}

void unlock(void) {
    pthread_mutex_unlock(&tables);
}

bool join_within(pthread_t thread, int seconds) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += seconds;
    return pthread_timedjoin_np(thread, NULL, &deadline) == 0;
}

bool peek(uintptr_t address, uintptr_t *word) {
    int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    if (memory < 0)
        return false;
    bool is_read = pread(memory, word, sizeof *word, (off_t)address) == sizeof *word;
    close(memory);
    return is_read;
}

bool word_is(uintptr_t address, uintptr_t expected) {
    uintptr_t word;
    return peek(address, &word) && word == expected;
}

// On a thread of its own, no dispatch mode or profiler of the application is active.
static void *test_and_watch(void *function) {
    struct object object;
    // This also waits for a thread that is still loading the library.
    void *torch = object_around(function, &object) ? dlopen(object.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    const char *problem = torch ? self_test(torch) : "its library cannot be opened";
    if (problem)
        switch_off(OPERATORS, problem);
    else
        watch_operators();
    return NULL;
}

static int count_loads(struct dl_phdr_info *object, size_t size, void *loads) {
    (void)size;
    *(uint64_t *)loads = object->dlpi_adds;
    return 1;
}

bool attach(void) {
    static atomic_bool is_found;
    static _Atomic uint64_t loads_searched;
    if (is_found)
        return true;
    uint64_t loads = 0;
    dl_iterate_phdr(count_loads, &loads);
    void *function = atomic_exchange(&loads_searched, loads) != loads ? next_loaded_symbol(NAME_OF_RECORD) : NULL;
    if (!function || atomic_exchange(&is_found, true))
        return is_found;

    pthread_t thread;
    if (!start_thread(&thread, test_and_watch, function)) {
        switch_off(OPERATORS, "no thread could be started for the self-test");
        return true;
    }
    // Inside a library's constructor, the thread waits for us. It then finishes later.
    if (!join_within(thread, SECONDS_FOR_SELF_TEST))
        pthread_detach(thread);
    return true;
}
