// Device memory that another process, or another API, has made. It travels as a file descriptor.
#include "standin.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PROCESS, DESCRIPTOR, OWNER }; // the words of a handle

static bool map_descriptor(int descriptor, int owner, struct region *region) {
    size_t size = lseek(descriptor, 0, SEEK_END);
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (pages == MAP_FAILED)
        return false;
    add_region(*region = (struct region){reserve_addresses(size), size, pages, owner, ~0u});
    return true;
}

static hsa_status_t unmap(void *address) {
    struct region region;
    if (!find_region((uintptr_t)address, &region))
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    remove_region(region.base);
    release_addresses(region.base, region.size);
    munmap(region.backing, region.size);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_ipc_memory_create(void *address, size_t, hsa_amd_ipc_memory_t *handle) {
    struct region region;
    if (!find_region((uintptr_t)address, &region))
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    int descriptor = memfd_create("shared device memory", MFD_CLOEXEC);
    if (write(descriptor, region.backing, region.size) != (ssize_t)region.size ||
        mmap(region.backing, region.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor, 0) == MAP_FAILED)
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    *handle = (hsa_amd_ipc_memory_t){{[PROCESS] = getpid(), [DESCRIPTOR] = descriptor, [OWNER] = region.owner}};
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_ipc_memory_attach(const hsa_amd_ipc_memory_t *handle, size_t, uint32_t, const hsa_agent_t *,
                                       void **address) {
    char path[64];
    sprintf(path, "/proc/%u/fd/%u", handle->handle[PROCESS], handle->handle[DESCRIPTOR]);
    int descriptor = open(path, O_RDWR);
    struct region region = {0};
    bool mapped = map_descriptor(descriptor, handle->handle[OWNER], &region);
    close(descriptor);
    *address = (void *)region.base;
    return mapped ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_INVALID_ARGUMENT;
}

hsa_status_t hsa_amd_ipc_memory_detach(void *address) {
    return unmap(address);
}

hsa_status_t hsa_amd_interop_map_buffer(uint32_t, hsa_agent_t *agents, int descriptor, uint32_t, size_t *size,
                                        void **address, size_t *metadata_size, const void **metadata) {
    struct region region;
    if (!map_descriptor(descriptor, device_of(*agents), &region))
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    *address = (void *)region.base;
    *size = region.size;
    if (metadata_size)
        *metadata_size = 0;
    if (metadata)
        *metadata = NULL;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_interop_unmap_buffer(void *address) {
    return unmap(address);
}
