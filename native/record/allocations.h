// The table of the application's allocations, mirrored in allocations.bin so that it outlives a crash.
#pragma once

#include "record/log_format.h"

#include <stdbool.h>
#include <stddef.h>

// Fills in `serial` and `allocated_at`. Whatever it overlaps must have been freed unseen.
void allocations_add(struct allocation_record *allocation);
// Marks what starts at `address`, and anything else within `size`, as freed.
void allocations_remove(uint64_t address, uint64_t size);
// All but pinned memory, which belongs to no device.
void allocations_remove_on(uint8_t runtime, int device);
// For the mappings in a range of reserved addresses. `devices` has a bit for each device.
void allocations_set_access(uint64_t address, uint64_t size, uint64_t devices, bool allowed);
// With the tables locked.
void allocations_forget(void);

// Exactly one allocation, as it was made.
bool allocation_around(uint64_t address, struct allocation_record *found);
// For hooks: adjacent mappings that a device can access count as one, since a tensor may span them.
bool find_allocation(uint64_t address, bool freed, struct allocation_record *found);
bool is_accessible(uint64_t address, int32_t device);
// Lists which words point into a live allocation, and returns how many do.
size_t find_pointers(const uint64_t *words, size_t count, uint32_t *positions);

// CANN can take a launch's arguments from device memory. So that the log has them with no copy from the device, we
// keep what the host last uploaded into small allocations. Null `data` means that the contents are now unknown.
void remember_upload(uint64_t address, const void *data, size_t size);
bool recall_upload(uint64_t address, size_t size, void *data);
enum { LARGEST_REMEMBERED_UPLOAD = 16 << 10 };
