#include "handlers/tensors.h"

#include "python/agent.h"
#include "record/allocations.h"

#include <string.h>

// Oldest first. Descriptions that are never destroyed make way for new ones.
static struct tensor_description tensors[TENSOR_LIMIT];
static size_t count;

// With the tables locked. A list takes its members with it.
static void forget(const void *handle) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (tensors[i].handle != (word)handle && tensors[i].list != (word)handle)
            tensors[kept++] = tensors[i];
    count = kept;
}

word on_create_tensor(struct thread *thread, struct call *call) {
    word handle = forward(thread, call);
    struct allocation_record allocation;
    if (!agent.wants_tensors || !handle || !allocation_around((word)call->storage, &allocation))
        return handle;
    struct tensor_description tensor = {.handle = handle,
                                        .storage = (word)call->storage,
                                        .allocation = allocation.serial,
                                        .offset = call->storage_offset,
                                        .thread = thread->id,
                                        .dtype = call->dtype,
                                        .format = call->format,
                                        .rank = call->rank,
                                        .has_strides = call->strides != NULL};
    for (size_t i = 0; i < call->rank && i < TENSOR_RANK_LIMIT; i++) {
        tensor.shape[i] = call->shape[i];
        tensor.strides[i] = call->strides ? call->strides[i] : 0;
    }
    agent.saw_tensors = true;
    lock_tables();
    forget((void *)handle);
    if (count == TENSOR_LIMIT)
        memmove(tensors, tensors + 1, --count * sizeof *tensors);
    tensors[count++] = tensor;
    unlock_tables();
    return handle;
}

word on_create_tensor_list(struct thread *thread, struct call *call) {
    word list = forward(thread, call);
    if (!agent.wants_tensors || !list || !call->members)
        return list;
    lock_tables();
    for (size_t i = 0; i < count; i++)
        for (size_t member = 0; member < call->size; member++)
            if (tensors[i].handle == (word)call->members[member])
                tensors[i].list = list;
    unlock_tables();
    return list;
}

// The tensor or list is destroyed, or is given other memory.
word on_forget_tensor(struct thread *thread, struct call *call) {
    if (agent.wants_tensors && call->tensor) {
        lock_tables();
        forget(call->tensor);
        unlock_tables();
    }
    return forward(thread, call);
}

// torch_npu describes no tensors for an operator that it finds in this cache.
word on_executor_cache(struct thread *thread, struct call *call) {
    return agent.wants_tensors ? false : forward(thread, call);
}

size_t list_tensors(struct tensor_description *list, uint32_t *on_other_threads) {
    size_t found = 0;
    lock_tables();
    for (size_t i = 0; i < count; i++)
        if (current_thread && tensors[i].thread == current_thread->id)
            list[found++] = tensors[i];
    *on_other_threads = count - found;
    unlock_tables();
    return found;
}
