/* One launch whose result is checked, on either runtime. The variable KERNEL names the code to load. */
#pragma once
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition) require(condition, #condition)
#define SUCCEEDS(call) require((call) == 0, #call)

enum { LENGTH = 256, BYTES = 4 * LENGTH, DEVICES = 2 };

static __thread int device;

static inline void require(int holds, const char *text) {
    if (!holds) {
        fprintf(stderr, "failed: %s\n", text);
        _exit(99);
    }
}

/* Programs and hooks tell each other how far they are by files in the working directory. */
static inline void mark(const char *name) {
    close(creat(name, 0600));
}

static inline void await_mark(const char *name) {
    while (access(name, F_OK) != 0)
        usleep(1000);
}

#ifdef __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>

static hipFunction_t kernels[DEVICES];

static inline void select_device(void) {
    SUCCEEDS(hipSetDevice(device));
}

static inline void load_kernel(void) {
    hipModule_t module;
    SUCCEEDS(hipModuleLoad(&module, getenv("KERNEL")));
    SUCCEEDS(hipModuleGetFunction(&kernels[device], module, "saxpy"));
}

static inline void *upload(const float *values) {
    void *buffer;
    SUCCEEDS(hipMalloc(&buffer, BYTES));
    SUCCEEDS(hipMemcpy(buffer, values, BYTES, hipMemcpyHostToDevice));
    return buffer;
}

/* y += x */
static inline int launch(void *x, void *y, void *stream) {
    void *parameters[] = {&(int){LENGTH}, &(float){1}, &x, &y};
    return hipModuleLaunchKernel(kernels[device], 4, 1, 1, 64, 1, 1, 0, stream, parameters, NULL);
}

static inline void download(float *values, void *buffer) {
    SUCCEEDS(hipMemcpy(values, buffer, BYTES, hipMemcpyDeviceToHost));
}

static inline void release(void *buffer) {
    SUCCEEDS(hipFree(buffer));
}
#else
#include "acl/acl.h"

static aclrtBinHandle binaries[DEVICES];
static aclrtFuncHandle kernels[DEVICES];

static inline void select_device(void) {
    SUCCEEDS(aclrtSetDevice(device));
}

static inline void load_kernel(void) {
    SUCCEEDS(aclrtBinaryLoadFromFile(getenv("KERNEL"), NULL, &binaries[device]));
    SUCCEEDS(aclrtBinaryGetFunctionByEntry(binaries[device], 0, &kernels[device]));
}

static inline void *upload(const float *values) {
    void *buffer;
    SUCCEEDS(aclrtMalloc(&buffer, BYTES, ACL_MEM_MALLOC_HUGE_FIRST));
    SUCCEEDS(aclrtMemcpy(buffer, BYTES, values, BYTES, ACL_MEMCPY_HOST_TO_DEVICE));
    return buffer;
}

static inline int launch_function(aclrtFuncHandle function, void *x, void *y, void *stream) {
    size_t words[] = {(size_t)x, 0, (size_t)y, 0, 0, LENGTH};
    return aclrtLaunchKernelWithHostArgs(function, 1, stream, NULL, words, sizeof words,
                                         &(aclrtPlaceHolderInfo){32, 40}, 1);
}

/* y = x, with the kernel's optional input left out */
static inline int launch(void *x, void *y, void *stream) {
    return launch_function(kernels[device], x, y, stream);
}

static inline void download(float *values, void *buffer) {
    SUCCEEDS(aclrtSynchronizeStream(NULL));
    SUCCEEDS(aclrtMemcpy(values, BYTES, buffer, BYTES, ACL_MEMCPY_DEVICE_TO_HOST));
}

static inline void release(void *buffer) {
    SUCCEEDS(aclrtFree(buffer));
}
#endif

static inline void prepare(void) {
    static pthread_once_t once[DEVICES] = {PTHREAD_ONCE_INIT, PTHREAD_ONCE_INIT};
    select_device();
    pthread_once(&once[device], load_kernel);
}

static inline void *filled(float value) {
    float values[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        values[i] = value;
    return upload(values);
}

/* Gives 3 in every element. */
static inline void add(void) {
    prepare();
    void *x = filled(3), *y = filled(0);
    SUCCEEDS(launch(x, y, NULL));
    float values[LENGTH];
    download(values, y);
    REQUIRE(values[0] == 3 && values[LENGTH - 1] == 3);
    release(x);
    release(y);
}
