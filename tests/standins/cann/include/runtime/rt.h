/* The part of CANN's rt, rts and Adump interfaces that the stand-in provides. Every int result is a status. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define RT_DEV_BINARY_MAGIC_ELF 0x43554245U
#define RT_DEV_BINARY_MAGIC_ELF_AIVEC 0x41415246U
#define RT_DEV_BINARY_MAGIC_ELF_AICUBE 0x41494343U
#define RT_DEV_BINARY_MAGIC_ELF_AICPU 0x41415243U
enum { RT_MEMCPY_HOST_TO_HOST, RT_MEMCPY_HOST_TO_DEVICE, RT_MEMCPY_DEVICE_TO_HOST, RT_MEMCPY_DEVICE_TO_DEVICE };
enum { RT_STREAM_PERSISTENT = 1, RT_STREAM_FORCE_COPY = 2, RT_STREAM_AICPU = 8 };
enum { RT_OVERFLOW_MODE_SATURATION, RT_OVERFLOW_MODE_INFNAN };
enum { RT_ATTRIBUTE_SCHEDULE_MODE = 1, RT_ATTRIBUTE_UB_SIZE, RT_ATTRIBUTE_ENGINE, RT_ATTRIBUTE_BLOCK_OFFSET };
enum { RT_ENGINE_TYPE_AIC, RT_ENGINE_TYPE_AIV };
enum { RT_ERROR_NONE = 0, RT_MEMORY_HBM = 2 };

typedef int32_t rtError_t;
typedef void *rtStream_t;

/* The headers of ACL 1.10 (mindspore-ai/graphengine) have 16-bit offsets, and those of 1.13 (CANN 8.1.RC1) 32-bit ones.
 * The functions kept their names. */
#ifdef CANN_8_0
typedef uint16_t rtArgsOffset_t;
#else
typedef uint32_t rtArgsOffset_t;
#endif

typedef struct {
    uint32_t magic, version;
    const void *data;
    uint64_t length;
} rtDevBinary_t;

typedef struct {
    rtArgsOffset_t addrOffset, dataOffset;
} rtHostInputInfo_t;

typedef struct {
    void *args;
    rtHostInputInfo_t *hostInputInfoPtr;
    uint32_t argsSize;
    rtArgsOffset_t tilingAddrOffset, tilingDataOffset;
    uint16_t hostInputInfoNum;
    uint8_t hasTiling, isNoNeedH2DCopy, reserved[4];
} rtArgsEx_t;

typedef struct {
    void *args;
    rtHostInputInfo_t *hostInputInfoPtr, *kernelOffsetInfoPtr;
    uint32_t argsSize;
    uint16_t hostInputInfoNum, kernelOffsetInfoNum;
    rtArgsOffset_t soNameAddrOffset, kernelNameAddrOffset;
    uint8_t isNoNeedH2DCopy;
    uint16_t timeout;
    uint8_t reserved;
} rtAicpuArgsEx_t;

typedef struct {
    void *args;
    rtHostInputInfo_t *hostInputInfoPtr;
    uint32_t argsSize;
    uint16_t hostInputInfoNum;
    uint8_t aicpuNum, isNoNeedH2DCopy;
    uint16_t aicpuArgs[4];
} rtFusionArgsEx_t;

typedef struct {
    const char *soName, *kernelName, *opName;
} rtKernelLaunchNames_t;

typedef struct {
    uint8_t qos, partId, schemMode, d2dCrossFlag;
    uint32_t blockDimOffset;
    uint8_t dumpflag, neverTimeout, reserved[2];
#ifndef CANN_8_0
    uint32_t localMemorySize;
#endif
} rtTaskCfgInfo_t;

typedef struct {
    uint32_t id, value[4];
} rtOption_t;

/* Launch attributes and load options have one shape. */
typedef struct {
    rtOption_t *options;
    size_t count;
} rtOptions_t;

typedef struct {
    uint32_t id, value[2];
} rtLaunchAttribute_t;

typedef struct {
    rtLaunchAttribute_t *attrs;
    uint32_t numAttrs;
} rtLaunchConfig_t;

typedef struct {
    uint32_t x, y, z;
} rtDim3;

typedef struct {
    void *infoAddr;
    uint32_t atomicIndex;
} rtArgsSizeInfo_t;

typedef struct {
    uint32_t binSize;
    void *bin;
    uint32_t kernelNameSize;
    const char *kernelName;
    const void *dfxAddr;
    uint16_t dfxSize;
    uint8_t reserved[2];
    int32_t elfDataFlag;
} rtExceptionKernelInfo_t;

/* The vendor nests the fields from `type` on in unions; this is their AI Core case. */
typedef struct rtExceptionInfo {
    uint32_t taskid, streamid, tid, deviceid, retcode, padding;
    uint32_t type, padding2;
    uint32_t argsize;
    void *argAddr;
    rtArgsSizeInfo_t sizeInfo;
    rtExceptionKernelInfo_t exceptionKernelInfo;
} rtExceptionInfo_t;
typedef void (*rtTaskFailCallback)(rtExceptionInfo_t *info);

/* Devices, contexts and errors */
int rtGetDeviceCount(int32_t *count);
int rtSetDevice(int32_t device);
int rtsSetDevice(int32_t device);
int rtGetDevice(int32_t *device);
int rtsGetDevice(int32_t *device);
int rtDeviceReset(int32_t device);
int rtGetSocVersion(char *name, uint32_t capacity);
int rtCtxCreateEx(void **context, uint32_t flags, int32_t device);
int rtCtxDestroyEx(void *context);
int rtCtxGetCurrent(void **context);
int rtCtxSetCurrent(void *context);
int rtsDeviceGetInfo(uint32_t device, int attribute, int64_t *value);
int rtsCtxGetCurrentDefaultStream(void **stream);
int rtSetDeviceSatMode(int mode);
int rtGetDeviceSatMode(int *mode);
int rtCtxGetOverflowAddr(void **address);
int rtGetC2cCtrlAddr(uint64_t *address, uint32_t *length);
int rtsGetHardwareSyncAddr(void **address);
int rtGetLastError(int level);
int rtPeekAtLastError(int level);
int rtRegTaskFailCallbackByModule(const char *module, rtTaskFailCallback callback);
int rtGetTaskIdAndStreamID(uint32_t *task, uint32_t *stream);
int rtsGetThreadLastTaskId(uint32_t *task);
int rtSetExceptionExtInfo(const rtArgsSizeInfo_t *info);
int AdumpSetDumpConfig(const char *json);
void *AdumpGetSizeInfoAddr(uint32_t words, uint32_t *index);
void *AdumpGetDFXInfoAddrForDynamic(uint32_t words, uint64_t *index);
void *AdumpGetDFXInfoAddrForStatic(uint32_t words, uint64_t *index);

/* Memory */
int rtMalloc(void **pointer, uint64_t size, uint32_t type, uint16_t module);
int rtMallocCached(void **pointer, uint64_t size, uint32_t type, uint16_t module);
int rtMemAlloc(void **pointer, uint64_t size, int policy, int advise, void *config);
int rtsMalloc(void **pointer, uint64_t size, int policy, int advise, void *config);
int rtFree(void *pointer);
int rtsFree(void *pointer);
int rtFreeWithDevSync(void *pointer);
int rtMemGetInfoEx(int kind, size_t *unused, size_t *total);
int rtMallocHost(void **pointer, uint64_t size, uint16_t module);
int rtsMallocHost(void **pointer, uint64_t size, const void *config);
int rtFreeHost(void *pointer);
int rtReserveMemAddress(void **pointer, size_t size, size_t alignment, void *wanted, uint64_t flags);
int rtReleaseMemAddress(void *pointer);
int rtMallocPhysical(void **handle, size_t size, const void *properties, uint64_t flags);
int rtFreePhysical(void *handle);
int rtMapMem(void *pointer, size_t size, size_t offset, void *handle, uint64_t flags);
int rtUnmapMem(void *pointer);
int rtMemcpy(void *to, uint64_t capacity, const void *from, uint64_t size, int kind);
int rtsMemcpy(void *to, uint64_t capacity, const void *from, uint64_t size, int kind, void *config);
int rtMemcpyAsync(void *to, uint64_t capacity, const void *from, uint64_t size, int kind, void *stream);
int rtsMemcpyAsync(void *to, uint64_t capacity, const void *from, uint64_t size, int kind, void *config, void *stream);
int rtMemset(void *to, uint64_t capacity, uint32_t value, uint64_t size);
int rtsValueWrite(const void *address, uint64_t value, uint32_t flag, void *stream);
int rtsValueWait(const void *address, uint64_t value, uint32_t flag, void *stream);
int rtMemsetAsync(void *to, uint64_t capacity, uint32_t value, uint64_t size, void *stream);

/* Streams and events */
int rtStreamCreate(void **stream, int32_t priority);
int rtStreamCreateWithFlags(void **stream, int32_t priority, uint32_t flags);
int rtStreamDestroy(void *stream);
int rtStreamQuery(void *stream);
int rtStreamSynchronize(void *stream);
int rtStreamSynchronizeWithTimeout(void *stream, int32_t timeout);
int rtsStreamSynchronize(void *stream, int32_t timeout);
int rtDeviceSynchronize(void);
int rtDeviceSynchronizeWithTimeout(int32_t timeout);
int rtsStreamSetAttribute(void *stream, int id, const uint32_t value[4]);
int rtsStreamGetAttribute(void *stream, int id, uint32_t value[4]);
int rtGetStreamId(void *stream, int32_t *id);
int rtsStreamGetId(void *stream, int32_t *id);
int rtEventCreate(void **event);
int rtEventDestroy(void *event);
int rtEventRecord(void *event, void *stream);
int rtEventReset(void *event, void *stream);
int rtEventQuery(void *event);
int rtEventSynchronize(void *event);
int rtEventSynchronizeWithTimeout(void *event, int32_t timeout);
int rtEventElapsedTime(float *milliseconds, void *start, void *end);
int rtStreamWaitEvent(void *stream, void *event);
int rtsNotifyCreate(void **notify, uint64_t flags);
int rtsNotifyRecord(void *notify, void *stream);
int rtsNotifyWaitAndReset(void *notify, void *stream, uint32_t timeout);

/* Graphs */
int rtStreamBeginCapture(void *stream, int mode);
int rtStreamEndCapture(void *stream, void **model);
int rtStreamGetCaptureInfo(void *stream, int *status, void **model);
int rtThreadExchangeCaptureMode(int *mode);
int rtModelCreate(void **model, uint32_t flags);
int rtsModelCreate(void **model, uint32_t flags);
int rtModelBindStream(void *model, void *stream, uint32_t flags);
int rtsModelBindStream(void *model, void *stream, uint32_t flags);
int rtModelUnbindStream(void *model, void *stream);
int rtsModelUnbindStream(void *model, void *stream);
int rtEndGraph(void *model, void *stream);
int rtModelLoadComplete(void *model);
int rtModelExecute(void *model, void *stream, uint32_t flags);
int rtsModelExecute(void *model, int32_t timeout);
int rtsModelExecuteAsync(void *model, void *stream);
int rtModelDestroy(void *model);
int rtsStreamBeginTaskGrp(void *stream);
int rtsStreamEndTaskGrp(void *stream, void **group);
int rtsStreamBeginTaskUpdate(void *stream, void *group);
int rtsStreamEndTaskUpdate(void *stream);

/* Binaries and functions */
int rtDevBinaryRegister(const rtDevBinary_t *image, void **binary);
int rtRegisterAllKernel(const rtDevBinary_t *image, void **binary);
int rtBinaryLoad(const rtDevBinary_t *image, void **binary);
int rtBinaryLoadWithoutTilingKey(const void *data, uint64_t length, void **binary);
int rtsBinaryLoadFromData(const void *data, uint64_t length, const rtOptions_t *options, void **binary);
int rtsBinaryLoadFromFile(const char *path, const rtOptions_t *options, void **binary);
int rtDevBinaryUnRegister(void *binary);
int rtBinaryUnLoad(void *binary);
int rtsBinaryUnload(void *binary);
int rtFunctionRegister(void *binary, const void *stub, const char *stub_name, const void *symbol, uint32_t mode);
int rtGetFunctionByName(const char *stub_name, void **stub);
int rtsFuncGetByName(void *binary, const char *name, void **function);
int rtsRegisterCpuFunc(void *binary, const char *symbol, const char *name, void **function);
int rtBinaryGetFunctionByName(void *binary, const char *name, void **function);
int rtsFuncGetByEntry(void *binary, uint64_t key, void **function);
int rtBinaryGetFunction(void *binary, uint64_t key, void **function);
int rtsFuncGetName(void *function, uint32_t capacity, char *name);

/* Argument handles */
int rtsKernelArgsInit(void *function, void **handle);
int rtsKernelArgsInitByUserMem(void *function, void *handle, void *memory, size_t size);
int rtsKernelArgsGetMemSize(void *function, size_t user_size, size_t *size);
int rtsKernelArgsGetHandleMemSize(void *function, size_t *size);
int rtsKernelArgsAppend(void *handle, void *value, size_t size, void **parameter);
int rtsKernelArgsAppendPlaceHolder(void *handle, void **parameter);
int rtsKernelArgsGetPlaceHolderBuffer(void *handle, void *parameter, size_t size, void **buffer);
int rtsKernelArgsParaUpdate(void *handle, void *parameter, void *value, size_t size);
int rtsKernelArgsFinalize(void *handle);
int rtCreateLaunchArgs(size_t size, size_t host_size, size_t host_count, void *memory, void **handle);
int rtAppendLaunchAddrInfo(void *handle, void *address);
int rtAppendLaunchHostInfo(void *handle, size_t size, void **buffer);
int rtResetLaunchArgs(void *handle);
int rtDestroyLaunchArgs(void *handle);

/* Launches */
int rtKernelLaunch(const void *stub, uint32_t blocks, void *args, uint32_t size, void *sm, void *stream);
int rtKernelLaunchWithFlag(const void *stub, uint32_t blocks, rtArgsEx_t *args, void *sm, void *stream, uint32_t flags);
int rtKernelLaunchWithFlagV2(const void *stub, uint32_t blocks, rtArgsEx_t *args, void *sm, void *stream,
                             uint32_t flags, const rtTaskCfgInfo_t *config);
int rtVectorCoreKernelLaunch(const void *stub, uint32_t blocks, rtArgsEx_t *args, void *sm, void *stream,
                             uint32_t flags, const rtTaskCfgInfo_t *config);
int rtKernelLaunchWithHandle(void *binary, uint64_t key, uint32_t blocks, rtArgsEx_t *args, void *sm, void *stream,
                             const void *unused);
int rtKernelLaunchWithHandleV2(void *binary, uint64_t key, uint32_t blocks, rtArgsEx_t *args, void *sm, void *stream,
                               const rtTaskCfgInfo_t *config);
int rtVectorCoreKernelLaunchWithHandle(void *binary, uint64_t key, uint32_t blocks, rtArgsEx_t *args, void *sm,
                                       void *stream, const rtTaskCfgInfo_t *config);
int rtLaunchKernelByFuncHandle(void *function, uint32_t blocks, void *handle, void *stream);
int rtLaunchKernelByFuncHandleV2(void *function, uint32_t blocks, void *handle, void *stream,
                                 const rtTaskCfgInfo_t *config);
int rtLaunchKernelByFuncHandleV3(void *function, uint32_t blocks, const rtArgsEx_t *args, void *stream,
                                 const rtTaskCfgInfo_t *config);
int rtsLaunchKernelWithDevArgs(void *function, uint32_t blocks, void *stream, rtOptions_t *config, const void *args,
                               uint32_t size, void *reserved);
int rtsLaunchKernelWithHostArgs(void *function, uint32_t blocks, void *stream, rtOptions_t *config, void *args,
                                uint32_t size, rtHostInputInfo_t *holders, uint32_t count);
int rtsLaunchKernelWithConfig(void *function, uint32_t blocks, void *stream, rtOptions_t *config, void *handle,
                              void *reserved);
int rtConfigureCall(uint32_t blocks, void *sm, void *stream);
int rtSetupArgument(const void *value, uint32_t size, uint32_t offset);
int rtLaunch(const void *stub);
int rtFusionLaunch(void *info, void *stream, rtFusionArgsEx_t *args);
int rtAicpuKernelLaunchExWithArgs(uint32_t type, const char *op, uint32_t blocks, const rtAicpuArgsEx_t *args, void *sm,
                                  void *stream, uint32_t flags);
int rtAicpuKernelLaunchWithFlag(const rtKernelLaunchNames_t *names, uint32_t blocks, const rtArgsEx_t *args, void *sm,
                                void *stream, uint32_t flags);
int rtCpuKernelLaunchWithFlag(const void *library, const void *name, uint32_t blocks, const rtArgsEx_t *args, void *sm,
                              void *stream, uint32_t flags);
int rtsLaunchCpuKernel(void *function, uint32_t blocks, void *stream, const rtOptions_t *config, rtAicpuArgsEx_t *args);
int rtKernelLaunchEx(void *args, uint32_t size, uint32_t flags, void *stream);
int rtKernelLaunchFwk(const char *op, void *args, uint32_t size, uint32_t flags, void *stream);

/* Only in 8.5 */
int rtLaunchKernelExByFuncHandle(void *function, rtLaunchConfig_t *config, void *handle, void *stream);

/* Not in 8.5 */
int rtMemGetAddressRange(void *pointer, void **base, size_t *size);
int rtMemPoolCreate(void **pool, const void *properties);
int rtMemPoolDestroy(void *pool);
int rtMemPoolMallocAsync(void **pointer, uint64_t size, void *pool, void *stream);
int rtMemPoolFreeAsync(void *pointer, void *stream);
int rtRegisterFuncSymbol(void *binary, const void *symbol, const char *name, void *reserved);
int rtGetFuncBySymbol(const void *symbol, void **function);
int rtFunctionGetBinary(void *function, void **binary);
void rtRegisterVariable(void *binary, const void *variable, const char *name, size_t size, uint32_t flags,
                        void *reserved);
int rtFunctionGetMetaInfoSize(void *function, int type, size_t *size);
int rtFunctionGetMetaInfo(void *function, int type, void *data, uint32_t length);
int rtFunctionGetParamCount(const void *function, size_t *count);
int rtFunctionGetParamInfo(const void *function, size_t index, size_t *offset, size_t *size);
int rtLaunchKernelWithArgsArray(void *function, uint32_t blocks, void *stream, rtOptions_t *config, void **args);
int rtLaunchSIMTKernelWithArgsArray(void *function, rtDim3 grid, rtDim3 block, size_t ubuf, void *stream,
                                    rtOptions_t *config, void **args);
int rtLaunchSIMTKernelWithHostArgs(void *function, rtDim3 grid, rtDim3 block, size_t ubuf, void *stream,
                                   rtOptions_t *config, void *args, uint32_t size, rtHostInputInfo_t *holders,
                                   uint32_t count);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
