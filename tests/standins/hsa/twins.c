// Runs a kernel's CPU twin, which twins.py builds. Twins call the twin_* functions in place of the hardware.
#include "standin.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define FIBER_STACK_SIZE ((size_t)128 << 10)

struct work_item {
    uint32_t id[3];
    uintptr_t stack_top; // private memory lies below it
    bool finished;
    ucontext_t *fiber;
};

static _Thread_local struct {
    struct dispatch dispatch;
    uint32_t grid[3], full_size[3]; // in work-items
    uint32_t id[3], size[3];        // the last group of a dimension can be smaller
    struct work_item *item;
    ucontext_t scheduler;
} group;

// __shared__ variables are globals of the twin, so only one group at a time can use them.
static pthread_mutex_t lds_lock = PTHREAD_MUTEX_INITIALIZER;

void twins_after_fork(void) {
    pthread_mutex_init(&lds_lock, NULL);
}

static uint64_t fnv1a(const uint8_t *bytes, size_t size) {
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * 0x100000001b3;
    return hash;
}

static void *twin_symbol(void *library, const char *name, const char *suffix) {
    char full_name[strlen(name) + strlen(suffix) + 1];
    sprintf(full_name, "%s%s", name, suffix);
    void *address = dlsym(library, full_name);
    dlerror(); // a miss is not the application's error
    return address;
}

void attach_twin(struct executable *executable, const void *code_object, size_t size) {
    if (!settings.twins)
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%016" PRIx64 ".so", settings.twins, fnv1a(code_object, size));
    if (access(path, F_OK))
        return;
    void *library = dlopen(path, RTLD_LAZY); // an unsupported built-in fails when it is reached, by name
    struct link_map *map;
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map))
        die("cannot load a twin", dlerror());
    executable->twin_start = map->l_addr;
    executable->twin_end = *(uintptr_t *)twin_symbol(library, "library", ".end");
    for (size_t i = 0; i < executable->symbol_count; i++) {
        struct symbol *symbol = &executable->symbols[i];
        symbol->twin = twin_symbol(library, symbol->name, symbol->is_kernel ? ".entry" : "");
        symbol->has_barriers = twin_symbol(library, symbol->name, ".has_barriers");
        symbol->runs_groups = twin_symbol(library, symbol->name, ".runs_groups");
    }
}

// Every load and store of a twin asks here where its bytes are.
void *twin_translate(uintptr_t address) {
    const struct executable *executable = group.dispatch.kernel->executable;
    if (group.item && address >= (uintptr_t)__builtin_frame_address(0) && address < group.item->stack_top)
        return (void *)address;
    if (address >= executable->twin_start && address < executable->twin_end) {
        for (size_t i = 0; i < executable->symbol_count; i++) {
            const struct symbol *variable = &executable->symbols[i];
            size_t offset = address - (uintptr_t)variable->twin;
            if (!variable->is_kernel && offset < variable->size)
                return twin_translate(variable->address + offset);
        }
        return (void *)address; // LDS, or a constant
    }
    struct region region;
    if (find_region(address, &region) && region.readers >> group.dispatch.device & 1)
        return region.backing + (address - region.base);
    if (!is_pinned(address))
        raise_memory_fault(group.dispatch.device, address);
    return (void *)address;
}

void twin_memcpy(uintptr_t to, uintptr_t from, size_t size) {
    for (size_t i = 0; i < size; i++)
        *(char *)twin_translate(to + i) = *(char *)twin_translate(from + i);
}

void twin_memset(uintptr_t to, char value, size_t size) {
    for (size_t i = 0; i < size; i++)
        *(char *)twin_translate(to + i) = value;
}

size_t twin_get_local_id(unsigned axis) {
    return group.item->id[axis];
}

size_t twin_get_local_size(unsigned axis) {
    return group.size[axis];
}

size_t twin_get_group_id(unsigned axis) {
    return group.id[axis];
}

size_t twin_get_num_groups(unsigned axis) {
    return round_up(group.grid[axis], group.full_size[axis]) / group.full_size[axis];
}

void twin_sleep(int) {
    usleep(200);
}

// Also what a failed assert ends in.
void twin_trap(void) {
    raise_queue_error(group.dispatch.queue, HSA_STATUS_ERROR_EXCEPTION);
}

void twin_barrier(void) {
    if (!group.item->fiber)
        die("a barrier outside the kernel's own body", group.dispatch.kernel->name);
    swapcontext(group.item->fiber, &group.scheduler);
}

static void run_work_item(void) {
    group.item->stack_top = (uintptr_t)__builtin_frame_address(0);
    void (*entry)(void *) = group.dispatch.kernel->twin;
    entry(group.dispatch.packet->kernarg_address);
    group.item->finished = true;
}

static struct work_item work_item(size_t index) {
    const uint32_t *size = group.size;
    return (struct work_item){.id = {index % size[0], index / size[0] % size[1], index / size[0] / size[1]}};
}

static void run_in_turn(size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct work_item item = work_item(i);
        group.item = &item;
        run_work_item();
    }
    group.item = NULL;
}

static void start_fiber(ucontext_t *fiber, char *stack) {
    getcontext(fiber);
    fiber->uc_stack = (stack_t){.ss_sp = stack, .ss_size = FIBER_STACK_SIZE};
    fiber->uc_link = &group.scheduler;
    makecontext(fiber, run_work_item, 0);
}

// Each round takes every work-item to its next barrier.
static void run_interleaved(size_t count) {
    struct work_item *items = calloc(count, sizeof *items);
    ucontext_t *fibers = calloc(count, sizeof *fibers);
    char *stacks = map_lazy_pages(count * FIBER_STACK_SIZE);
    for (size_t i = 0; i < count; i++) {
        items[i] = work_item(i);
        items[i].fiber = &fibers[i];
        start_fiber(&fibers[i], stacks + i * FIBER_STACK_SIZE);
    }
    for (size_t unfinished = count; unfinished;) {
        for (group.item = items; group.item < items + count; group.item++) {
            if (group.item->finished)
                continue;
            swapcontext(&group.scheduler, group.item->fiber);
            unfinished -= group.item->finished;
        }
    }
    group.item = NULL;
    munmap(stacks, count * FIBER_STACK_SIZE);
    free(fibers);
    free(items);
}

static void run_group(void) {
    if (group.dispatch.kernel->runs_groups) {
        void (*entry)(const hsa_kernel_dispatch_packet_t *, const uint32_t *) = group.dispatch.kernel->twin;
        entry(group.dispatch.packet, group.id);
        return;
    }
    size_t count = 1;
    for (int axis = 0; axis < 3; axis++) {
        uint32_t rest = group.grid[axis] - group.id[axis] * group.full_size[axis];
        group.size[axis] = rest < group.full_size[axis] ? rest : group.full_size[axis];
        count *= group.size[axis];
    }
    bool uses_lds = group.dispatch.packet->group_segment_size;
    if (uses_lds)
        pthread_mutex_lock(&lds_lock);
    if (group.dispatch.kernel->has_barriers)
        run_interleaved(count);
    else
        run_in_turn(count);
    if (uses_lds)
        pthread_mutex_unlock(&lds_lock);
}

void run_twin(struct dispatch dispatch) {
    const hsa_kernel_dispatch_packet_t *packet = dispatch.packet;
    group.dispatch = dispatch;
    memcpy(group.grid, (uint32_t[]){packet->grid_size_x, packet->grid_size_y, packet->grid_size_z}, sizeof group.grid);
    memcpy(group.full_size, (uint32_t[]){packet->workgroup_size_x, packet->workgroup_size_y, packet->workgroup_size_z},
           sizeof group.full_size);
    for (group.id[2] = 0; group.id[2] < twin_get_num_groups(2); group.id[2]++)
        for (group.id[1] = 0; group.id[1] < twin_get_num_groups(1); group.id[1]++)
            for (group.id[0] = 0; group.id[0] < twin_get_num_groups(0); group.id[0]++)
                run_group();
}
