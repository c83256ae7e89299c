/* The aclXImpl functions: libacl_rt_impl.so in 8.5, part of libruntime.so in 9.2. They use only public rt calls. */
#include "acl/acl.h"
#include <stdio.h>
#include <stdlib.h>

enum { ACL_MODULE = 33, INVALID_FILE = 100003, STREAM_NOT_COMPLETE = 507004, EVENT_NOT_COMPLETE = 507006 };

#if defined(CANN_8_0)
enum { MAJOR = 8, MINOR = 0, INTERFACE = 10 };
#define rtsFuncGetByName rtBinaryGetFunctionByName /* it has no rts calls */
#elif defined(CANN_8_5)
enum { MAJOR = 8, MINOR = 5, INTERFACE = 16 };
#else
enum { MAJOR = 9, MINOR = 2, INTERFACE = 17 };
#endif

static int initialise(const char *path) {
    if (!path || !*path)
        return 0;
    FILE *file = fopen(path, "re");
    if (!file)
        return INVALID_FILE;
    char json[4096] = "";
    size_t length = fread(json, 1, sizeof json - 1, file);
    fclose(file);
    return length ? AdumpSetDumpConfig(json) : 0;
}

/* This is the version of ACL's interface, not of the CANN release. */
static int interface_version(int32_t *major, int32_t *minor, int32_t *patch) {
    *major = 1;
    *minor = INTERFACE;
    *patch = 0;
    return 0;
}

static int package_version(aclCANNPackageVersion *version) {
    *version = (aclCANNPackageVersion){.releaseVersion = "0"};
    sprintf(version->version, "%d.%d.0", MAJOR, MINOR);
    sprintf(version->majorVersion, "%d", MAJOR);
    sprintf(version->minorVersion, "%d", MINOR);
    return 0;
}

/* For settings that change nothing here. */
static int ignore(int, ...) {
    return 0;
}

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

/* ACL's other flags only make a stream faster. */
static uint32_t stream_flags(uint32_t flags) {
    enum { ACL_STREAM_PERSISTENT = 4 };
    return flags & ACL_STREAM_PERSISTENT ? RT_STREAM_PERSISTENT : 0;
}

static int stream_status(void *stream, int *status) {
    int code = rtStreamQuery(stream);
    *status = code == STREAM_NOT_COMPLETE;
    return *status ? 0 : code;
}

static int event_status(void *event, int *is_complete) {
    int code = rtEventQuery(event);
    *is_complete = !code;
    return code == EVENT_NOT_COMPLETE ? 0 : code;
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
