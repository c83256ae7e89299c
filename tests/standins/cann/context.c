/* Handles, the last error, devices and contexts. */
#include "standin.h"
#include <signal.h>
#include <stdio.h>

#define MAGIC 0x4e50554f424a0000ULL
enum { THREAD_LEVEL, CONTEXT_LEVEL };

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
__thread struct context *current;
static __thread int last_error;
static struct object *retired[KINDS];
static struct context *primary[DEVICES];
static uint64_t sync_addresses[DEVICES];
static _Atomic int overflow_mode = RT_OVERFLOW_MODE_SATURATION;

void unlock_scope(int *) {
    pthread_mutex_unlock(&lock);
}

int fail(int code) {
    if (current)
        current->last_error = code;
    return last_error = code;
}

long setting(const char *name, long fallback) {
    const char *text = getenv(name);
    return text ? atol(text) : fallback;
}

void *object_new(enum kind kind, size_t size) {
    struct object *object = retired[kind];
    if (object)
        retired[kind] = object->next_retired;
    else
        object = malloc(size);
    memset(object, 0, size);
    object->magic = MAGIC + kind;
    return object;
}

void object_retire(void *handle, enum kind kind) {
    struct object *object = handle;
    *object = (struct object){MAGIC + KINDS, retired[kind]};
    retired[kind] = object;
}

bool object_is(const void *handle, enum kind kind) {
    return ((const struct object *)handle)->magic == MAGIC + kind;
}

int object_check(const void *handle, enum kind kind) {
    REQUIRE(handle, INVALID);
    REQUIRE(!object_is(handle, KINDS), INTERNAL);
    if (IS_8_5 && !object_is(handle, kind))
        raise(SIGSEGV); /* 8.5 trusts its handles */
    REQUIRE(object_is(handle, kind), BAD_HANDLE);
    return 0;
}

int rtPeekAtLastError(int level) {
    if (level == CONTEXT_LEVEL)
        return current ? current->last_error : NO_CONTEXT;
    return level == THREAD_LEVEL ? last_error : INVALID;
}

int rtGetLastError(int level) {
    int error = rtPeekAtLastError(level);
    if (level == THREAD_LEVEL)
        last_error = 0;
    else if (level == CONTEXT_LEVEL && current)
        current->last_error = 0;
    return error;
}

static const char *soc(void) {
    return getenv("NPU_SOC") ?: "Ascend910B1";
}

int rtGetSocVersion(char *name, uint32_t capacity) {
    REQUIRE(name && strlen(soc()) < capacity, INVALID);
    strcpy(name, soc());
    return 0;
}

bool has_sync_slot(const struct kernel *kernel) {
    bool has_ffts = strstr(soc(), "910B") || strstr(soc(), "910_93");
    return has_ffts && !kernel->binary->sync_in_variable && (kernel->mix || kernel->cross_core);
}

static struct context *context_new(int device) {
    struct context *context = object_new(CONTEXT, sizeof *context);
    context->device = device;
    context->overflow = range_allocate(512, RUNTIME, device);
    context->default_stream = stream_new(context, 0);
    if (!sync_addresses[device])
        sync_addresses[device] = range_allocate(512, RUNTIME, device);
    return context;
}

int rtGetDeviceCount(int32_t *count) {
    REQUIRE(count, INVALID);
    *count = DEVICES;
    return 0;
}

/* The core counts are a 910B1's. */
int rtsDeviceGetInfo(uint32_t device, int attribute, int64_t *value) {
    enum { AI_CORES = 101, CUBE_CORES = 102, VECTOR_CORES = 201 };
    REQUIRE(device < DEVICES, BAD_DEVICE);
    REQUIRE(value, INVALID);
    REQUIRE(attribute == AI_CORES || attribute == CUBE_CORES || attribute == VECTOR_CORES, UNSUPPORTED);
    *value = attribute == VECTOR_CORES ? 48 : 24;
    return 0;
}

int rtSetDevice(int32_t device) {
    LOCKED;
    REQUIRE(device >= 0 && device < DEVICES, BAD_DEVICE);
    if (!primary[device])
        primary[device] = context_new(device);
    current = primary[device];
    return 0;
}

int rtsSetDevice(int32_t device) {
    return rtSetDevice(device);
}

int rtGetDevice(int32_t *device) {
    REQUIRE(device, INVALID);
    if (!current)
        return NO_CONTEXT; /* an answer, which leaves no last error */
    *device = current->device;
    return 0;
}

int rtsGetDevice(int32_t *device) {
    return rtGetDevice(device);
}

int rtDeviceReset(int32_t device) {
    LOCKED;
    REQUIRE(device >= 0 && device < DEVICES, BAD_DEVICE);
    if (current == primary[device])
        current = NULL;
    return 0;
}

int rtCtxCreateEx(void **context, uint32_t, int32_t device) {
    LOCKED;
    REQUIRE(context, INVALID);
    REQUIRE(device >= 0 && device < DEVICES, BAD_DEVICE);
    *context = current = context_new(device);
    return 0;
}

int rtCtxDestroyEx(void *context) {
    TRY(object_check(context, CONTEXT));
    if (current == context)
        current = NULL;
    return 0;
}

int rtCtxGetCurrent(void **context) {
    REQUIRE(context, INVALID);
    if (!current)
        return IS_8_5 ? 0 : NO_CONTEXT; /* neither leaves a last error */
    *context = current;
    return 0;
}

int rtCtxSetCurrent(void *context) {
    TRY(object_check(context, CONTEXT));
    current = context;
    return 0;
}

int rtsCtxGetCurrentDefaultStream(void **stream) {
    REQUIRE(stream, INVALID);
    REQUIRE(current, NO_CONTEXT);
    *stream = current->default_stream;
    return 0;
}

/* The mode belongs to the process. Callers ask for it to decide whether their kernels get the overflow address. */
int rtSetDeviceSatMode(int mode) {
    REQUIRE(mode == RT_OVERFLOW_MODE_SATURATION || mode == RT_OVERFLOW_MODE_INFNAN, INVALID);
    overflow_mode = mode;
    return 0;
}

int rtGetDeviceSatMode(int *mode) {
    REQUIRE(mode, INVALID);
    *mode = overflow_mode;
    return 0;
}

int rtCtxGetOverflowAddr(void **address) {
    REQUIRE(current, NO_CONTEXT);
    *address = (void *)current->overflow;
    return 0;
}

uint64_t sync_address(void) {
    return sync_addresses[current->device];
}

int rtGetC2cCtrlAddr(uint64_t *address, uint32_t *length) {
    REQUIRE(address && length, INVALID);
    REQUIRE(current, NO_CONTEXT);
    *address = sync_address();
    *length = 32;
    return 0;
}

int rtsGetHardwareSyncAddr(void **address) {
    REQUIRE(address, INVALID);
    REQUIRE(current, NO_CONTEXT);
    *address = (void *)sync_address();
    return 0;
}
