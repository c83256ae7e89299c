// The calls that allocate, map, free and upload.
#include "agent.h"
#include "allocations.h"
#include "devices.h"
#include "graphs.h"
#include "routes.h"

struct pitched_pointer {
    void *address;
    size_t pitch;
};

struct allocation_node {
    char properties[104];
    size_t size;
    void *address;
};

enum { CANN_HOST_TO_DEVICE = 1 };

static uint64_t allocated_size(const struct call *call, void *address) {
    uint32_t form = call->entry->form;
    if (form & SIZE_PITCHED)
        return *call->out_size * call->count;
    if (form & SIZE_3D)
        return ((const struct pitched_pointer *)call->out)->pitch * call->extent.height * call->extent.depth;
    if (form & SIZE_FROM_RUNTIME) {
        __auto_type ask = RUNTIME_FUNCTION(hipMemGetAddressRange);
        word start, size;
        bool known = ask && ask((word)&start, (word)&size, (word)address, 0, 0, 0) == 0 && size != SIZE_MAX;
        return known ? start + size - (word)address : 0;
    }
    return call->size;
}

static struct allocation_record describe(const struct call *call) {
    return (struct allocation_record){.size = call->size,
                                      .device = DEVICE_UNKNOWN,
                                      .kind = call->entry->form & VARIETY,
                                      .runtime = call->entry->runtime};
}

static void record(struct thread *thread, struct allocation_record *allocation) {
    // CANN hands out pinned memory to threads that have no device, and asking for theirs would be an error.
    if (allocation->kind != MEMORY_PINNED)
        allocation->device = (int16_t)current_device(thread, allocation->runtime);
    if (allocation->address && allocation->size)
        allocations_add(allocation);
}

static python_object *call_hooks(struct thread *thread, python_object *function, struct visit *visit) {
    // Memory that a graph allocates or frees does not exist yet.
    if (!function || (visit->call->entry->form & ON_STREAM && may_be_capturing() && find_capturing_graph(visit->call)))
        return NULL;
    return agent_visit_rarely(thread, function, visit, NULL);
}

// Guard zones must not be the reason that an allocation fails.
static word allocate_with_guards(struct thread *thread, struct call *call, uint32_t *guard) {
    call->size += 2 * (uint64_t)*guard;
    word result = forward(thread, call);
    call->size -= 2 * (uint64_t)*guard;
    if (status_of(result) == 0 || !*guard)
        return result;
    *guard = 0;
    __auto_type clear_error = call->entry->runtime == HIP ? RUNTIME_FUNCTION(hipGetLastError) : NULL;
    if (clear_error)
        clear_error(0, 0, 0, 0, 0, 0);
    return forward(thread, call);
}

word on_allocate(struct thread *thread, struct call *call) {
    if (!agent_ready(thread))
        return forward(thread, call);
    struct visit visit = {.call = call, .device = thread->device[call->entry->runtime], .allocation = describe(call)};
    struct allocation_record *allocation = &visit.allocation;
    python_object *resume = call_hooks(thread, agent.allocate, &visit);

    word result = allocate_with_guards(thread, call, &allocation->guard);
    if ((visit.status = status_of(result)) == 0) {
        if (allocation->guard)
            *call->out = (char *)*call->out + allocation->guard;
        void *address = call->out ? *call->out : call->data;
        allocation->address = (word)address;
        allocation->size = address ? allocated_size(call, address) : 0;
        record(thread, allocation);
        visit.device = allocation->device;
    }
    agent_resume(thread, resume, &visit);
    return result;
}

word on_allocation_node(struct thread *thread, struct call *call) {
    bool recording = agent_ready(thread);
    word result = forward(thread, call);
    if (recording && status_of(result) == 0) {
        const struct allocation_node *node = call->details;
        struct allocation_record allocation = describe(call);
        allocation.address = (word)node->address;
        allocation.size = node->size;
        record(thread, &allocation);
    }
    return result;
}

word on_free(struct thread *thread, struct call *call) {
    struct visit visit = {.call = call};
    struct allocation_record *allocation = &visit.allocation;
    if (!allocation_around((word)call->data, allocation) || allocation->address != (word)call->data)
        return forward(thread, call);
    visit.device = allocation->device;
    python_object *resume = call_hooks(thread, agent.free, &visit);

    // Before the real call: after it, another thread may already have been given the same address.
    allocations_remove(allocation->address, call->size);
    call->data = (char *)call->data - allocation->guard;
    word result = forward(thread, call);
    if ((visit.status = status_of(result)) != 0)
        allocations_add(allocation);
    agent_resume(thread, resume, &visit);
    return result;
}

// The application must not see guard zones.
word on_address_range(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    struct allocation_record allocation;
    if (status_of(result) == 0 && allocation_around((word)call->data, &allocation) && allocation.guard) {
        if (call->out)
            *call->out = (void *)allocation.address;
        if (call->out_size)
            *call->out_size -= 2 * (size_t)allocation.guard;
    }
    return result;
}

word on_upload(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    if (status_of(result) == 0 && call->size && call->size <= LARGEST_REMEMBERED_UPLOAD) {
        // Some applications name the wrong direction, which the runtime forgives.
        struct allocation_record source;
        bool from_host = call->key == CANN_HOST_TO_DEVICE &&
                         (!allocation_around((word)call->data, &source) || source.kind == MEMORY_PINNED);
        remember_upload((word)call->details, from_host ? call->data : NULL, call->size);
    }
    return result;
}
