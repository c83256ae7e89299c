/* The aclXImpl functions: libacl_rt_impl.so in 8.5, part of libruntime.so in 9.2. They use only public rt calls. */
#include "acl/acl.h"
#include <stdio.h>
#include <stdlib.h>

enum { ACL_MODULE = 33, STREAM_NOT_COMPLETE = 507004 };

static size_t align32(size_t size) {
    return (size + 31) & ~(size_t)31;
}

static uint32_t memory_type(int policy) {
    return 0x400U << (policy & 3);
}

/* "Default" is 4 here and 8 for rtMemcpy. */
static int copy_kind(int kind) {
    return kind == 4 ? 8 : kind;
}

static const char *soc_name(void) {
    static char name[64];
    return rtGetSocVersion(name, sizeof name) ? NULL : name;
}

static int stream_status(void *stream, int *status) {
    int code = rtStreamQuery(stream);
    *status = code == STREAM_NOT_COMPLETE;
    return *status ? 0 : code;
}

static void *describe_binary(const void *data, size_t length) {
    rtDevBinary_t *image = malloc(sizeof *image);
    *image = (rtDevBinary_t){.data = data, .length = length};
    return image;
}

static int load_described(const rtDevBinary_t *image, void **binary) {
    return rtBinaryLoadWithoutTilingKey(image->data, image->length, binary);
}

static int launch_device_args(void *function, uint32_t blocks, const void *args, size_t size, void *stream) {
    rtArgsEx_t described = {.args = (void *)args, .argsSize = size, .isNoNeedH2DCopy = 1};
    return rtLaunchKernelByFuncHandleV3(function, blocks, &described, stream, NULL);
}

#ifndef CANN_8_5
static int register_by_address(rtTaskFailCallback key, rtTaskFailCallback callback) {
    char module[40];
    snprintf(module, sizeof module, "ASCENDCL_%p", (void *)key);
    return rtRegTaskFailCallbackByModule(module, callback);
}
#endif

#define NEEDS(condition, call) ((condition) ? (call) : ACL_ERROR_INVALID_PARAM)
#define ACL(result, name, parameters, arguments, body)                                                                 \
    __attribute__((visibility("default"))) result name##Impl parameters {                                              \
        return body;                                                                                                   \
    }
#include "acl/calls.def"
