/* The cache of executors that torch_npu asks first (hicann/opbase: op_cache.cpp). After a hit it describes no tensor
 * and skips the operator's first half. It gives only a hash of the arguments, and the address of each tensor's storage.
 */
#include "executor.h"
#include <stdlib.h>
#include <string.h>

enum { CAPACITY = 256, MAX_STORAGES = 8 };

struct call {
    uint64_t hash, storages[MAX_STORAGES];
    int count;
};

static __thread struct call current;
static __thread struct entry {
    struct call call;
    aclOpExecutor executor;
} *entries[CAPACITY];

bool CanUsePTACache(const char *) {
    return true;
}

void InitPTACacheThreadLocal(void) {
    current = (struct call){0};
}

void UnInitPTACacheThreadLocal(void) {
    current.hash = 0;
}

void SetPTAHashKey(uint64_t hash) {
    current.hash = hash;
}

void AddTensorAddrToCachedList(void *storage) {
    if (current.count < MAX_STORAGES)
        current.storages[current.count++] = (uint64_t)storage;
}

void remember_executor(const aclOpExecutor *executor) {
    if (!current.hash)
        return;
    struct entry **entry = &entries[current.hash % CAPACITY];
    *entry = *entry ?: malloc(sizeof **entry);
    **entry = (struct entry){current, *executor};
}

static bool shares_storage_alike(const struct call *old) {
    for (int i = 0; i < old->count; i++)
        for (int j = 0; j < i; j++)
            if ((old->storages[i] == old->storages[j]) != (current.storages[i] == current.storages[j]))
                return false;
    return old->count == current.count;
}

static uint64_t moved(const struct call *old, uint64_t address) {
    int nearest = 0;
    for (int i = 1; i < old->count; i++)
        if (address - old->storages[i] < address - old->storages[nearest])
            nearest = i;
    return current.storages[nearest] + (address - old->storages[nearest]);
}

aclOpExecutor *PTAGetExecCache(uint64_t hash, uint64_t *workspace_size) {
    const struct entry *entry = entries[hash % CAPACITY];
    if (!entry || entry->call.hash != hash || !shares_storage_alike(&entry->call))
        return NULL;
    aclOpExecutor *executor = memcpy(malloc(sizeof *executor), &entry->executor, sizeof *executor);
    for (struct step *step = executor->steps; step < executor->steps + executor->step_count; step++)
        for (aclTensor *tensor = step->tensors; tensor < step->tensors + step->tensor_count; tensor++)
            if (tensor->place == DEVICE)
                tensor->data = moved(&entry->call, tensor->data);
    *workspace_size = executor->workspace_size;
    return executor;
}
