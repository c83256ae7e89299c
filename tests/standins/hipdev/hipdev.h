// "hipdev": a device for the CPU build of PyTorch that uses the real HIP runtime as a ROCm build does.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <hip/hip_runtime_api.h>

namespace hipdev {

inline const c10::Device DEVICE(c10::DeviceType::PrivateUse1, 0);

inline void check(hipError_t status) {
    TORCH_CHECK(status == hipSuccess, "HIP error: ", hipGetErrorString(status));
}

// A stream's id is its handle.
inline hipStream_t handle_of(c10::Stream stream) {
    return reinterpret_cast<hipStream_t>(stream.id());
}

hipStream_t current_stream();
c10::DeviceAllocator *allocator();

// As in PyTorch's own allocators, a tracker is called while the allocator is locked.
void attachAllocatorTraceTracker(c10::CachingDeviceAllocator::AllocatorTraceTracker tracker);

} // namespace hipdev
