// Runs a workgroup on one thread. Each work-item has its own stack, and stops wherever it depends on others.
#include "waves.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define MAX_ITEMS 1024
#define STACK_SIZE ((size_t)1 << 20)
#define SAVED_REGISTERS 6

// In the order in which waiting work-items go on.
enum state { READY, AT_ACCESS, AT_WAVE_OPERATION, AT_BARRIER, FINISHED };

struct item {
    void *stack_pointer;
    enum state state;
    struct call call;
    wave_operation *operation;
};

static _Thread_local struct group {
    const hsa_kernel_dispatch_packet_t *packet;
    const uint32_t *id;
    void (*kernel)(const void *kernarg);
    size_t kernarg_size; // without the hidden arguments
    void *scheduler;     // its stack pointer
    char *stacks;
    struct item *current, items[MAX_ITEMS];
} group;

// swapcontext makes a system call, which is too slow for a switch at every access.
void switch_stack(void **save, void *resume);
__asm__(".pushsection .text\n"
        "switch_stack:\n"
        "  push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "  mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx\n"
        "  ret\n"
        ".popsection");

void unsupported(const char *what) {
    fprintf(stderr, "Triton's CPU twin cannot model %s\n", what);
    abort();
}

static void stop(enum state state) {
    group.current->state = state;
    switch_stack(&group.current->stack_pointer, group.scheduler);
}

void await_turn(uint32_t site) {
    group.current->call.site = site;
    stop(AT_ACCESS);
}

void join_wave(wave_operation *operation, struct call call) {
    group.current->call = call;
    group.current->operation = operation;
    stop(AT_WAVE_OPERATION);
}

static void run_item(void) {
    group.kernel(group.packet->kernarg_address);
    stop(FINISHED);
}

static void prepare_item(size_t index) {
    // The offset keeps the tops of the stacks from competing for the same cache lines.
    void **top = (void **)(group.stacks + (index + 1) * STACK_SIZE - index % WAVE_SIZE * 320);
    top[-2] = run_item; // where switch_stack returns to, with the stack aligned as after a call
    group.items[index] = (struct item){.stack_pointer = top - 2 - SAVED_REGISTERS};
}

static bool goes_before(const struct item *a, const struct item *b) {
    return a->state != b->state ? a->state < b->state : a->call.site < b->call.site;
}

// Takes every lane to the next barrier, or to its end.
static void run_wave(struct item *items, size_t count) {
    while (true) {
        struct item *first = items;
        for (size_t lane = 0; lane < count; lane++) {
            if (items[lane].state == READY) {
                group.current = &items[lane];
                switch_stack(&group.scheduler, items[lane].stack_pointer);
            }
            if (goes_before(&items[lane], first))
                first = &items[lane];
        }
        const struct item next = *first;
        if (next.state >= AT_BARRIER)
            return;
        wave_calls lanes = {};
        for (size_t lane = 0; lane < count; lane++) {
            if (!goes_before(&next, &items[lane])) {
                lanes[lane] = &items[lane].call;
                items[lane].state = READY;
            } else if (next.state == AT_WAVE_OPERATION && items[lane].state == AT_WAVE_OPERATION) {
                unsupported("lanes of one wave that wait at different wave operations");
            }
        }
        if (next.state == AT_WAVE_OPERATION)
            next.operation(lanes);
    }
}

static bool release_barrier(size_t count) {
    bool released = false;
    for (struct item *item = group.items; item < group.items + count; item++) {
        if (item->state == AT_BARRIER) {
            item->state = READY;
            released = true;
        }
    }
    return released;
}

void run_workgroup(const hsa_kernel_dispatch_packet_t *packet, const uint32_t *id, void (*kernel)(const void *),
                   size_t kernarg_size) {
    if (!group.stacks)
        group.stacks = mmap(NULL, MAX_ITEMS * STACK_SIZE, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (group.stacks == MAP_FAILED)
        unsupported("a workgroup without memory for its stacks");
    group.packet = packet;
    group.id = id;
    group.kernel = kernel;
    group.kernarg_size = kernarg_size;
    reset_lds();
    size_t count = packet->workgroup_size_x * packet->workgroup_size_y * packet->workgroup_size_z;
    for (size_t i = 0; i < count; i++)
        prepare_item(i);
    do {
        for (size_t i = 0; i < count; i += WAVE_SIZE)
            run_wave(group.items + i, count - i < WAVE_SIZE ? count - i : WAVE_SIZE);
    } while (release_barrier(count));
}

static unsigned item_number(void) {
    return group.current - group.items;
}

unsigned lane_number(void) {
    return item_number() % WAVE_SIZE;
}

const hsa_kernel_dispatch_packet_t *current_packet(void) {
    return group.packet;
}

INTRINSIC(s_barrier) {
    stop(AT_BARRIER);
}

INTRINSIC(workitem_id_x) {
    result->u32[0] = item_number() % group.packet->workgroup_size_x;
}

INTRINSIC(workitem_id_y) {
    result->u32[0] = item_number() / group.packet->workgroup_size_x % group.packet->workgroup_size_y;
}

INTRINSIC(workitem_id_z) {
    result->u32[0] = item_number() / group.packet->workgroup_size_x / group.packet->workgroup_size_y;
}

INTRINSIC(workgroup_id_x) {
    result->u32[0] = group.id[0];
}

INTRINSIC(workgroup_id_y) {
    result->u32[0] = group.id[1];
}

INTRINSIC(workgroup_id_z) {
    result->u32[0] = group.id[2];
}

INTRINSIC(dispatch_ptr) {
    result->pointer = group.packet;
}

INTRINSIC(implicitarg_ptr) {
    result->pointer = (const char *)group.packet->kernarg_address + (group.kernarg_size + 7) / 8 * 8;
}
