#include "base/stack.h"

#include "loader/objects.h"

#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { ROOM_NEEDED = 1 << 20, ROOM_TO_UNWIND = 48 << 10, SPARE_SIZE = 8 << 20, GUARD_SIZE = 64 << 10 };

// The top of a spare stack. The contexts are too large for the small stack that we are leaving.
struct stack_switch {
    ucontext_t original, spare;
    void (*work)(struct thread *, void *);
    void *argument;
};

static void measure_stack(struct thread *thread) {
    int saved_errno = errno;
    pthread_attr_t attributes;
    void *bottom = (void *)1;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &bottom, &size);
        pthread_attr_destroy(&attributes);
    }
    thread->stack_bottom = bottom;
    thread->stack_top = thread->stack_bottom + size;
    errno = saved_errno;
}

bool is_on_own_stack(struct thread *thread, const void *address) {
    if (!thread->stack_bottom)
        measure_stack(thread);
    return (word)thread->stack_bottom < (word)address && (word)address < (word)thread->stack_top;
}

// A coroutine's stack is not the thread's, and counts as full.
static size_t room_left(struct thread *thread) {
    const char *here = __builtin_frame_address(0);
    return is_on_own_stack(thread, here) ? here - thread->stack_bottom : 0;
}

struct stack current_stack(const struct thread *thread) {
    const char *here = __builtin_frame_address(0), *spare = thread->spare_stack;
    if (spare && spare < here && here < spare + SPARE_SIZE)
        return (struct stack){spare + GUARD_SIZE, SPARE_SIZE - GUARD_SIZE};
    return (struct stack){thread->stack_bottom, thread->stack_top - thread->stack_bottom};
}

static struct stack_switch *stack_switch_of(const struct thread *thread) {
    return (struct stack_switch *)((char *)thread->spare_stack + SPARE_SIZE) - 1;
}

static void do_work(void) {
    struct stack_switch *stack_switch = stack_switch_of(current_thread);
    stack_switch->work(current_thread, stack_switch->argument);
}

static bool make_spare_stack(struct thread *thread) {
    void *spare = mmap(NULL, SPARE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (spare == MAP_FAILED)
        return false;
    mprotect(spare, GUARD_SIZE, PROT_NONE);
    thread->spare_stack = spare;
    return true;
}

static void work_on_spare_stack(struct thread *thread, void (*work)(struct thread *, void *), void *argument) {
    struct stack_switch *stack_switch = stack_switch_of(thread);
    stack_switch->work = work;
    stack_switch->argument = argument;
    getcontext(&stack_switch->spare);
    stack_switch->spare.uc_stack =
        (stack_t){.ss_sp = thread->spare_stack, .ss_size = SPARE_SIZE - sizeof *stack_switch};
    stack_switch->spare.uc_link = &stack_switch->original;
    makecontext(&stack_switch->spare, do_work, 0);
    swapcontext(&stack_switch->original, &stack_switch->spare);
}

void run_with_enough_stack(struct thread *thread, void (*work)(struct thread *, void *), void *argument) {
    if (room_left(thread) >= ROOM_NEEDED)
        work(thread, argument);
    else if (thread->spare_stack || make_spare_stack(thread))
        work_on_spare_stack(thread, work, argument);
}

bool called_by_loader(struct thread *thread) {
    struct object loader;
    if (room_left(thread) < ROOM_TO_UNWIND || !object_around((void *)_r_debug.r_brk, &loader))
        return false;
    void *frames[48];
    for (int i = backtrace(frames, sizeof frames / sizeof *frames); i--;)
        if (object_holds(&loader, frames[i]))
            return true;
    return false;
}
