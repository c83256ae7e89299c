/* Allocating, mapping and freeing. No free waits for the device unless its name says so. */
#include "standin.h"
#include <sys/mman.h>

struct physical {
    struct object object;
    void *pages;
    size_t size;
};

struct mapping {
    struct mapping *next;
    uint64_t start, size;
    int device;
};

static struct mapping *mappings;

static int allocate(void **pointer, uint64_t size, enum use use) {
    LOCKED;
    REQUIRE(pointer, INVALID);
    REQUIRE(current, NO_CONTEXT);
    *pointer = size ? (void *)range_allocate(align_up(size, 32) ?: size, use, current->device) : NULL;
    REQUIRE(*pointer || !size, OUT_OF_MEMORY);
    return 0;
}

static int release(void *pointer, enum use use) {
    LOCKED;
    REQUIRE(pointer, INVALID);
    struct range *range = range_at((uint64_t)pointer);
    REQUIRE(range && range->start == (uint64_t)pointer && range->use == use, DRIVER_ERROR);
    range_free(range);
    return 0;
}

int rtMalloc(void **pointer, uint64_t size, uint32_t, uint16_t) {
    return allocate(pointer, size, APPLICATION);
}

int rtMallocCached(void **pointer, uint64_t size, uint32_t, uint16_t) {
    return allocate(pointer, size, APPLICATION);
}

int rtMemAlloc(void **pointer, uint64_t size, int, int, void *) {
    return allocate(pointer, size, APPLICATION);
}

int rtsMalloc(void **pointer, uint64_t size, int policy, int advise, void *config) {
    return rtMemAlloc(pointer, size, policy, advise, config);
}

int rtFree(void *pointer) {
    return release(pointer, APPLICATION);
}

int rtsFree(void *pointer) {
    return release(pointer, APPLICATION);
}

int rtFreeWithDevSync(void *pointer) {
    TRY(rtDeviceSynchronize());
    return rtFree(pointer);
}

int rtMallocHost(void **pointer, uint64_t size, uint16_t) {
    return allocate(pointer, size, PINNED);
}

int rtsMallocHost(void **pointer, uint64_t size, const void *) {
    return allocate(pointer, size, PINNED);
}

int rtFreeHost(void *pointer) {
    return release(pointer, PINNED);
}

int rtReserveMemAddress(void **pointer, size_t size, size_t, void *, uint64_t) {
    return allocate(pointer, size, RESERVED);
}

int rtReleaseMemAddress(void *pointer) {
    return release(pointer, RESERVED);
}

int rtMallocPhysical(void **handle, size_t size, const void *, uint64_t) {
    LOCKED;
    REQUIRE(handle && size && size % GRANULE == 0, INVALID);
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(pages != MAP_FAILED, OUT_OF_MEMORY);
    struct physical *physical = *handle = object_new(PHYSICAL, sizeof *physical);
    physical->pages = pages;
    physical->size = size;
    return 0;
}

int rtFreePhysical(void *handle) {
    LOCKED;
    TRY(object_check(handle, PHYSICAL));
    struct physical *physical = handle;
    munmap(physical->pages, physical->size);
    object_retire(physical, PHYSICAL);
    return 0;
}

int rtMapMem(void *pointer, size_t size, size_t offset, void *handle, uint64_t) {
    LOCKED;
    REQUIRE(current, NO_CONTEXT);
    TRY(object_check(handle, PHYSICAL));
    struct physical *physical = handle;
    uint64_t start = (uint64_t)pointer;
    struct range *range = range_at(start);
    REQUIRE(range && range->use == RESERVED && start + size <= range->start + range->span, INVALID);
    REQUIRE(start % GRANULE == 0 && offset == 0 && size == physical->size && !host_view(start, 1, -1), INVALID);
    /* With an old size of 0, mremap makes a second view of shared pages. */
    REQUIRE(mremap(physical->pages, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, backing(start)) != MAP_FAILED,
            DRIVER_ERROR);
    count_users(start, size, current->device, 1);
    struct mapping *mapping = malloc(sizeof *mapping);
    *mapping = (struct mapping){mappings, start, size, current->device};
    mappings = mapping;
    return 0;
}

int rtUnmapMem(void *pointer) {
    LOCKED;
    struct mapping **link = &mappings;
    while (*link && (*link)->start != (uint64_t)pointer)
        link = &(*link)->next;
    struct mapping *mapping = *link;
    REQUIRE(mapping, INVALID);
    *link = mapping->next;
    count_users(mapping->start, mapping->size, mapping->device, -1);
    free(mapping);
    return 0;
}

#ifndef CANN_8_5
int rtMemGetAddressRange(void *pointer, void **base, size_t *size) {
    LOCKED;
    struct range *range = range_at((uint64_t)pointer);
    REQUIRE(range && range->use != RUNTIME, INVALID);
    if (base)
        *base = (void *)range->start;
    if (size)
        *size = range->size;
    return 0;
}

int rtMemPoolCreate(void **pool, const void *) {
    LOCKED;
    *pool = object_new(POOL, sizeof(struct object));
    return 0;
}

int rtMemPoolDestroy(void *pool) {
    LOCKED;
    TRY(object_check(pool, POOL));
    object_retire(pool, POOL);
    return 0;
}

int rtMemPoolMallocAsync(void **pointer, uint64_t size, void *pool, void *) {
    TRY(object_check(pool, POOL));
    return allocate(pointer, size, APPLICATION);
}

static void run_free(struct task *task, struct stream *) {
    release(task->to, APPLICATION);
}

int rtMemPoolFreeAsync(void *pointer, void *handle) {
    LOCKED;
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    stream_submit(stream, &(struct task){.run = run_free, .to = pointer});
    return 0;
}
#endif
