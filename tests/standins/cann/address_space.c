/* Device addresses lie in a range that the host cannot touch; their bytes live in a second range of the same size.
 * The device maps whole granules, which small allocations share, so a small overrun goes unnoticed. */
#include "standin.h"
#include <search.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ALIGNMENT = 512, FREE_LISTS = 509 };

static uint64_t base, capacity, used;
static uint8_t *bytes;
static struct granule {
    _Atomic int users, device;
} *granules;
static uint64_t packing[DEVICES][RUNTIME + 1]; /* where the next small allocation goes */
static struct range *free_lists[FREE_LISTS];
static void *live;

static void reserve_address_space(void) {
    uint64_t size = (uint64_t)setting("NPU_MEMORY_GIB", 64) << 30;
    /* Addresses differ between processes, so that a replay which forgets to relocate a pointer fails. */
    void *wanted = (void *)(0x120000000000 + (getpid() % 127) * size);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *addresses = mmap(wanted, size + GRANULE, PROT_NONE, flags, -1, 0);
    bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (addresses == MAP_FAILED || bytes == MAP_FAILED) {
        perror("CANN stand-in: reserving NPU_MEMORY_GIB of address space");
        abort();
    }
    madvise(bytes, size, MADV_DONTDUMP);
    granules = calloc(size / GRANULE, sizeof *granules);
    base = align_up((uint64_t)addresses, GRANULE);
    capacity = size;
    used = GRANULE;
}

bool is_device_address(uint64_t address) {
    return address - base < capacity;
}

void *backing(uint64_t address) {
    return bytes + (address - base);
}

void *host_view(uint64_t address, uint64_t size, int device) {
    if (!is_device_address(address) || size > base + capacity - address)
        return NULL;
    for (uint64_t i = (address - base) / GRANULE; i * GRANULE < address - base + size; i++)
        if (!granules[i].users || (device >= 0 && granules[i].device != device))
            return NULL;
    return backing(address);
}

void count_users(uint64_t start, uint64_t size, int device, int change) {
    for (uint64_t i = (start - base) / GRANULE; i * GRANULE < start - base + size; i++) {
        granules[i].device = device;
        granules[i].users += change;
    }
}

static int compare(const void *left, const void *right) {
    const struct range *a = left, *b = right;
    return a->start + a->span <= b->start ? -1 : b->start + b->span <= a->start;
}

struct range *range_at(uint64_t address) {
    struct range **found = tfind(&(struct range){.start = address, .span = 1}, &live, compare);
    return found ? *found : NULL;
}

/* An unmapped granule follows each run of them. */
static uint64_t take_granules(uint64_t span) {
    if (span + GRANULE > capacity - used)
        return 0;
    used += span + GRANULE;
    return base + used - span - GRANULE;
}

static uint64_t take_addresses(uint64_t span, enum use use, int device) {
    if (use == PINNED)
        return (uint64_t)aligned_alloc(ALIGNMENT, span);
    if (span >= GRANULE)
        return take_granules(span);
    uint64_t *next = &packing[device][use];
    if (*next + span > align_up(*next, GRANULE) && !(*next = take_granules(GRANULE)))
        return 0;
    *next += span;
    return *next - span;
}

static struct range *reuse(uint64_t span, enum use use, int device) {
    for (struct range **link = &free_lists[span % FREE_LISTS]; *link; link = &(*link)->next_free) {
        struct range *range = *link;
        if (range->span == span && range->use == use && range->device == device) {
            *link = range->next_free;
            return range;
        }
    }
    return NULL;
}

uint64_t range_allocate(uint64_t size, enum use use, int device) {
    if (!capacity)
        reserve_address_space();
    if (size > capacity)
        return 0;
    uint64_t span = align_up(size, size >= GRANULE || use == RESERVED ? GRANULE : ALIGNMENT);
    struct range *range = reuse(span, use, device);
    if (!range) {
        uint64_t start = take_addresses(span, use, device);
        if (!start)
            return 0;
        range = malloc(sizeof *range);
        *range = (struct range){.start = start, .span = span, .use = use, .device = device};
    }
    range->size = size;
    tsearch(range, &live, compare);
    if (use <= RUNTIME)
        count_users(range->start, span, device, 1);
    return range->start;
}

/* Addresses that were once given out count as used. */
int rtMemGetInfoEx(int, size_t *unused, size_t *total) {
    LOCKED;
    REQUIRE(unused && total, INVALID);
    REQUIRE(current, NO_CONTEXT);
    *unused = capacity - used;
    *total = capacity;
    return 0;
}

/* A small range keeps its bytes for the next owner. */
void range_free(struct range *range) {
    tdelete(range, &live, compare);
    if (range->use <= RUNTIME) {
        count_users(range->start, range->span, range->device, -1);
        if (range->span >= GRANULE)
            madvise(backing(range->start), range->span, MADV_DONTNEED);
    }
    range->next_free = free_lists[range->span % FREE_LISTS];
    free_lists[range->span % FREE_LISTS] = range;
}
