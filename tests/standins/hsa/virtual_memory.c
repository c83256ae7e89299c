// Addresses and memory obtained apart, and then mapped. These calls are newer than Debian's headers.
#include "standin.h"

#include <sys/mman.h>

enum { NO_ACCESS = 0, READ_WRITE = 3 };

struct access {
    int permissions;
    hsa_agent_t agent;
};

hsa_status_t hsa_amd_vmem_address_reserve(void **address, size_t size, uint64_t, uint64_t) {
    *address = (void *)reserve_addresses(round_up(size, PAGE));
    return *address ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
}

// The alignment is ignored.
hsa_status_t hsa_amd_vmem_address_reserve_align(void **address, size_t size, uint64_t wish, uint64_t, uint64_t flags) {
    return hsa_amd_vmem_address_reserve(address, size, wish, flags);
}

hsa_status_t hsa_amd_vmem_address_free(void *address, size_t size) {
    release_addresses((uintptr_t)address, round_up(size, PAGE));
    return HSA_STATUS_SUCCESS;
}

// A handle leads to memory that is shared, so that each mapping can keep it alive after the handle's release.
hsa_status_t hsa_amd_vmem_handle_create(hsa_amd_memory_pool_t pool, size_t size, int, uint64_t,
                                        struct region **handle) {
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    // HIP 6 takes `size` bytes from the handle's value on for this memory. The driver's handles leave room for that.
    *handle = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    **handle = (struct region){.size = size, .backing = pages, .owner = pool_owner(pool)};
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_handle_release(struct region *handle) {
    munmap(handle->backing, handle->size);
    munmap(handle, handle->size);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_map(void *address, size_t size, size_t offset, struct region *handle, uint64_t) {
    struct region occupant;
    if (offset + size > handle->size || find_region((uintptr_t)address, &occupant))
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    char *view = mremap(handle->backing + offset, 0, size, MREMAP_MAYMOVE);
    if (view == MAP_FAILED)
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    add_region((struct region){(uintptr_t)address, size, view, handle->owner, .readers = 0});
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_unmap(void *address, size_t size) {
    struct region region;
    for (size_t done = 0; done < size; done += region.size) {
        if (!find_region((uintptr_t)address + done, &region))
            return HSA_STATUS_ERROR_INVALID_ALLOCATION;
        remove_region(region.base);
        munmap(region.backing, region.size);
    }
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_set_access(void *address, size_t size, const struct access *accesses, size_t count) {
    struct region region;
    for (size_t done = 0; done < size; done += region.size) {
        if (!find_region((uintptr_t)address + done, &region))
            return HSA_STATUS_ERROR_INVALID_ALLOCATION;
        for (size_t i = 0; i < count; i++)
            if (accesses[i].permissions != NO_ACCESS)
                allow_access(region.base, device_of(accesses[i].agent));
    }
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_get_access(void *address, int *permissions, hsa_agent_t agent) {
    struct region region;
    if (!find_region((uintptr_t)address, &region))
        return HSA_STATUS_ERROR_INVALID_ALLOCATION;
    *permissions = region.readers >> device_of(agent) & 1 ? READ_WRITE : NO_ACCESS;
    return HSA_STATUS_SUCCESS;
}
