// Says where the bytes of each access are: in device memory, in the LDS, or nowhere.
#include "waves.h"

#define LDS_SIZE (64 << 10)
#define LDS_GRANULE 512

void *twin_translate(uintptr_t address); // in the HSA stand-in, which faults on a bad address

static _Thread_local struct {
    _Alignas(16) uint8_t bytes[LDS_SIZE];
    size_t size;
} lds;

// An access past the LDS or past a buffer does not fault: a read gives zeros, and a write is dropped.
static void *nowhere(void) {
    static _Thread_local union value zeros;
    return memset(&zeros, 0, sizeof zeros);
}

// A workgroup finds junk there. This junk is NaN in every float type.
void reset_lds(void) {
    lds.size = (current_packet()->group_segment_size + LDS_GRANULE - 1) / LDS_GRANULE * LDS_GRANULE;
    if (lds.size > LDS_SIZE)
        unsupported("more than 64 KiB of LDS");
    memset(lds.bytes, 0xff, lds.size);
}

void *locate_lds(uintptr_t address, uint32_t size, uint32_t site) {
    await_turn(site);
    size_t offset = (uint32_t)address;
    return offset + size <= lds.size ? lds.bytes + offset : nowhere();
}

void *locate_global(uintptr_t address, uint32_t size, uint32_t site) {
    await_turn(site);
    char *first = twin_translate(address);
    if (twin_translate(address + size - 1) != first + size - 1)
        unsupported("one access to two allocations");
    return first;
}

// Only the lane's own offset is compared with the size. Triton masks a lane by making that offset 2^31.
void *locate_in_buffer(uintptr_t base, uint64_t buffer_size, uint32_t offset, uint32_t wave_offset, uint32_t size,
                       uint32_t site) {
    if (offset >= buffer_size)
        return nowhere();
    if ((uint64_t)offset + size > buffer_size)
        unsupported("an access that is partly inside a buffer");
    return locate_global(base + offset + wave_offset, size, site);
}

// The resource is the base and then the size, not the hardware's bit fields.
INTRINSIC(make_buffer_rsrc) {
    if (operands[1].u16[0] & 0x8000)
        unsupported("a swizzled buffer");
    result->u64[0] = operands[0].u64[0];
    result->u64[1] = operands[2].u32[0];
}
