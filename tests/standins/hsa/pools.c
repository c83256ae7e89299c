// Memory pools, and what is allocated from them.
#include "standin.h"

#include <sys/mman.h>

enum { RECOMMENDED_GRANULE = 18 }; // newer than Debian's headers

// A pool's handle is its agent's, followed by a byte for its kind. The first three kinds are also the pool's flags.
enum kind { FINE = 2, KERNARG = 3, COARSE = 4, GROUP = 8 };

static atomic_size_t allocated[MAX_GPUS];

int pool_owner(hsa_amd_memory_pool_t pool) {
    return device_of((hsa_agent_t){pool.handle >> 8});
}

size_t available_memory(int device) {
    return GPU_MEMORY - (device == HOST ? 0 : allocated[device]);
}

hsa_status_t hsa_amd_agent_iterate_memory_pools(hsa_agent_t agent, hsa_status_t (*visit)(hsa_amd_memory_pool_t, void *),
                                                void *data) {
    enum kind kinds[] = {FINE, COARSE, device_of(agent) == HOST ? KERNARG : GROUP};
    hsa_status_t status = HSA_STATUS_SUCCESS;
    for (size_t i = 0; i < COUNT(kinds) && status == HSA_STATUS_SUCCESS; i++)
        status = visit((hsa_amd_memory_pool_t){agent.handle << 8 | kinds[i]}, data);
    return status;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t pool, hsa_amd_memory_pool_info_t attribute,
                                          void *value) {
    enum kind kind = pool.handle & 0xff;
    switch ((int)attribute) {
    case HSA_AMD_MEMORY_POOL_INFO_SEGMENT:
        return ANSWER(hsa_amd_segment_t, kind == GROUP ? HSA_AMD_SEGMENT_GROUP : HSA_AMD_SEGMENT_GLOBAL);
    case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS:
        return ANSWER(uint32_t, kind == GROUP ? 0 : kind);
    case HSA_AMD_MEMORY_POOL_INFO_SIZE:
    case HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE:
        return ANSWER(size_t, kind == GROUP ? 64 << 10 : GPU_MEMORY);
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED:
        return ANSWER(bool, kind != GROUP);
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE:
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALIGNMENT:
    case RECOMMENDED_GRANULE:
        return ANSWER(size_t, PAGE);
    case HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL:
        return ANSWER(bool, pool_owner(pool) == HOST);
    default:
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}

hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t agent, hsa_amd_memory_pool_t pool,
                                                hsa_amd_agent_memory_pool_info_t attribute, void *value) {
    bool own = device_of(agent) == pool_owner(pool);
    switch (attribute) {
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS:
        if (own)
            return ANSWER(uint32_t, HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT);
        if (device_of(agent) == HOST) // a small BAR
            return ANSWER(uint32_t, HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED);
        return ANSWER(uint32_t, HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT);
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS:
        return ANSWER(uint32_t, own ? 0 : 1);
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO:
        return ANSWER(hsa_amd_memory_pool_link_info_t, .atomic_support_32bit = true, .atomic_support_64bit = true,
                      .link_type = HSA_AMD_LINK_INFO_TYPE_PCIE, .numa_distance = 20);
    default:
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}

bool allocate_region(int owner, size_t size, struct region *region) {
    if (size > available_memory(owner))
        return false;
    size = round_up(size, PAGE);
    char *backing = map_lazy_pages(size);
    if (!backing)
        return false;
    if (owner == HOST) {
        *region = (struct region){(uintptr_t)backing, size, backing, HOST, ~0u};
    } else {
        *region = (struct region){reserve_addresses(size), size, backing, owner, 1u << owner};
        if (!region->base)
            die("out of device addresses", __func__);
        allocated[owner] += size;
    }
    add_region(*region);
    return true;
}

void free_region(struct region region) {
    remove_region(region.base);
    munmap(region.backing, region.size);
    if (region.owner != HOST) {
        release_addresses(region.base, region.size);
        allocated[region.owner] -= region.size;
    }
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t pool, size_t size, uint32_t, void **pointer) {
    struct region region;
    if (!allocate_region(pool_owner(pool), size, &region))
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    *pointer = (void *)region.base;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_free(void *pointer) {
    struct region region;
    if (!find_region((uintptr_t)pointer, &region) || region.base != (uintptr_t)pointer)
        return pointer ? HSA_STATUS_ERROR_INVALID_ALLOCATION : HSA_STATUS_SUCCESS;
    free_region(region);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_agents_allow_access(uint32_t count, const hsa_agent_t *agents, const uint32_t *,
                                         const void *pointer) {
    for (uint32_t i = 0; i < count; i++)
        allow_access((uintptr_t)pointer, device_of(agents[i]));
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_pointer_info(const void *pointer, hsa_amd_pointer_info_t *info, void *(*)(size_t),
                                  uint32_t *agent_count, hsa_agent_t **) {
    hsa_amd_pointer_info_t answer = {.size = info->size < sizeof answer ? info->size : sizeof answer};
    struct region region;
    if (find_region((uintptr_t)pointer, &region)) {
        bool on_host = region.owner == HOST;
        bool pinned = on_host && region.base != (uintptr_t)region.backing;
        answer.type = pinned ? HSA_EXT_POINTER_TYPE_LOCKED : HSA_EXT_POINTER_TYPE_HSA;
        answer.agentBaseAddress = (void *)region.base;
        answer.hostBaseAddress = on_host ? region.backing : NULL;
        answer.sizeInBytes = region.size;
        answer.agentOwner = agent_of(region.owner);
        answer.global_flags = on_host ? FINE : COARSE;
    }
    memcpy(info, &answer, answer.size);
    if (agent_count)
        *agent_count = 0;
    return HSA_STATUS_SUCCESS;
}
