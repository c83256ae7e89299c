// The GPUs' page table. Device addresses lie in a range that the host can never read; their bytes are kept elsewhere.
#include "standin.h"

#include <search.h>
#include <sys/mman.h>

#define APERTURE_SIZE ((size_t)512 << 30)

struct hole {
    uintptr_t base;
    size_t size;
    struct hole *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uintptr_t aperture, first_unused;
static struct hole *holes;
static void *regions;

// Kernels look up every access, so each thread remembers some answers until a region changes.
static atomic_ulong changes;
static _Thread_local struct {
    unsigned long changes, next;
    struct region regions[8];
} recent;

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void drop_lock(void) {
    pthread_mutex_unlock(&lock);
}

void address_space_init(void) {
    void *start = mmap(NULL, APERTURE_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        die("cannot reserve device addresses", "is there a limit on virtual memory?");
    aperture = (uintptr_t)start;
    first_unused = round_up(aperture + PAGE, 2 << 20);
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

char *map_lazy_pages(size_t size) {
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

// As in the driver, released addresses come back at once, and an unmapped page follows each range.
uintptr_t reserve_addresses(size_t size) {
    take_lock();
    struct hole **link = &holes;
    while (*link && (*link)->size != size)
        link = &(*link)->next;
    struct hole *hole = *link;
    uintptr_t base = 0;
    if (hole) {
        base = hole->base;
        *link = hole->next;
        free(hole);
    } else if (size < aperture + APERTURE_SIZE - first_unused) {
        base = first_unused;
        first_unused += size + PAGE;
    }
    drop_lock();
    return base;
}

void release_addresses(uintptr_t base, size_t size) {
    struct hole *hole = malloc(sizeof *hole);
    take_lock();
    *hole = (struct hole){base, size, holes};
    holes = hole;
    drop_lock();
}

// Regions that overlap are equal, so a one-byte region finds the one around it.
static int compare_regions(const void *left, const void *right) {
    const struct region *a = left, *b = right;
    return a->base < b->base ? -(b->base - a->base >= a->size) : a->base - b->base >= b->size;
}

static struct region *region_around(uintptr_t address) {
    struct region **node = tfind(&(struct region){.base = address, .size = 1}, &regions, compare_regions);
    return node ? *node : NULL;
}

void add_region(struct region region) {
    struct region *copy = malloc(sizeof *copy);
    *copy = region;
    take_lock();
    tsearch(copy, &regions, compare_regions);
    drop_lock();
}

void remove_region(uintptr_t base) {
    take_lock();
    struct region *region = region_around(base);
    if (region)
        tdelete(region, &regions, compare_regions);
    changes++;
    drop_lock();
    free(region);
}

void allow_access(uintptr_t address, int device) {
    take_lock();
    struct region *region = region_around(address);
    if (region && device != HOST)
        region->readers |= 1u << device;
    changes++;
    drop_lock();
}

bool find_region(uintptr_t address, struct region *found) {
    if (recent.changes != changes)
        recent = (typeof(recent)){.changes = changes};
    for (size_t i = 0; i < COUNT(recent.regions); i++) {
        if (address - recent.regions[i].base < recent.regions[i].size) {
            *found = recent.regions[i];
            return true;
        }
    }
    take_lock();
    struct region *region = region_around(address);
    if (region)
        *found = recent.regions[recent.next++ % COUNT(recent.regions)] = *region;
    drop_lock();
    return region;
}

// Where an address's bytes are. Shortens size to the part that is contiguous there.
static char *locate(int device, uintptr_t address, size_t *size) {
    struct region region;
    if (!find_region(address, &region)) {
        if (address - aperture < APERTURE_SIZE)
            raise_memory_fault(device, address);
        return (char *)address;
    }
    size_t offset = address - region.base;
    if (*size > region.size - offset)
        *size = region.size - offset;
    return region.backing + offset;
}

void copy_memory(int device, uintptr_t to, uintptr_t from, size_t size) {
    for (size_t done = 0, step; done < size; done += step) {
        step = size - done;
        char *target = locate(device, to + done, &step);
        char *source = locate(device, from + done, &step);
        memmove(target, source, step);
    }
}
