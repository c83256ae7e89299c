/* The launch entry points. Each names a kernel and describes its arguments in its own way; none calls another,
 * except rtLaunch. All work on every SoC here, although a 910B refuses rtFusionLaunch, rtLaunchKernelExByFuncHandle and
 * the SIMT calls. */
#include "standin.h"

enum { STAGED_LIMIT = 2624 };

static __thread struct {
    uint32_t blocks, size;
    void *stream;
    uint8_t *args;
} configured;

static const struct attributes no_attributes;

static struct attributes of_task(const rtTaskCfgInfo_t *config) {
    if (!config)
        return no_attributes;
    struct attributes attributes = {.schedule_mode = config->schemMode, .block_offset = config->blockDimOffset};
#ifndef CANN_8_0
    attributes.ub_size = config->localMemorySize;
#endif
    return attributes;
}

static struct attributes on_vector_core(const rtTaskCfgInfo_t *config) {
    struct attributes attributes = of_task(config);
    attributes.engine = RT_ENGINE_TYPE_AIV;
    return attributes;
}

static uint32_t option_or_zero(const rtOptions_t *config, uint32_t id) {
    const uint32_t *value = option_value(config, id);
    return value ? *value : 0;
}

/* The schedule mode is one byte of a union, whose other bytes callers need not clear. */
static struct attributes of_options(const rtOptions_t *config) {
    return (struct attributes){.schedule_mode = (uint8_t)option_or_zero(config, RT_ATTRIBUTE_SCHEDULE_MODE),
                               .ub_size = option_or_zero(config, RT_ATTRIBUTE_UB_SIZE),
                               .engine = option_or_zero(config, RT_ATTRIBUTE_ENGINE),
                               .block_offset = option_or_zero(config, RT_ATTRIBUTE_BLOCK_OFFSET)};
}

static int by_stub(const char *call, const void *stub, uint32_t blocks, const rtArgsEx_t *args, void *stream,
                   struct attributes attributes) {
    LOCKED;
    REQUIRE(stub && blocks <= 65535, INVALID);
    struct kernel *kernel = kernel_of_stub(stub); /* any binary accepts a stub, but only one kind can launch it */
    return launch(call, kernel && kernel->binary->by_stub ? kernel : NULL, blocks, attributes, args, stream);
}

static int by_key(const char *call, struct binary *binary, uint64_t key, uint32_t blocks, const rtArgsEx_t *args,
                  void *stream, struct attributes attributes) {
    LOCKED;
    REQUIRE(binary, INTERNAL);
    TRY(object_check(binary, BINARY));
    return launch(call, binary->by_stub ? NULL : kernel_by_key(binary, key), blocks, attributes, args, stream);
}

static int by_function(const char *call, void *function, uint32_t blocks, struct attributes attributes,
                       const rtArgsEx_t *args, void *stream) {
    LOCKED;
    TRY(object_check(function, KERNEL));
    uint32_t devices = ((struct kernel *)function)->binary->devices;
    REQUIRE(!current || !devices || devices & 1 << current->device, BAD_HANDLE);
    return launch(call, function, blocks, attributes, args, stream);
}

/* AI CPU and fusion launches have a name at most, and never run. */
static int by_name(const char *call, const char *name, uint32_t blocks, const rtArgsEx_t *args, void *stream) {
    LOCKED;
    return launch(call, &(struct kernel){.name = strdup(name ?: "")}, blocks, no_attributes, args, stream);
}

static rtArgsEx_t on_device(const void *args, uint32_t size) {
    return (rtArgsEx_t){.args = (void *)args, .argsSize = size, .isNoNeedH2DCopy = 1};
}

static rtArgsEx_t with_holders(void *args, uint32_t size, rtHostInputInfo_t *holders, uint32_t count,
                               uint8_t is_on_device) {
    return (rtArgsEx_t){.args = args,
                        .hostInputInfoPtr = holders,
                        .argsSize = size,
                        .hostInputInfoNum = count,
                        .isNoNeedH2DCopy = is_on_device};
}

static bool takes_device_args(const struct stream *stream) {
    const uint32_t copying = RT_STREAM_PERSISTENT | RT_STREAM_FORCE_COPY;
    return stream && object_is(stream, STREAM) && stream->model && !is_capturing(stream) &&
           (stream->flags & copying) != copying;
}

int rtKernelLaunch(const void *stub, uint32_t blocks, void *args, uint32_t size, void *, void *stream) {
    rtArgsEx_t described = with_holders(args, size, NULL, 0, takes_device_args(stream));
    return by_stub(__func__, stub, blocks, &described, stream, no_attributes);
}

int rtKernelLaunchWithFlag(const void *stub, uint32_t blocks, rtArgsEx_t *args, void *, void *stream, uint32_t) {
    return by_stub(__func__, stub, blocks, args, stream, no_attributes);
}

int rtKernelLaunchWithFlagV2(const void *stub, uint32_t blocks, rtArgsEx_t *args, void *, void *stream, uint32_t,
                             const rtTaskCfgInfo_t *config) {
    return by_stub(__func__, stub, blocks, args, stream, of_task(config));
}

int rtVectorCoreKernelLaunch(const void *stub, uint32_t blocks, rtArgsEx_t *args, void *, void *stream, uint32_t,
                             const rtTaskCfgInfo_t *config) {
    return by_stub(__func__, stub, blocks, args, stream, on_vector_core(config));
}

int rtKernelLaunchWithHandle(void *binary, uint64_t key, uint32_t blocks, rtArgsEx_t *args, void *, void *stream,
                             const void *) {
    return by_key(__func__, binary, key, blocks, args, stream, no_attributes);
}

int rtKernelLaunchWithHandleV2(void *binary, uint64_t key, uint32_t blocks, rtArgsEx_t *args, void *, void *stream,
                               const rtTaskCfgInfo_t *config) {
    return by_key(__func__, binary, key, blocks, args, stream, of_task(config));
}

int rtVectorCoreKernelLaunchWithHandle(void *binary, uint64_t key, uint32_t blocks, rtArgsEx_t *args, void *,
                                       void *stream, const rtTaskCfgInfo_t *config) {
    return by_key(__func__, binary, key, blocks, args, stream, on_vector_core(config));
}

int rtLaunchKernelByFuncHandle(void *function, uint32_t blocks, void *handle, void *stream) {
    rtArgsEx_t args;
    return arguments_of_launch_args(handle, &args)
               ?: by_function(__func__, function, blocks, no_attributes, &args, stream);
}

int rtLaunchKernelByFuncHandleV2(void *function, uint32_t blocks, void *handle, void *stream,
                                 const rtTaskCfgInfo_t *config) {
    rtArgsEx_t args;
    TRY(arguments_of_launch_args(handle, &args));
    return by_function(__func__, function, blocks, of_task(config), &args, stream);
}

int rtLaunchKernelByFuncHandleV3(void *function, uint32_t blocks, const rtArgsEx_t *args, void *stream,
                                 const rtTaskCfgInfo_t *config) {
    return by_function(__func__, function, blocks, of_task(config), args, stream);
}

int rtsLaunchKernelWithDevArgs(void *function, uint32_t blocks, void *stream, rtOptions_t *config, const void *args,
                               uint32_t size, void *) {
    rtArgsEx_t described = on_device(args, size);
    return by_function(__func__, function, blocks, of_options(config), &described, stream);
}

int rtsLaunchKernelWithHostArgs(void *function, uint32_t blocks, void *stream, rtOptions_t *config, void *args,
                                uint32_t size, rtHostInputInfo_t *holders, uint32_t count) {
    rtArgsEx_t described = with_holders(args, size, holders, count, 0);
    return by_function(__func__, function, blocks, of_options(config), &described, stream);
}

int rtsLaunchKernelWithConfig(void *function, uint32_t blocks, void *stream, rtOptions_t *config, void *handle,
                              void *) {
    rtArgsEx_t args;
    TRY(arguments_of_handle(handle, &args));
    return by_function(__func__, function, blocks, of_options(config), &args, stream);
}

int rtConfigureCall(uint32_t blocks, void *, void *stream) {
    configured.blocks = blocks;
    configured.stream = stream;
    configured.size = 0;
    return 0;
}

int rtSetupArgument(const void *value, uint32_t size, uint32_t offset) {
    REQUIRE(value && size && (uint64_t)offset + size <= STAGED_LIMIT, INVALID);
    if (offset + size > configured.size) {
        configured.size = offset + size;
        configured.args = realloc(configured.args, configured.size);
    }
    memcpy(configured.args + offset, value, size);
    return 0;
}

int rtLaunch(const void *stub) {
    return rtKernelLaunch(stub, configured.blocks, configured.args, configured.size, NULL, configured.stream);
}

int rtFusionLaunch(void *, void *stream, rtFusionArgsEx_t *args) {
    REQUIRE(args, INVALID);
    rtArgsEx_t described =
        with_holders(args->args, args->argsSize, args->hostInputInfoPtr, args->hostInputInfoNum, args->isNoNeedH2DCopy);
    return by_name(__func__, NULL, 1, &described, stream);
}

static rtArgsEx_t of_aicpu(const rtAicpuArgsEx_t *args) {
    return with_holders(args->args, args->argsSize, args->hostInputInfoPtr, args->hostInputInfoNum,
                        args->isNoNeedH2DCopy);
}

int rtAicpuKernelLaunchExWithArgs(uint32_t type, const char *op, uint32_t blocks, const rtAicpuArgsEx_t *args, void *,
                                  void *stream, uint32_t) {
    REQUIRE(type && args, INVALID);
    rtArgsEx_t described = of_aicpu(args);
    return by_name(__func__, op, blocks, &described, stream);
}

int rtAicpuKernelLaunchWithFlag(const rtKernelLaunchNames_t *names, uint32_t blocks, const rtArgsEx_t *args, void *,
                                void *stream, uint32_t) {
    REQUIRE(names, INVALID);
    return by_name(__func__, names->kernelName, blocks, args, stream);
}

int rtCpuKernelLaunchWithFlag(const void *, const void *name, uint32_t blocks, const rtArgsEx_t *args, void *,
                              void *stream, uint32_t) {
    return by_name(__func__, name, blocks, args, stream);
}

int rtsLaunchCpuKernel(void *function, uint32_t blocks, void *stream, const rtOptions_t *, rtAicpuArgsEx_t *args) {
    TRY(object_check(function, KERNEL));
    REQUIRE(args && ((struct kernel *)function)->binary->for_cpu, INVALID);
    rtArgsEx_t described = of_aicpu(args);
    return by_name(__func__, ((struct kernel *)function)->name, blocks, &described, stream);
}

int rtKernelLaunchEx(void *args, uint32_t size, uint32_t, void *stream) {
    rtArgsEx_t described = on_device(args, size);
    return by_name(__func__, NULL, 1, &described, stream);
}

int rtKernelLaunchFwk(const char *op, void *args, uint32_t size, uint32_t, void *stream) {
    rtArgsEx_t described = on_device(args, size);
    return by_name(__func__, op, 1, &described, stream);
}

#ifdef CANN_8_5
int rtLaunchKernelExByFuncHandle(void *function, rtLaunchConfig_t *config, void *handle, void *stream) {
    REQUIRE(config, INVALID);
    enum { BLOCKS, UB_SIZE, SCHEDULE_MODE = 5, BLOCK_OFFSET, IDS = 8 }; /* not the ids that the other calls use */
    uint32_t values[IDS] = {0};
    for (uint32_t i = 0; i < config->numAttrs; i++) {
        REQUIRE(config->attrs[i].id < IDS, INVALID);
        values[config->attrs[i].id] = config->attrs[i].value[0];
    }
    struct attributes attributes = {.schedule_mode = (uint8_t)values[SCHEDULE_MODE],
                                    .ub_size = values[UB_SIZE],
                                    .block_offset = values[BLOCK_OFFSET]};
    rtArgsEx_t args;
    TRY(arguments_of_launch_args(handle, &args));
    return by_function(__func__, function, values[BLOCKS], attributes, &args, stream);
}
#else
/* Packs one value per parameter by the table in the kernel's metadata. */
static int by_array(const char *call, void *function, uint32_t blocks, rtOptions_t *config, void **values,
                    void *stream) {
    LOCKED;
    struct kernel *kernel = kernel_of_stub(function) ?: function;
    TRY(object_check(kernel, KERNEL));
    REQUIRE(kernel->parameter_count && values, INVALID);
    uint32_t last = kernel->parameter_count - 1;
    uint8_t packed[kernel->parameters[last].offset + kernel->parameters[last].size];
    memset(packed, 0, sizeof packed);
    for (uint32_t i = 0; i <= last; i++)
        memcpy(packed + kernel->parameters[i].offset, values[i], kernel->parameters[i].size);
    rtArgsEx_t args = {.args = packed, .argsSize = sizeof packed};
    return launch(call, kernel, blocks, of_options(config), &args, stream);
}

int rtLaunchKernelWithArgsArray(void *function, uint32_t blocks, void *stream, rtOptions_t *config, void **args) {
    return by_array(__func__, function, blocks, config, args, stream);
}

int rtLaunchSIMTKernelWithArgsArray(void *function, rtDim3 grid, rtDim3, size_t, void *stream, rtOptions_t *config,
                                    void **args) {
    return by_array(__func__, function, grid.x * grid.y * grid.z, config, args, stream);
}

int rtLaunchSIMTKernelWithHostArgs(void *function, rtDim3 grid, rtDim3, size_t, void *stream, rtOptions_t *config,
                                   void *args, uint32_t size, rtHostInputInfo_t *holders, uint32_t count) {
    rtArgsEx_t described = with_holders(args, size, holders, count, 0);
    return by_function(__func__, function, grid.x * grid.y * grid.z, of_options(config), &described, stream);
}
#endif
