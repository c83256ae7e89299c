#include "handlers/guards.h"

#include "loader/routes.h"
#include "record/allocations.h"
#include "record/files.h"

enum { HIP_NOT_SUPPORTED = 801 };

// CANN keeps one last error for the thread and one for its context. HIP's functions take no level.
static bool last_error(enum runtime runtime, bool clear) {
    enum { THREAD_LEVEL, CONTEXT_LEVEL };
    __auto_type ask = runtime == HIP ? clear ? RUNTIME_FUNCTION(hipGetLastError) : RUNTIME_FUNCTION(hipPeekAtLastError)
                      : clear ? RUNTIME_FUNCTION(rtGetLastError)
                                     : RUNTIME_FUNCTION(rtPeekAtLastError);
    bool is_set = ask && ask(THREAD_LEVEL, 0, 0, 0, 0, 0);
    return (ask && runtime == CANN && ask(CONTEXT_LEVEL, 0, 0, 0, 0, 0)) || is_set;
}

static bool surely_fits(const struct call *call, uint64_t size) {
    enum { CANN_DEVICE_MEMORY = 1, MARGIN = 64 << 20 };
    bool is_hip = call->entry->runtime == HIP;
    __auto_type ask = is_hip ? RUNTIME_FUNCTION(hipMemGetInfo) : RUNTIME_FUNCTION(rtMemGetInfoEx);
    size_t unused, total;
    if (!ask || call->entry->form & ON_STREAM) // a pool can have a limit of its own
        return false;
    int32_t status = is_hip ? ask((word)&unused, (word)&total, 0, 0, 0, 0)
                            : ask(CANN_DEVICE_MEMORY, (word)&unused, (word)&total, 0, 0, 0);
    return status == 0 && size + MARGIN <= unused;
}

// Guard zones must not be the reason that an allocation fails, or that an unread error is lost. No call restores one.
static word allocate_larger(struct thread *thread, struct call *call, uint32_t *guard) {
    uint64_t extra = 2 * (uint64_t)*guard;
    if (!last_error(call->entry->runtime, false) || surely_fits(call, call->size + extra)) {
        call->size += extra;
        word result = forward(thread, call);
        call->size -= extra;
        if (status_of(result) == 0)
            return result;
        last_error(call->entry->runtime, true);
    }
    *guard = 0;
    return forward(thread, call);
}

// Opening one of HIP's handles gives the start of the whole allocation, which is a guard zone. So we put the guard's
// size into the handle's last word, which HIP leaves unused. We move the allocation's size there too: HIP refuses a
// handle of size 0, which is better than a wrong address for a process that has no shim to correct it.
enum { LAST_WORD = 7, GUARD_UNIT = 4096, GUARD_BITS = 24, MOST_GUARD_UNITS = 1 << 18 };

static uint64_t *size_in(struct ipc_handle *handle, const struct call *call) {
    return &handle->words[call->entry->form & POOL_HANDLE ? 1 : 4];
}

static bool put_guard_into(struct ipc_handle *handle, const struct call *call, const struct allocation_record *memory) {
    uint64_t *size = size_in(handle, call), whole = memory->size + 2 * (uint64_t)memory->guard;
    if (handle->words[LAST_WORD] || *size < whole || *size > 2 * whole) // then the layout is not the one we know
        return false;
    handle->words[LAST_WORD] = *size << GUARD_BITS | memory->guard / GUARD_UNIT;
    *size = 0;
    return true;
}

static uint32_t take_guard_from(struct ipc_handle *handle, const struct call *call) {
    uint64_t *size = size_in(handle, call), units = handle->words[LAST_WORD] % (1 << GUARD_BITS);
    if (*size || !units || units > MOST_GUARD_UNITS)
        return 0;
    *size = handle->words[LAST_WORD] >> GUARD_BITS;
    handle->words[LAST_WORD] = 0;
    return (uint32_t)units * GUARD_UNIT;
}

static word import(struct thread *thread, struct call *call, uint32_t *guard) {
    if (call->entry->form & IPC_HANDLE) {
        *guard = take_guard_from(&call->ipc_handle, call);
        return forward(thread, call);
    }
    struct ipc_handle *given = call->shared_handle, copy = given ? *given : (struct ipc_handle){0};
    if ((*guard = take_guard_from(&copy, call)))
        call->shared_handle = &copy;
    word result = forward(thread, call);
    call->shared_handle = given;
    return result;
}

word forward_with_guards(struct thread *thread, struct call *call, uint32_t *guard) {
    word result = call->entry->form & (IPC_HANDLE | POOL_HANDLE) ? import(thread, call, guard)
                  : *guard                                       ? allocate_larger(thread, call, guard)
                                                                 : forward(thread, call);
    if (status_of(result) == 0 && *guard)
        *call->out = (char *)*call->out + *guard;
    return result;
}

static bool is_guarded(const struct call *call, struct allocation_record *allocation) {
    return allocation_around((word)call->address, allocation) && allocation->guard;
}

static word refuse_to_share(const struct call *call) {
    SAY_ONCE("%s cannot share memory that has guard zones, so it returns \"not supported\"; run without --check bounds",
             call->entry->name);
    return HIP_NOT_SUPPORTED;
}

word on_export(struct thread *thread, struct call *call) {
    struct allocation_record allocation;
    if (!is_guarded(call, &allocation))
        return forward(thread, call);
    // A file descriptor has no room for the guard's size.
    if (!(call->entry->form & (IPC_HANDLE | POOL_HANDLE)))
        return refuse_to_share(call);
    if (call->shared_handle)
        call->shared_handle->words[LAST_WORD] = 0;
    word result = forward(thread, call);
    if (status_of(result) != 0)
        return result;
    if (!put_guard_into(call->shared_handle, call, &allocation))
        return refuse_to_share(call);
    SAY_ONCE("the program shares memory that has guard zones; only a process that runs under interpose can open it");
    return result;
}

word on_address_range(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    struct allocation_record allocation;
    if (status_of(result) == 0 && is_guarded(call, &allocation)) {
        if (call->out)
            *call->out = (void *)allocation.address;
        if (call->out_size)
            *call->out_size -= 2 * (size_t)allocation.guard;
    }
    return result;
}

static void correct_attribute(uint32_t attribute, void *value, const struct allocation_record *allocation) {
    enum { RANGE_START = 11, RANGE_SIZE = 12 };
    if (attribute == RANGE_START)
        *(uint64_t *)value = allocation->address;
    if (attribute == RANGE_SIZE) {
        // HIP writes only 32 bits, at least in some versions. We change the others only if it has written them.
        uint32_t *halves = value, high = (allocation->size + 2 * (uint64_t)allocation->guard) >> 32;
        halves[0] -= 2 * allocation->guard;
        if (high != allocation->size >> 32 && halves[1] == high)
            halves[1] = allocation->size >> 32;
    }
}

word on_pointer_attributes(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    struct allocation_record allocation;
    if (status_of(result) != 0 || !is_guarded(call, &allocation))
        return result;
    if (!call->list)
        correct_attribute(call->option, call->out, &allocation);
    for (size_t i = 0; i < call->list_length; i++)
        correct_attribute(((const uint32_t *)call->list)[i], call->out[i], &allocation);
    return result;
}
