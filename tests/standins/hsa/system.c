// Start-up, settings, system-wide queries and memory faults.
#include "standin.h"

#include <signal.h>
#include <time.h>
#include <unistd.h>

enum { SVM_SUPPORTED = 0x201, SVM_BY_DEFAULT = 0x202, VIRTUAL_MEMORY_SUPPORTED = 0x205 };

struct settings settings;

static struct {
    hsa_amd_system_event_callback_t callback;
    void *data;
} event_handlers[16];
static atomic_size_t event_handler_count;

uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

void die(const char *problem, const char *detail) {
    fprintf(stderr, "HSA stand-in: %s: %s\n", problem, detail);
    abort();
}

// These threads play the hardware, so they take none of the application's signals.
void start_thread(void *(*run)(void *), void *argument) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, run, argument);
    if (error)
        die("cannot start a thread", strerror(error));
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static const char *setting(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? strdup(value) : otherwise;
}

// A child inherits no threads: work in flight counts as finished there, and threads start again on demand.
static void after_fork(void) {
    pinning_after_fork();
    signals_after_fork();
    queues_after_fork();
    twins_after_fork();
}

static void start(void) {
    settings = (struct settings){
        .isa = setting("HSA_STANDIN_ISA", "gfx90a:sramecc+:xnack-"),
        .log = setting("HSA_STANDIN_LOG", NULL),
        .twins = setting("HSA_STANDIN_TWINS", NULL),
        .gpus = atoi(setting("HSA_STANDIN_GPUS", "1")),
        .latency_us = atoi(setting("HSA_STANDIN_LATENCY_US", "0")),
        .run_inline = atoi(setting("HSA_STANDIN_INLINE", "0")),
    };
    if (settings.gpus > MAX_GPUS)
        die("too many GPUs", "HSA_STANDIN_GPUS");
    address_space_init();
    pthread_atfork(NULL, NULL, after_fork);
}

hsa_status_t hsa_init(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_shut_down(void) {
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_status_string(hsa_status_t, const char **text) {
    *text = "refused by the HSA stand-in";
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void *value) {
    switch ((int)attribute) {
    case HSA_SYSTEM_INFO_VERSION_MAJOR:
    case HSA_SYSTEM_INFO_VERSION_MINOR:
        return ANSWER(uint16_t, 1);
    case HSA_SYSTEM_INFO_TIMESTAMP:
        return ANSWER(uint64_t, now_ns());
    case HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY:
        return ANSWER(uint64_t, 1000000000);
    case SVM_SUPPORTED:
    case SVM_BY_DEFAULT:
        return ANSWER(bool, false);
    case VIRTUAL_MEMORY_SUPPORTED:
        return ANSWER(bool, true);
    default:
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}

hsa_status_t hsa_system_extension_supported(uint16_t, uint16_t, uint16_t, bool *supported) {
    *supported = true;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_register_system_event_handler(hsa_amd_system_event_callback_t callback, void *data) {
    if (!settings.isa)
        return HSA_STATUS_ERROR_NOT_INITIALIZED;
    size_t slot = event_handler_count++;
    if (slot >= COUNT(event_handlers))
        die("too many handlers", __func__);
    event_handlers[slot].data = data;
    event_handlers[slot].callback = callback;
    return HSA_STATUS_SUCCESS;
}

// The hardware reports the page, not the byte. If a handler claims the fault, the process lives and the queue hangs.
void raise_memory_fault(int device, uintptr_t address) {
    uintptr_t page = address / PAGE * PAGE;
    hsa_amd_event_t event = {
        .event_type = HSA_AMD_GPU_MEMORY_FAULT_EVENT,
        .memory_fault = {agent_of(device), page, HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT},
    };
    bool claimed = false;
    for (size_t i = 0; i < COUNT(event_handlers) && event_handlers[i].callback; i++)
        claimed |= event_handlers[i].callback(&event, event_handlers[i].data) == HSA_STATUS_SUCCESS;
    while (claimed)
        pause();
    fprintf(stderr,
            "Memory access fault by GPU node-%d (Agent handle: %p) on address %p. "
            "Reason: Page not present or supervisor privilege.\n",
            device + 1, (void *)agent_of(device).handle, (void *)page);
    abort();
}
