/* The part of CANN's ACL interface that the stand-in provides. The functions are listed in calls.def. */
#pragma once
#include "runtime/rt.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int aclError;
typedef void *aclrtStream, *aclrtEvent, *aclrtContext, *aclmdlRI, *aclrtTaskGrp;
typedef void *aclrtBinHandle, *aclrtFuncHandle, *aclrtArgsHandle, *aclrtParamHandle;
typedef rtHostInputInfo_t aclrtPlaceHolderInfo;
typedef rtExceptionInfo_t aclrtExceptionInfo;
typedef rtOptions_t aclrtLaunchKernelCfg;

typedef struct {
    uint32_t type;
    union {
        uint32_t isLazyLoad, magic, rsv[4];
    } value;
} aclrtBinaryLoadOption;

typedef struct {
    aclrtBinaryLoadOption *options;
    size_t numOpt;
} aclrtBinaryLoadOptions;

typedef struct {
    char version[128], majorVersion[64], minorVersion[64], releaseVersion[64], patchVersion[64], reserved[128];
} aclCANNPackageVersion;

#define ACL_RT_BINARY_MAGIC_ELF_AICORE RT_DEV_BINARY_MAGIC_ELF
#define ACL_RT_BINARY_MAGIC_ELF_VECTOR_CORE RT_DEV_BINARY_MAGIC_ELF_AIVEC
#define ACL_RT_BINARY_MAGIC_ELF_CUBE_CORE RT_DEV_BINARY_MAGIC_ELF_AICUBE
enum { ACL_SUCCESS = 0, ACL_ERROR_INVALID_PARAM = 100000 };
enum { ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEM_MALLOC_HUGE_ONLY, ACL_MEM_MALLOC_NORMAL_ONLY };
enum { ACL_MEMCPY_HOST_TO_HOST, ACL_MEMCPY_HOST_TO_DEVICE, ACL_MEMCPY_DEVICE_TO_HOST, ACL_MEMCPY_DEVICE_TO_DEVICE };
enum { ACL_RT_BINARY_LOAD_OPT_LAZY_LOAD = 1, ACL_RT_BINARY_LOAD_OPT_MAGIC };
enum { ACL_MODEL_RI_CAPTURE_MODE_GLOBAL, ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL, ACL_MODEL_RI_CAPTURE_MODE_RELAXED };

#pragma GCC visibility push(default)
#define ACL(result, name, parameters, arguments, body) result name parameters;
#include "calls.def"
#undef ACL
#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
