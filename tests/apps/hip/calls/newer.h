// Types that HIP 5's headers lack.
#pragma once

#include <hip/hip_runtime.h>

struct LaunchConfig { // hipLaunchConfig_t
    dim3 grid, block;
    size_t shared;
    hipStream_t stream;
    void *attributes;
    unsigned attribute_count;
};

struct DriverLaunchConfig { // HIP_LAUNCH_CONFIG
    dim3 grid, block;
    unsigned shared;
    hipStream_t stream;
    void *attributes;
    unsigned attribute_count;
};

struct FunctionLaunch { // hipFunctionLaunchParams
    hipFunction_t function;
    dim3 grid, block;
    unsigned shared;
    hipStream_t stream;
    void **params;
};

struct AllocationNode { // hipMemAllocNodeParams
    int type = 1, handle_types = 0, location_type = 1, device = 0;
    char rest_of_properties[72] = {};
    void *accesses = nullptr;
    size_t access_count = 0, size = 0;
    float *address = nullptr;
};

struct AnyNode { // hipGraphNodeParams
    enum { KERNEL = 0, CHILD = 4, ALLOCATION = 10 };
    int type, reserved[3];
    union {
        char room[240] = {};
        hipKernelNodeParams kernel;
        hipGraph_t child;
        AllocationNode allocation;
    };
};
