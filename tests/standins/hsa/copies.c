// The copy engines. Each copy has a thread, which waits for the signals it depends on.
#include "standin.h"

struct side {
    uintptr_t start;
    size_t row_pitch, slice_pitch;
};

struct copy {
    int device;
    struct side to, from;
    size_t width, rows, slices;
    hsa_signal_t completion;
    uint32_t dependency_count;
    hsa_signal_t *dependencies;
};

static uintptr_t row_start(struct side side, size_t row, size_t slice) {
    return side.start + row * side.row_pitch + slice * side.slice_pitch;
}

static void *run_copy(void *argument) {
    struct copy *copy = argument;
    for (uint32_t i = 0; i < copy->dependency_count; i++)
        await_signal(copy->dependencies[i], HSA_SIGNAL_CONDITION_EQ, 0, -1);
    uint64_t started = now_ns();
    for (size_t slice = 0; slice < copy->slices; slice++)
        for (size_t row = 0; row < copy->rows; row++)
            copy_memory(copy->device, row_start(copy->to, row, slice), row_start(copy->from, row, slice), copy->width);
    complete_signal(copy->completion, started);
    free(copy->dependencies);
    free(copy);
    return NULL;
}

static hsa_status_t submit(struct copy request, uint32_t count, const hsa_signal_t *dependencies) {
    struct copy *copy = malloc(sizeof *copy);
    *copy = request;
    copy->dependency_count = count;
    copy->dependencies = calloc(count, sizeof *dependencies);
    bool ready = true;
    for (uint32_t i = 0; i < count; i++) {
        copy->dependencies[i] = dependencies[i];
        ready &= signal_satisfies(dependencies[i], HSA_SIGNAL_CONDITION_EQ, 0, -1);
    }
    if (settings.run_inline && ready)
        run_copy(copy);
    else
        start_thread(run_copy, copy);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_async_copy(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent,
                                       size_t size, uint32_t count, const hsa_signal_t *dependencies,
                                       hsa_signal_t completion) {
    struct copy copy = {
        .device = device_of(device_of(to_agent) == HOST ? from_agent : to_agent),
        .to.start = (uintptr_t)to,
        .from.start = (uintptr_t)from,
        .width = size,
        .rows = 1,
        .slices = 1,
        .completion = completion,
    };
    return submit(copy, count, dependencies);
}

hsa_status_t hsa_amd_memory_async_copy_on_engine(void *to, hsa_agent_t to_agent, const void *from,
                                                 hsa_agent_t from_agent, size_t size, uint32_t count,
                                                 const hsa_signal_t *dependencies, hsa_signal_t completion, int, bool) {
    return hsa_amd_memory_async_copy(to, to_agent, from, from_agent, size, count, dependencies, completion);
}

hsa_status_t hsa_amd_memory_copy_engine_status(hsa_agent_t, hsa_agent_t, uint32_t *free_engines) {
    *free_engines = 3;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_get_preferred_copy_engine(hsa_agent_t to_agent, hsa_agent_t from_agent, uint32_t *engines) {
    return hsa_amd_memory_copy_engine_status(to_agent, from_agent, engines);
}

static struct side side_at(const hsa_pitched_ptr_t *memory, const hsa_dim3_t *offset) {
    struct side side = {(uintptr_t)memory->base + offset->x, memory->pitch, memory->slice};
    side.start = row_start(side, offset->y, offset->z);
    return side;
}

hsa_status_t hsa_amd_memory_async_copy_rect(const hsa_pitched_ptr_t *to, const hsa_dim3_t *to_offset,
                                            const hsa_pitched_ptr_t *from, const hsa_dim3_t *from_offset,
                                            const hsa_dim3_t *range, hsa_agent_t agent, hsa_amd_copy_direction_t,
                                            uint32_t count, const hsa_signal_t *dependencies, hsa_signal_t completion) {
    struct copy copy = {
        .device = device_of(agent),
        .to = side_at(to, to_offset),
        .from = side_at(from, from_offset),
        .width = range->x,
        .rows = range->y,
        .slices = range->z,
        .completion = completion,
    };
    return submit(copy, count, dependencies);
}

hsa_status_t hsa_memory_copy(void *to, const void *from, size_t size) {
    copy_memory(0, (uintptr_t)to, (uintptr_t)from, size);
    return HSA_STATUS_SUCCESS;
}
