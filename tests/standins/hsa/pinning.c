// The application's own memory, pinned. It gets a second address for the GPU, which HIP 5.2.3 depends on.
#include "standin.h"

struct pin {
    uintptr_t host;
    struct region pages;
    bool released;
    struct pin *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pin *pins;

void pinning_after_fork(void) {
    pthread_mutex_init(&lock, NULL);
}

bool is_pinned(uintptr_t host_address) {
    pthread_mutex_lock(&lock);
    struct pin *pin = pins;
    while (pin && host_address - (uintptr_t)pin->pages.backing >= pin->pages.size)
        pin = pin->next;
    pthread_mutex_unlock(&lock);
    return pin;
}

hsa_status_t hsa_amd_memory_lock_to_pool(void *host, size_t size, hsa_agent_t *, int, hsa_amd_memory_pool_t, uint32_t,
                                         void **for_gpu) {
    size_t offset = (uintptr_t)host % PAGE;
    size = round_up(offset + size, PAGE);
    struct region pages = {reserve_addresses(size), size, (char *)host - offset, HOST, ~0u};
    if (!pages.base)
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    add_region(pages);
    *for_gpu = (void *)(pages.base + offset);

    struct pin *pin = malloc(sizeof *pin);
    pthread_mutex_lock(&lock);
    *pin = (struct pin){(uintptr_t)host, pages, false, pins};
    pins = pin;
    pthread_mutex_unlock(&lock);
    return HSA_STATUS_SUCCESS;
}

static struct pin *held_pin(uintptr_t host) {
    struct pin *pin = pins;
    while (pin && (pin->host != host || pin->released))
        pin = pin->next;
    return pin;
}

static void drop_pins(uintptr_t host) {
    for (struct pin **link = &pins, *pin; (pin = *link);) {
        if (pin->host != host) {
            link = &pin->next;
            continue;
        }
        *link = pin->next;
        remove_region(pin->pages.base);
        release_addresses(pin->pages.base, pin->pages.size);
        free(pin);
    }
}

// The caller does not say which pin of an address it means, so they all last until the last one is released.
hsa_status_t hsa_amd_memory_unlock(void *host) {
    pthread_mutex_lock(&lock);
    struct pin *pin = held_pin((uintptr_t)host);
    hsa_status_t status = pin ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_INVALID_ARGUMENT;
    if (pin)
        pin->released = true;
    if (!held_pin((uintptr_t)host))
        drop_pins((uintptr_t)host);
    pthread_mutex_unlock(&lock);
    return status;
}
