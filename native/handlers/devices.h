// Each thread's current device, and the faults that devices report.
#pragma once

#include "base/thread.h"

#include <stdatomic.h>

int ask_for_device(struct thread *thread, enum runtime runtime);

// Call it only right before a launch or right after a successful call, where asking cannot change the last error.
static inline int current_device(struct thread *thread, enum runtime runtime) {
    return thread->device[runtime] != DEVICE_UNKNOWN ? thread->device[runtime] : ask_for_device(thread, runtime);
}

extern _Atomic uint64_t hip_devices_with_streams;

static inline uint64_t device_bit(int device) {
    return UINT64_C(1) << (device & 63);
}

// A HIP kernel runs on its stream's device. Asking for that takes locks, so it is done only where it may differ.
static inline bool has_hip_streams_elsewhere(int current) {
    return hip_devices_with_streams & ~device_bit(current);
}

int device_of_hip_stream(const void *stream, int current);

// Once the runtime has started.
void watch_for_faults(enum runtime runtime);
// Whether the application has ever let `device` reach the memory of `peer`.
bool has_peer_access(uint32_t device, uint32_t peer);
