/* What every launch goes through: checking, patching and copying the arguments, running the twin, reporting a fault. */
#include "standin.h"
#include <setjmp.h>

enum { MAX_CALLBACKS = 16, EXCEPTION_AI_CORE = 2, MIN_ARGS_BLOCK = 1024 };

static struct callback {
    char *module;
    rtTaskFailCallback function;
} callbacks[MAX_CALLBACKS];

static __thread rtArgsSizeInfo_t pending_size_info;
static __thread struct {
    jmp_buf fault;
    int device;
} running;

int rtRegTaskFailCallbackByModule(const char *module, rtTaskFailCallback function) {
    LOCKED;
    REQUIRE(module, INVALID);
    for (struct callback *callback = callbacks; callback < callbacks + MAX_CALLBACKS; callback++) {
        callback->module = callback->module ?: strdup(module);
        if (!strcmp(callback->module, module)) {
            callback->function = function;
            return 0;
        }
    }
    return fail(INTERNAL);
}

int rtSetExceptionExtInfo(const rtArgsSizeInfo_t *info) {
    REQUIRE(info && info->infoAddr, INVALID);
    pending_size_info = *info;
    return 0;
}

static void report_fault(const struct task *task, struct stream *stream) {
    rtExceptionInfo_t info = {
        .taskid = task->id,
        .streamid = task->stream_id,
        .tid = task->thread,
        .deviceid = stream->context->device,
        .retcode = task->kernel.vector ? VECTOR_CORE_FAULT : AI_CORE_FAULT,
        .type = EXCEPTION_AI_CORE,
        .argsize = task->args_size,
        .argAddr = (void *)task->core.args,
        .sizeInfo = task->size_info,
        .exceptionKernelInfo = {.binSize = task->kernel.binary->size,
                                .bin = task->kernel.binary,
                                .kernelNameSize = strlen(task->kernel.name),
                                .kernelName = task->kernel.name},
    };
    struct callback registered[MAX_CALLBACKS];
    {
        LOCKED;
        stream->error = stream->error ?: task->model ? MODEL_FAILED : (int)info.retcode;
        memcpy(registered, callbacks, sizeof callbacks);
    }
    for (int i = 0; i < MAX_CALLBACKS; i++)
        if (registered[i].function)
            registered[i].function(&info);
}

static void *touch(uint64_t address, size_t size) {
    void *view = host_view(address, size, running.device);
    if (!view && size)
        longjmp(running.fault, 1);
    return view;
}

static void release_args(const struct task *task) {
    if (task->owns_args)
        range_free(range_at(task->core.args));
}

static void run_kernel(struct task *task, struct stream *stream) {
    if (!task->logged)
        log_launch(task, stream);
    running.device = stream->context->device;
    if (setjmp(running.fault))
        report_fault(task, stream);
    else if (task->kernel.twin)
        task->kernel.twin(&task->core);
    LOCKED;
    release_args(task);
}

static int check_offsets(const rtArgsEx_t *args) {
    uint32_t size = args->argsSize;
    REQUIRE(!args->hasTiling || (args->tilingAddrOffset < size && args->tilingDataOffset < size), INVALID);
    REQUIRE(args->hostInputInfoPtr || !args->hostInputInfoNum, INVALID);
    for (int i = 0; i < args->hostInputInfoNum; i++)
        REQUIRE(args->hostInputInfoPtr[i].addrOffset < size && args->hostInputInfoPtr[i].dataOffset < size, INVALID);
    return 0;
}

static void patch(void *buffer, uint32_t offset, uint64_t address) {
    memcpy((uint8_t *)buffer + offset, &address, 8);
}

/* The addresses are written into the caller's own buffer, which is then copied to a block that nobody clears. */
static int upload(const rtArgsEx_t *args, uint64_t *block) {
    TRY(check_offsets(args));
    *block = range_allocate(align_up(args->argsSize, MIN_ARGS_BLOCK), RUNTIME, current->device);
    REQUIRE(*block, OUT_OF_MEMORY);
    if (args->hasTiling)
        patch(args->args, args->tilingAddrOffset, *block + args->tilingDataOffset);
    for (int i = 0; i < args->hostInputInfoNum; i++)
        patch(args->args, args->hostInputInfoPtr[i].addrOffset, *block + args->hostInputInfoPtr[i].dataOffset);
    memcpy(backing(*block), args->args, args->argsSize);
    return 0;
}

int launch(const char *call, const struct kernel *kernel, uint32_t blocks, struct attributes attributes,
           const rtArgsEx_t *args, void *stream_handle) {
    REQUIRE(args && args->args && args->argsSize && blocks, INVALID);
    struct stream *stream;
    TRY(stream_resolve(stream_handle, &stream));
    REQUIRE(kernel, INTERNAL);
    struct task task = {
        .run = run_kernel,
        .call = call,
        .kernel = *kernel,
        .attributes = attributes,
        .core = {(uint64_t)args->args, kernel->key, blocks, attributes.block_offset, touch},
        .args_size = args->argsSize,
        .device_args = args->isNoNeedH2DCopy,
        .captured = stream->model || stream->updating,
        .update = stream->updating,
        .stream_handle = stream_handle,
    };
    if (!task.device_args)
        TRY(upload(args, &task.core.args));
    task.owns_args = !task.device_args && !task.captured;
    task.index = next_log_index();
    task.size_info = pending_size_info;
    pending_size_info = (rtArgsSizeInfo_t){0};
    stream_number(stream, &task);
    /* Earlier tasks may yet write device-side arguments, so those are logged when the kernel starts. */
    if (!task.device_args || task.captured)
        log_launch(&task, stream);
    if (task.owns_args && !kernel->twin)
        release_args(&task);
    else
        stream_submit(stream, &task);
    return 0;
}
