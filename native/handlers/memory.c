// The calls that allocate, map, free and upload.
#include "handlers/memory.h"

#include "base/recursion_guard.h"
#include "base/stack.h"
#include "handlers/devices.h"
#include "handlers/graphs.h"
#include "handlers/guards.h"
#include "loader/routes.h"
#include "python/agent.h"
#include "python/worker.h"
#include "record/allocations.h"

// hipExternalMemoryBufferDesc
struct external_buffer {
    uint64_t offset, size;
};

struct allocation_node {
    char properties[104];
    size_t size;
    void *address;
};

enum { CANN_HOST_TO_DEVICE = 1 };

// On the worker, since a failure would become the application's last error. These questions wait for nothing.
static bool ask_hip(struct thread *thread, void *function, word first, word second, word third) {
    const uint64_t a_year = UINT64_C(365) * 24 * 3600 * 1000000000;
    // No call to Python need have come first, and starting a worker inside the loader would deadlock.
    if (!thread->worker)
        thread->in_loader = called_by_loader(thread);
    struct worker_call call = {function, {first, second, third}, HIP, current_device(thread, HIP), .timeout = a_year};
    return function && run_on_worker(&call) && status_of(call.result) == 0;
}

static uint64_t allocated_size(struct thread *thread, const struct call *call, void *address, uint32_t guard) {
    uint32_t form = call->entry->form;
    if (form & SIZE_PITCHED)
        return *call->out_pitch * call->height;
    if (form & SIZE_3D)
        return ((const struct pitched_pointer *)call->out)->pitch * call->extent.height * call->extent.depth;
    if (form & SIZE_EXTERNAL)
        return call->external_buffer->size;
    if (form & SIZE_FROM_RUNTIME) {
        word start, size;
        bool known = ask_hip(thread, RUNTIME_FUNCTION(hipMemGetAddressRange), (word)&start, (word)&size, (word)address);
        return known && size != SIZE_MAX ? start + size - guard - (word)address : 0;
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
    if (allocation->kind != MEMORY_PINNED && allocation->device == DEVICE_UNKNOWN)
        allocation->device = (int16_t)current_device(thread, allocation->runtime);
    if (allocation->address && allocation->size)
        allocations_add(allocation);
}

// Then the call only adds a node, and the memory comes or goes each time that the graph runs.
static bool is_captured(struct call *call) {
    return call->entry->form & ON_STREAM && may_be_capturing() && find_capturing_graph(call);
}

static python_object *call_hooks(struct thread *thread, python_object *function, struct upcall *upcall) {
    return function ? agent_rare_upcall(thread, function, upcall, NULL) : NULL;
}

word on_allocate(struct thread *thread, struct call *call) {
    if (!agent_ready(thread))
        return forward_with_guards(thread, call, &(uint32_t){0});
    struct upcall upcall = {.call = call, .device = thread->device[call->entry->runtime], .allocation = describe(call)};
    struct allocation_record *allocation = &upcall.allocation;
    bool captured = is_captured(call);
    if (captured && allocation->runtime == HIP)
        allocation->kind = MEMORY_GRAPH;
    python_object *resume = captured ? NULL : call_hooks(thread, agent.allocate, &upcall);

    word result = forward_with_guards(thread, call, &allocation->guard);
    if ((upcall.status = status_of(result)) == 0) {
        void *address = call->out ? *call->out : call->address;
        allocation->address = (word)address;
        allocation->size = address ? allocated_size(thread, call, address, allocation->guard) : 0;
        if (allocation->runtime == HIP && call->stream && has_hip_streams_elsewhere(current_device(thread, HIP)))
            allocation->device = (int16_t)device_of_hip_stream(call->stream, DEVICE_UNKNOWN);
        record(thread, allocation);
        if (allocation->kind == MEMORY_MAPPED && !call->out) // into addresses that the application has reserved
            allocations_set_access(allocation->address, allocation->size, UINT64_MAX, !(call->entry->form & NO_ACCESS));
        upcall.device = allocation->device;
    }
    agent_resume(thread, resume, &upcall);
    return result;
}

void announce_block(word address, word size, word stream) {
    struct call call = {
        .entry = &entries[ID_hipMallocAsync], .caller = __builtin_return_address(0), .stream = (void *)stream};
    if (!agent.block || !agent_is_open || inside_shim)
        return;
    enter_shim(__builtin_frame_address(0));
    struct thread *thread = this_thread();
    struct upcall upcall = {.call = &call};
    if (thread && allocation_around(address, &upcall.allocation) && !is_captured(&call)) {
        upcall.device = upcall.allocation.device;
        upcall.allocation =
            (struct allocation_record){.address = address, .size = size, .kind = upcall.allocation.kind};
        call_hooks(thread, agent.block, &upcall);
    }
    inside_shim = false;
}

void record_allocation_node(struct thread *thread, const void *parameters) {
    const struct allocation_node *node = parameters;
    struct allocation_record allocation = {.address = (word)node->address,
                                           .size = node->size,
                                           .device = DEVICE_UNKNOWN,
                                           .kind = MEMORY_GRAPH,
                                           .runtime = HIP};
    if (agent_ready(thread))
        record(thread, &allocation);
}

word on_allocation_node(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    if (status_of(result) == 0)
        record_allocation_node(thread, call->node_params);
    return result;
}

// Kernels may reach registered memory at another address than the host does. Zero if they do not.
static word second_address(struct thread *thread, const struct call *call) {
    word address = 0, host = (word)call->address;
    bool known = agent_is_open && ask_hip(thread, RUNTIME_FUNCTION(hipHostGetDevicePointer), (word)&address, host, 0);
    return known && address != host ? address : 0;
}

word on_register_memory(struct thread *thread, struct call *call) {
    word result = on_allocate(thread, call);
    struct allocation_record allocation = describe(call);
    if (status_of(result) == 0 && (allocation.address = second_address(thread, call)))
        record(thread, &allocation);
    return result;
}

word on_unregister_memory(struct thread *thread, struct call *call) {
    struct allocation_record allocation;
    word address = second_address(thread, call);
    bool known = address && allocation_around(address, &allocation);
    if (known)
        allocations_remove(address, 0);
    word result = on_free(thread, call);
    if (known && status_of(result) != 0)
        allocations_add(&allocation);
    return result;
}

// HIP's reset frees all of the current device's memory.
word on_freeing_reset(struct thread *thread, struct call *call) {
    int device = current_device(thread, HIP);
    word result = on_reset(thread, call);
    if (status_of(result) == 0)
        allocations_remove_on(HIP, device);
    return result;
}

word on_free(struct thread *thread, struct call *call) {
    struct upcall upcall = {.call = call};
    struct allocation_record *allocation = &upcall.allocation;
    if (!allocation_around((word)call->address, allocation) || allocation->address != (word)call->address)
        return forward(thread, call);
    bool captured = is_captured(call);
    if (captured && allocation->kind == MEMORY_GRAPH)
        return forward(thread, call);
    upcall.device = allocation->device;
    python_object *resume = captured ? NULL : call_hooks(thread, agent.free, &upcall);

    // Before the real call: after it, another thread may already have been given the same address.
    allocations_remove(allocation->address, call->size);
    call->address = (char *)call->address - allocation->guard;
    word result = forward(thread, call);
    if ((upcall.status = status_of(result)) != 0)
        allocations_add(allocation);
    agent_resume(thread, resume, &upcall);
    return result;
}

// hipMemAccessDesc and aclrtMemAccessDesc
struct hip_access {
    uint32_t location_type, device, rights;
};

struct cann_access {
    uint32_t rights, device, location_type, reserved[3];
};

word on_set_access(struct thread *thread, struct call *call) {
    enum { LOCATION_DEVICE = 1 };
    word result = forward(thread, call);
    for (size_t i = 0; status_of(result) == 0 && i < call->list_length; i++) {
        const struct cann_access *cann = (const struct cann_access *)call->list + i;
        struct hip_access access = call->entry->runtime == HIP
                                       ? ((const struct hip_access *)call->list)[i]
                                       : (struct hip_access){cann->location_type, cann->device, cann->rights};
        if (access.location_type == LOCATION_DEVICE)
            allocations_set_access((word)call->address, call->size, device_bit((int)access.device), access.rights);
    }
    return result;
}

word on_upload(struct thread *thread, struct call *call) {
    word result = on_operation(thread, call);
    if (status_of(result) == 0 && call->size && call->size <= LARGEST_REMEMBERED_UPLOAD) {
        // Some applications name the wrong direction, which the runtime forgives.
        struct allocation_record source;
        bool from_host = call->direction == CANN_HOST_TO_DEVICE &&
                         (!allocation_around((word)call->source, &source) || source.kind == MEMORY_PINNED);
        remember_upload((word)call->destination, from_host ? call->source : NULL, call->size);
    }
    return result;
}
