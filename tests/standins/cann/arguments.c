/* Argument handles, which build [sync address] parameters [overflow address] [placeholder data], each 8-aligned. */
#include "standin.h"

enum { THREAD_BUFFER_SIZE = 64 << 10 };

struct parameter {
    uint32_t offset, size;
    bool is_placeholder;
};

struct handle {
    uint8_t *buffer;
    size_t capacity, size;
    uint32_t count, limit;
    bool closed, finalized; /* closed: the overflow slot is placed, and no parameter can follow */
    struct parameter parameters[MAX_PARAMETERS];
    rtHostInputInfo_t holders[MAX_PARAMETERS];
    uint16_t holder_count;
};

/* The older kind of handle fills the caller's buffer: addresses from its start, host data after them.
 * Until host data is appended, the buffer counts as device memory and is not copied. */
struct launch_args {
    struct object object;
    rtArgsEx_t args;
    size_t slot, slots_end, data, holder_limit;
};

static pthread_key_t thread_handle;

__attribute__((constructor(101))) static void create_key(void) {
    pthread_key_create(&thread_handle, free);
}

/* Padding is left as it was. */
static int place(struct handle *handle, const void *value, size_t size, uint32_t *offset) {
    *offset = align_up(handle->size, 8);
    REQUIRE(*offset <= handle->capacity && size <= handle->capacity - *offset, INVALID);
    if (value)
        memcpy(handle->buffer + *offset, value, size);
    handle->size = *offset + size;
    return 0;
}

static int reset(struct handle *handle, const struct kernel *kernel, void *buffer, size_t capacity, uint32_t limit) {
    REQUIRE(current, NO_CONTEXT);
    *handle = (struct handle){.buffer = buffer, .capacity = capacity, .limit = limit};
    uint32_t offset;
    return has_sync_slot(kernel) ? place(handle, &(uint64_t){sync_address()}, 8, &offset) : 0;
}

static int close_parameters(struct handle *handle) {
    REQUIRE(current, NO_CONTEXT);
    uint32_t offset;
    if (!handle->closed)
        TRY(place(handle, &current->overflow, 8, &offset));
    handle->closed = true;
    return 0;
}

int rtsKernelArgsInit(void *function, void **result) {
    TRY(object_check(function, KERNEL));
    REQUIRE(result, INVALID);
    struct handle *handle = pthread_getspecific(thread_handle);
    if (!handle) {
        handle = malloc(sizeof *handle + THREAD_BUFFER_SIZE);
        memset(handle + 1, 0xcd, THREAD_BUFFER_SIZE);
        pthread_setspecific(thread_handle, handle);
    }
    *result = handle;
    return reset(handle, function, handle + 1, THREAD_BUFFER_SIZE, MAX_PARAMETERS);
}

static uint32_t parameter_limit(const struct kernel *kernel) {
    return kernel->dfx_records && kernel->dfx_records < MAX_PARAMETERS ? kernel->dfx_records + 1 : MAX_PARAMETERS;
}

int rtsKernelArgsInitByUserMem(void *function, void *handle, void *memory, size_t size) {
    TRY(object_check(function, KERNEL));
    REQUIRE(handle && memory && size, INVALID);
    return reset(handle, function, memory, size, parameter_limit(function));
}

int rtsKernelArgsGetMemSize(void *function, size_t user_size, size_t *size) {
    TRY(object_check(function, KERNEL));
    *size = user_size + 8 * (2 + parameter_limit(function));
    return 0;
}

int rtsKernelArgsGetHandleMemSize(void *function, size_t *size) {
    TRY(object_check(function, KERNEL));
    *size = sizeof(struct handle);
    return 0;
}

static int append(struct handle *handle, const void *value, size_t size, void **result) {
    REQUIRE(handle && size && result, INVALID);
    REQUIRE(!handle->closed, UNSUPPORTED);
    REQUIRE(handle->count < handle->limit, INVALID);
    struct parameter *parameter = *result = &handle->parameters[handle->count];
    *parameter = (struct parameter){.size = size, .is_placeholder = !value};
    TRY(place(handle, value, size, &parameter->offset));
    handle->count++;
    return 0;
}

int rtsKernelArgsAppend(void *handle, void *value, size_t size, void **parameter) {
    REQUIRE(value, INVALID);
    return append(handle, value, size, parameter);
}

int rtsKernelArgsAppendPlaceHolder(void *handle, void **parameter) {
    return append(handle, NULL, 8, parameter);
}

int rtsKernelArgsGetPlaceHolderBuffer(void *opaque, void *opaque_parameter, size_t size, void **buffer) {
    struct handle *handle = opaque;
    struct parameter *parameter = opaque_parameter;
    REQUIRE(handle && parameter && parameter->is_placeholder && size && buffer, INVALID);
    REQUIRE(!handle->finalized && handle->holder_count < MAX_PARAMETERS, UNSUPPORTED);
    TRY(close_parameters(handle));
    uint32_t offset;
    TRY(place(handle, NULL, size, &offset));
    handle->holders[handle->holder_count++] = (rtHostInputInfo_t){parameter->offset, offset};
    *buffer = handle->buffer + offset;
    return 0;
}

int rtsKernelArgsParaUpdate(void *opaque, void *opaque_parameter, void *value, size_t size) {
    struct handle *handle = opaque;
    struct parameter *parameter = opaque_parameter;
    REQUIRE(handle && parameter && value && !parameter->is_placeholder && size == parameter->size, INVALID);
    memcpy(handle->buffer + parameter->offset, value, size);
    handle->finalized = false;
    return 0;
}

int rtsKernelArgsFinalize(void *opaque) {
    struct handle *handle = opaque;
    REQUIRE(handle, INVALID);
    TRY(close_parameters(handle));
    handle->finalized = true;
    return 0;
}

int arguments_of_handle(void *opaque, rtArgsEx_t *args) {
    struct handle *handle = opaque;
    REQUIRE(handle && handle->finalized, INVALID);
    *args = (rtArgsEx_t){.args = handle->buffer,
                         .argsSize = handle->size,
                         .hostInputInfoPtr = handle->holders,
                         .hostInputInfoNum = handle->holder_count};
    return 0;
}

int rtCreateLaunchArgs(size_t size, size_t host_size, size_t host_count, void *memory, void **result) {
    LOCKED;
    REQUIRE(size && memory && result, INVALID);
    struct launch_args *handle = *result = object_new(LAUNCH_ARGS, sizeof *handle);
    handle->args = (rtArgsEx_t){.args = memory,
                                .argsSize = size + host_size,
                                .hostInputInfoPtr = calloc(host_count, sizeof(rtHostInputInfo_t))};
    handle->args.isNoNeedH2DCopy = 1;
    handle->slots_end = handle->data = size;
    handle->holder_limit = host_count;
    return 0;
}

int rtAppendLaunchAddrInfo(void *opaque, void *address) {
    TRY(object_check(opaque, LAUNCH_ARGS));
    struct launch_args *handle = opaque;
    REQUIRE(handle->slot + 8 <= handle->slots_end, INVALID);
    memcpy((uint8_t *)handle->args.args + handle->slot, &address, 8);
    handle->slot += 8;
    return 0;
}

int rtAppendLaunchHostInfo(void *opaque, size_t size, void **buffer) {
    TRY(object_check(opaque, LAUNCH_ARGS));
    struct launch_args *handle = opaque;
    rtArgsEx_t *args = &handle->args;
    REQUIRE(args->hostInputInfoNum < handle->holder_limit && handle->slot + 8 <= handle->slots_end, INVALID);
    REQUIRE(buffer && size && size <= args->argsSize - handle->data, INVALID);
    args->hostInputInfoPtr[args->hostInputInfoNum++] = (rtHostInputInfo_t){handle->slot, handle->data};
    *buffer = (uint8_t *)args->args + handle->data;
    memcpy((uint8_t *)args->args + handle->slot, buffer, 8);
    args->isNoNeedH2DCopy = 0;
    handle->slot += 8;
    handle->data += size;
    return 0;
}

int rtResetLaunchArgs(void *opaque) {
    TRY(object_check(opaque, LAUNCH_ARGS));
    struct launch_args *handle = opaque;
    handle->slot = handle->args.hostInputInfoNum = 0;
    handle->data = handle->slots_end;
    handle->args.isNoNeedH2DCopy = 1;
    memset(handle->args.args, 0, handle->args.argsSize);
    return 0;
}

int rtDestroyLaunchArgs(void *handle) {
    LOCKED;
    TRY(object_check(handle, LAUNCH_ARGS));
    free(((struct launch_args *)handle)->args.hostInputInfoPtr);
    object_retire(handle, LAUNCH_ARGS);
    return 0;
}

int arguments_of_launch_args(void *handle, rtArgsEx_t *args) {
    TRY(object_check(handle, LAUNCH_ARGS));
    *args = ((struct launch_args *)handle)->args;
    return 0;
}
