/* aclrtlaunch_add_custom, laid out as Ascend C generates host stubs. STUB_RT selects the older revision and STUB_ACL
 * the current one; STUB_PRINT, STUB_MIX and STUB_PAIRED add a print buffer, a sync slot and a vector-core launch. */
#include "app.h"
#include "stub_arguments.h"
#include <strings.h>

#if defined STUB_MIX || defined STUB_PAIRED
#define KERNEL_TYPE 0
#define KERNEL_MAGIC RT_DEV_BINARY_MAGIC_ELF
#else
#define KERNEL_TYPE 1
#define KERNEL_MAGIC RT_DEV_BINARY_MAGIC_ELF_AIVEC
#endif

#if defined STUB_PAIRED && !defined STUB_MIX
#define SOC "ascend310p3"
#else
#define SOC "ascend910b1"
#endif

#define STRING(text) #text
#define NUMBER(macro) STRING(macro)

/* Version, count, then for each image its type, padded length, length and bytes. */
// clang-format off
__asm__(".section .ascend.kernel." SOC ".kernels, \"aw\"\n"
        ".balign 8\n"
        ".long 1, 1, " NUMBER(KERNEL_TYPE) ", (" NUMBER(KERNEL_SIZE) " + 3) / 4 * 4, " NUMBER(KERNEL_SIZE) "\n"
        "kernel_image: .incbin \"" KERNEL_FILE "\"\n"
        ".balign 4\n"
        ".previous");
// clang-format on
extern __attribute__((visibility("hidden"))) const char kernel_image[];

enum { PRINT_BYTES = 75 << 20, VECTOR_CORE_BLOCKS = 3 };

static void *binary;

#ifdef STUB_RT
static int load(void) {
    return rtRegisterAllKernel(&(rtDevBinary_t){KERNEL_MAGIC, 0, kernel_image, KERNEL_SIZE}, &binary);
}

static int unload(void) {
    return rtDevBinaryUnRegister(binary);
}

static inline int get_sync_address(void **address) {
    return rtGetC2cCtrlAddr((uint64_t *)address, &(uint32_t){0});
}

#ifdef STUB_PAIRED
/* The last blocks run on the vector cores, on a second stream that events tie to the first. */
static int launch(uint32_t blocks, void *stream, struct stub_arguments *packed) {
    static void *side_stream, *forked, *joined;
    if (!side_stream) {
        CHECK(rtStreamCreate(&side_stream, 0));
        CHECK(rtEventCreate(&forked));
        CHECK(rtEventCreate(&joined));
    }
    rtArgsEx_t args = {.args = packed, .argsSize = sizeof *packed};
    rtTaskCfgInfo_t first = {0}, second = {.blockDimOffset = blocks - VECTOR_CORE_BLOCKS};
    CHECK(rtEventRecord(forked, stream));
    CHECK(rtStreamWaitEvent(side_stream, forked));
    CHECK(rtKernelLaunchWithHandleV2(binary, 0, second.blockDimOffset, &args, NULL, stream, &first));
    CHECK(rtVectorCoreKernelLaunchWithHandle(binary, 0, VECTOR_CORE_BLOCKS, &args, NULL, side_stream, &second));
    CHECK(rtEventRecord(joined, side_stream));
    return rtStreamWaitEvent(stream, joined);
}
#else
static int launch(uint32_t blocks, void *stream, struct stub_arguments *packed) {
    rtArgsEx_t args = {.args = packed, .argsSize = sizeof *packed};
    return rtKernelLaunchWithHandle(binary, 0, blocks, &args, NULL, stream, NULL);
}
#endif

static int allocate(void **buffer, size_t size) {
    return rtMalloc(buffer, size, RT_MEMORY_HBM, 0);
}

static int release(void *buffer) {
    return rtFree(buffer);
}
#else
static int load(void) {
    aclrtBinaryLoadOption magic = {ACL_RT_BINARY_LOAD_OPT_MAGIC, {.magic = KERNEL_MAGIC}};
    return aclrtBinaryLoadFromData(kernel_image, KERNEL_SIZE, &(aclrtBinaryLoadOptions){&magic, 1}, &binary);
}

static int unload(void) {
    return aclrtBinaryUnLoad(binary);
}

static inline int get_sync_address(void **address) {
    return aclrtGetHardwareSyncAddr(address);
}

static int launch(uint32_t blocks, void *stream, struct stub_arguments *packed) {
    void *function;
    CHECK(aclrtBinaryGetFunctionByEntry(binary, 0, &function));
    return aclrtLaunchKernelWithHostArgs(function, blocks, stream, NULL, packed, sizeof *packed, NULL, 0);
}

static int allocate(void **buffer, size_t size) {
    return aclrtMalloc(buffer, size, ACL_MEM_MALLOC_HUGE_FIRST);
}

static int release(void *buffer) {
    return aclrtFree(buffer);
}
#endif

__attribute__((constructor)) static void register_kernels(void) {
    if (!strcasecmp(aclrtGetSocName(), SOC))
        CHECK(load());
}

__attribute__((destructor)) static void unregister_kernels(void) {
    if (binary)
        CHECK(unload());
}

/* These size words describe only slot 0, as a workspace. */
static inline void describe_print_buffer(void) {
    rtArgsSizeInfo_t info;
    uint64_t *words = info.infoAddr = AdumpGetSizeInfoAddr(3, &info.atomicIndex);
    words[0] = info.atomicIndex;
    words[1] = 1;
    words[2] = 4ULL << 56 | PRINT_BYTES;
    CHECK(rtSetExceptionExtInfo(&info));
}

uint32_t aclrtlaunch_add_custom(uint32_t blocks, aclrtStream stream, void *x, void *y, void *z, AddTiling *tiling) {
    if (!binary) {
        printf("add_custom was built for " SOC ", not %s\n", aclrtGetSocName());
        return 0; /* generated stubs report success here too */
    }
    struct stub_arguments args = {.x = x, .y = y, .z = z, .tiling = *tiling};
    CHECK(allocate(&args.overflow, 8));
#ifdef STUB_PRINT
    CHECK(allocate(&args.print_buffer, PRINT_BYTES));
    describe_print_buffer();
#endif
#ifdef STUB_MIX
    CHECK(get_sync_address(&args.sync_address));
#endif
    int status = launch(blocks, stream, &args);
#ifdef STUB_PRINT
    CHECK(aclrtSynchronizeStream(stream));
    CHECK(release(args.print_buffer));
#endif
    CHECK(release(args.overflow)); /* while the kernel may still be queued */
    return status;
}
