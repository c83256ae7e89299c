"""The CANN part of an exported program, as templates for string.Template."""

DEVICE = r"""#include <strings.h>

// The runtime's headers move between CANN releases, so the little that is needed stands here.
struct rtDevBinary_t {
    uint32_t magic, version;
    const void *data;
    uint64_t length;
};
struct rtHostInputInfo_t {
    uint32_t addrOffset, dataOffset;
};
struct rtArgsEx_t {
    void *args;
    rtHostInputInfo_t *hostInputInfoPtr;
    uint32_t argsSize, tilingAddrOffset, tilingDataOffset;
    uint16_t hostInputInfoNum;
    uint8_t hasTiling, isNoNeedH2DCopy, reserved[4];
};
struct rtArgsSizeInfo_t {
    void *infoAddr;
    uint32_t atomicIndex;
};
extern "C" {
int rtSetDevice(int32_t device);
int rtGetSocVersion(char *name, uint32_t capacity);
int rtStreamCreate(void **stream, int32_t priority);
int rtStreamSynchronize(void *stream);
int rtMalloc(void **address, uint64_t size, uint32_t type, uint16_t module);
int rtMemcpy(void *to, uint64_t capacity, const void *from, uint64_t size, int kind);
int rtGetC2cCtrlAddr(uint64_t *address, uint32_t *length);
int rtCtxGetOverflowAddr(void **address);
int rtDevBinaryUnRegister(void *binary);
int rtSetExceptionExtInfo(const rtArgsSizeInfo_t *info);
void *AdumpGetSizeInfoAddr(uint32_t words, uint32_t *index);
}

// As Ascend C embeds a kernel: version, count, then its type (0 mix, 1 aiv, 2 aic), padded length, length and bytes.
__asm__(".pushsection .ascend.kernel.$soc.reproduce, \"aw\"\n"
        ".balign 8\n"
        ".long 1, 1, $type, $padded_size, $size\n"
        "kernel_image: .incbin \"data/kernel.o\"\n"
        ".balign 4\n"
        ".popsection");
extern "C" __attribute__((visibility("hidden"))) const char kernel_image[];
static const rtDevBinary_t image = {$magic, 0, kernel_image, $size};
static void *binary, *stream;

$statements
static void unregister_kernel() {
    rtDevBinaryUnRegister(binary);
}

__attribute__((constructor)) static void register_if_soc_matches() {
    const char *const family = $family;
    char soc[128] = "";
    CHECK(rtGetSocVersion(soc, sizeof soc));
    if (strncasecmp(soc, family, std::strlen(family)))
        fail("the kernel was built for $soc, and this device is", soc);
    register_kernel();
    std::atexit(unregister_kernel);
}

static void start() {
    CHECK(rtSetDevice(0));
    CHECK(rtStreamCreate(&stream, 0));
}

// Kernels move whole blocks of 32 bytes, and may rely on the one that aclrtMalloc adds.
static uint64_t allocate(uint64_t size) {
    const uint32_t high_bandwidth_memory = 2, application_module = 33;
    void *address;
    CHECK(rtMalloc(&address, (size + 31) / 32 * 32 + $padding, high_bandwidth_memory, application_module));
    return (uint64_t)address;
}

static uint64_t find_variable(const char *name) {
    fail("CANN has no device variables", name);
}

enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2 };

static void upload(uint64_t address, const void *data, uint64_t size) {
    CHECK(rtMemcpy((void *)address, size, data, size, HOST_TO_DEVICE));
}

static void download(void *data, uint64_t address, uint64_t size) {
    CHECK(rtMemcpy(data, size, (void *)address, size, DEVICE_TO_HOST));
}

// Chips that lack one of these two refuse the call, and their kernels do not read the slot.
[[maybe_unused]] static uint64_t sync_address() {
    uint64_t address;
    uint32_t length;
    return rtGetC2cCtrlAddr(&address, &length) ? 0 : address;
}

[[maybe_unused]] static uint64_t overflow_address() {
    void *address;
    return rtCtxGetOverflowAddr(&address) ? 0 : (uint64_t)address;
}

// Lets CANN's exception dump save the buffers if the kernel fails: slots to skip and a count, then each slot's size.
static void give_sizes() {
    const uint64_t sizes[] = {$size_words};
    rtArgsSizeInfo_t info = {};
    info.infoAddr = AdumpGetSizeInfoAddr(1 + sizeof sizes / sizeof *sizes, &info.atomicIndex);
    if (uint64_t *words = (uint64_t *)info.infoAddr) {
        words[0] = info.atomicIndex;
        std::memcpy(words + 1, sizes, sizeof sizes);
        CHECK(rtSetExceptionExtInfo(&info));
    }
}

static void launch_and_wait() {
$hidden    // For the tiling and each host input: the slot that the runtime fills in, and where the data starts.
    const rtHostInputInfo_t tiling = {$tiling};
    std::vector<rtHostInputInfo_t> host_inputs = {$host_inputs};
    arguments.resize(std::max<size_t>(arguments.size(), 1));
    rtArgsEx_t args = {};
    args.args = arguments.data();
    args.argsSize = arguments.size();
    args.hasTiling = $has_tiling;
    args.tilingAddrOffset = tiling.addrOffset;
    args.tilingDataOffset = tiling.dataOffset;
    args.hostInputInfoPtr = host_inputs.empty() ? nullptr : host_inputs.data();
    args.hostInputInfoNum = host_inputs.size();
    give_sizes();
    launch(&args);
    CHECK(rtStreamSynchronize(stream));
}
"""

BY_KEY = r"""extern "C" int rtRegisterAllKernel(const rtDevBinary_t *image, void **binary);
extern "C" int $call(void *binary, uint64_t key, uint32_t blocks, rtArgsEx_t *args, void *, void *stream, void *);

static void register_kernel() {
    CHECK(rtRegisterAllKernel(&image, &binary));
}

static void launch(rtArgsEx_t *args) {
    const uint64_t tiling_key = ${key}ULL;
    CHECK($call(binary, tiling_key, $blocks, args, nullptr, stream, nullptr));
}
"""

BY_NAME = r"""extern "C" int rtDevBinaryRegister(const rtDevBinary_t *image, void **binary);
extern "C" int rtFunctionRegister(void *binary, const void *stub, const char *name, const void *symbol, uint32_t mode);
extern "C" int $call(const void *stub, uint32_t blocks, rtArgsEx_t *args, void *, void *stream, uint32_t, void *);

static char stub; // its address stands for the kernel

static void register_kernel() {
    CHECK(rtDevBinaryRegister(&image, &binary));
    CHECK(rtFunctionRegister(binary, &stub, kernel_name, $symbol, 0));
}

static void launch(rtArgsEx_t *args) {
    CHECK($call(&stub, $blocks, args, nullptr, stream, 0, nullptr));
}
"""

SIMT = r"""struct rtDim3 {
    uint32_t x, y, z;
};
struct rtLoadBinaryOption_t {
    uint32_t id, value[4];
};
struct rtLoadBinaryConfig_t {
    rtLoadBinaryOption_t *options;
    size_t count;
};
extern "C" int rtsBinaryLoadFromData(const void *data, uint64_t size, const rtLoadBinaryConfig_t *, void **binary);
extern "C" int rtsFuncGetByName(void *binary, const char *name, void **function);
extern "C" int $call(void *function, rtDim3 grid, rtDim3 block, size_t unified_buffer, void *stream, void *,
        void *args, uint32_t size, rtHostInputInfo_t *host_inputs, uint32_t count);

static void *function;

static void register_kernel() {
    CHECK(rtSetDevice(0));
    rtLoadBinaryOption_t magic = {2, {image.magic}};
    const rtLoadBinaryConfig_t config = {&magic, 1};
    CHECK(rtsBinaryLoadFromData(image.data, image.length, &config, &binary));
    CHECK(rtsFuncGetByName(binary, $symbol, &function));
}

static void launch(rtArgsEx_t *args) {
    const rtDim3 grid = {$grid}, block = {$block};
    CHECK($call(function, grid, block, $shared_memory, stream, nullptr,
            args->args, args->argsSize, args->hostInputInfoPtr, args->hostInputInfoNum));
}
"""
