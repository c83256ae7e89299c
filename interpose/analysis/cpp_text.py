"""The text of exported programs, as templates for string.Template."""

PROGRAM = r"""// Launches one recorded kernel again and checks its outputs, byte for byte.
// Exit status: 0 if they are equal, 1 if they differ, 2 if something failed.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

// ---- The launch as it was recorded. Addresses are those of the original process.

static const char *const kernel_name = $kernel;

struct Allocation {
    uint64_t address, size;
    const char *variable; // its name, if it is a device variable
    bool zero_first;      // only parts of it were saved
    uint64_t new_address = 0;
};
static std::vector<Allocation> allocations = {
$allocations};

struct Buffer {
    const char *name;
    uint64_t address, size;
    const char *before, *after;
};
static const std::vector<Buffer> buffers = {
$buffers};

static std::vector<uint8_t> arguments = {
$arguments};

struct Pointer {
    uint64_t place, target;
};
// The place is an offset in the arguments.
static const std::vector<Pointer> pointers_in_arguments = {
$argument_pointers};
// The place is an address.
static const std::vector<Pointer> pointers_in_memory = {
$memory_pointers};

[[noreturn]] static void fail(const char *what, const char *detail) {
    std::fprintf(stderr, "%s: %s\n", what, detail);
    std::exit(2);
}

#define CHECK(call) check((call), #call)
static void check(int status, const char *call) {
    if (status) {
        std::fprintf(stderr, "%s failed with error %d\n", call, status);
        std::exit(2);
    }
}

static void set_word(uint64_t offset, uint64_t word) {
    std::memcpy(&arguments[offset], &word, sizeof word);
}

// ---- The device

$vendor
// ---- Restoring and comparing

constexpr uint64_t CHUNK = 4 << 20, ALIGNMENT = $alignment;

// Where a recorded address lies in this process. A pointer may stand just past its allocation.
static uint64_t relocated(uint64_t address) {
    auto after = std::upper_bound(allocations.begin(), allocations.end(), address,
                                  [](uint64_t wanted, const Allocation &other) { return wanted < other.address; });
    if (after == allocations.begin() || address - after[-1].address > after[-1].size)
        return address;
    return after[-1].new_address + (address - after[-1].address);
}

// Each allocation keeps its size and alignment, so that an overrun still overruns.
static void place_allocations() {
    std::sort(allocations.begin(), allocations.end(),
              [](const Allocation &a, const Allocation &b) { return a.address < b.address; });
    const std::vector<uint8_t> zeros(CHUNK);
    for (Allocation &allocation : allocations) {
        uint64_t lead = allocation.address % ALIGNMENT;
        allocation.new_address = allocation.variable ? find_variable(allocation.variable)
                                                     : allocate(std::max<uint64_t>(lead + allocation.size, 1)) + lead;
        for (uint64_t offset = 0; allocation.zero_first && offset < allocation.size; offset += CHUNK)
            upload(allocation.new_address + offset, zeros.data(), std::min(CHUNK, allocation.size - offset));
    }
}

// Calls visit(offset, bytes of the file, bytes on the device) for each chunk of a buffer.
template <typename Visit> static void for_each_chunk(const Buffer &buffer, const char *path, Visit visit) {
    std::FILE *file = std::fopen(path, "rb");
    if (!file)
        fail(path, "cannot open it; run this program from its own folder");
    for (uint64_t offset = 0; offset < buffer.size; offset += CHUNK) {
        std::vector<uint8_t> saved(std::min(CHUNK, buffer.size - offset)), present(saved.size());
        if (std::fread(saved.data(), 1, saved.size(), file) != saved.size())
            fail(path, "it is too short");
        download(present.data(), relocated(buffer.address + offset), present.size());
        visit(offset, saved, present);
    }
    std::fclose(file);
}

static void restore(const Buffer &buffer) {
    for_each_chunk(buffer, buffer.before, [&](uint64_t offset, const auto &saved, const auto &present) {
        if (saved != present) // a constant may lie in read-only memory
            upload(relocated(buffer.address + offset), saved.data(), saved.size());
    });
}

// Whether byte i belongs to a pointer that leads to the same place on both sides.
static bool same_pointer(const std::vector<uint8_t> &saved, const std::vector<uint8_t> &present, uint64_t i,
                         uint64_t address) {
    uint64_t start = i - (address + i) % 8, recorded, found;
    if (start > i || start + 8 > saved.size())
        return false;
    std::memcpy(&recorded, &saved[start], 8);
    std::memcpy(&found, &present[start], 8);
    return relocated(recorded) == found;
}

static bool matches(const Buffer &buffer) {
    unsigned long long differing = 0, first = 0;
    for_each_chunk(buffer, buffer.after, [&](uint64_t offset, const auto &saved, const auto &present) {
        for (uint64_t i = 0; i < saved.size(); i++)
            if (saved[i] != present[i] && !same_pointer(saved, present, i, buffer.address + offset) && !differing++)
                first = offset + i;
    });
    if (differing)
        std::printf("%s: %llu bytes differ, the first at offset %llu\n", buffer.name, differing, first);
    else
        std::printf("%s: equal\n", buffer.name);
    return !differing;
}

int main() {
    start();
    place_allocations();
    for (const Buffer &buffer : buffers)
        if (buffer.before)
            restore(buffer);
    for (const Pointer &pointer : pointers_in_memory) {
        uint64_t target = relocated(pointer.target);
        upload(relocated(pointer.place), &target, sizeof target);
    }
    for (const Pointer &pointer : pointers_in_arguments)
        set_word(pointer.place, relocated(pointer.target));

    launch_and_wait();

    int compared = 0, different = 0;
    for (const Buffer &buffer : buffers) {
        if (buffer.after) {
            compared++;
            different += !matches(buffer);
        }
    }
    std::puts(!compared ? "the kernel ran; no outputs were recorded" : different ? "outputs differ" : "outputs are equal");
    return different ? 1 : 0;
}
"""

HIP = r"""#include <hip/hip_runtime_api.h>

static hipModule_t module;
static hipFunction_t kernel;

static void start() {
    CHECK(hipSetDevice(0));
    if (hipModuleLoad(&module, "data/code.hsaco") != hipSuccess)
        fail("cannot load data/code.hsaco; run this program from its own folder, on this device", $target);
    CHECK(hipModuleGetFunction(&kernel, module, kernel_name));
}

static uint64_t allocate(uint64_t size) {
    void *address;
    CHECK(hipMalloc(&address, size));
    return (uint64_t)address;
}

static uint64_t find_variable(const char *name) {
    hipDeviceptr_t address;
    size_t size;
    CHECK(hipModuleGetGlobal(&address, &size, module, name));
    return (uint64_t)address;
}

static void upload(uint64_t address, const void *data, uint64_t size) {
    CHECK(hipMemcpy((void *)address, data, size, hipMemcpyHostToDevice));
}

static void download(void *data, uint64_t address, uint64_t size) {
    CHECK(hipMemcpy(data, (void *)address, size, hipMemcpyDeviceToHost));
}

"""

_HIP_EXTRA = r"""static void launch_and_wait() {
    size_t size = arguments.size();
    void *packed[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, arguments.data(), HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                      HIP_LAUNCH_PARAM_END};
    void **extra = size ? packed : nullptr;
"""
_HIP_WAIT = "    CHECK(hipDeviceSynchronize());\n}\n"

HIP_LAUNCH = rf"""{_HIP_EXTRA}    CHECK(hipModuleLaunchKernel(kernel, $grid, $block, $shared_memory, nullptr, nullptr, extra));
{_HIP_WAIT}"""

HIP_WORK_ITEM_LAUNCH = rf"""// From hip_ext.h, which only a HIP compiler can read. Its grid is in work-items.
hipError_t hipExtModuleLaunchKernel(hipFunction_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, size_t,
                                    hipStream_t, void **, void **, hipEvent_t, hipEvent_t, uint32_t);

{_HIP_EXTRA}    CHECK(hipExtModuleLaunchKernel(kernel, $work_items, $block, $shared_memory, nullptr, nullptr, extra,
                                   nullptr, nullptr, 0));
{_HIP_WAIT}"""

HIP_COOPERATIVE_LAUNCH = rf"""static void launch_and_wait() {{
    void *parameters[] = {{$parameters}};
    CHECK(hipModuleLaunchCooperativeKernel(kernel, $grid, $block, $shared_memory, nullptr, parameters));
{_HIP_WAIT}"""

CANN = r"""#include <strings.h>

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

// Padded as aclrtMalloc pads, since kernels move whole blocks of 32 bytes.
static uint64_t allocate(uint64_t size) {
    const uint32_t high_bandwidth_memory = 2, application_module = 33;
    void *address;
    CHECK(rtMalloc(&address, (size + 31) / 32 * 32 + 32, high_bandwidth_memory, application_module));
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
$hidden    // For the tiling and each host input: the slot that the runtime points at the data, and where the data starts.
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

CANN_BY_KEY = r"""extern "C" int rtRegisterAllKernel(const rtDevBinary_t *image, void **binary);
extern "C" int $call(void *binary, uint64_t key, uint32_t blocks, rtArgsEx_t *args, void *, void *stream, void *);

static void register_kernel() {
    CHECK(rtRegisterAllKernel(&image, &binary));
}

static void launch(rtArgsEx_t *args) {
    const uint64_t tiling_key = ${key}ULL;
    CHECK($call(binary, tiling_key, $blocks, args, nullptr, stream, nullptr));
}
"""

CANN_BY_NAME = r"""extern "C" int rtDevBinaryRegister(const rtDevBinary_t *image, void **binary);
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

_MAKEFILE = """{home}
CXXFLAGS ?= -O2 -Wall

reproduce: reproduce.cpp{prerequisites}
\t$(CXX) -std=c++17 $(CXXFLAGS) $< -o $@ $(LDFLAGS) {flags}

run: reproduce
\t./reproduce

clean:
\trm -f reproduce

.PHONY: run clean
"""
HIP_MAKEFILE = _MAKEFILE.format(
    home="ROCM_PATH ?= /opt/rocm",
    prerequisites="",
    flags='-D__HIP_PLATFORM_AMD__ -I"$(ROCM_PATH)/include" \\\n\t\t-L"$(ROCM_PATH)/lib" -Wl,-rpath,"$(ROCM_PATH)/lib" -lamdhip64',
)
# CANN's set_env.sh puts its libraries, and the driver's that they need, on LD_LIBRARY_PATH.
CANN_MAKEFILE = _MAKEFILE.format(
    home="ASCEND_HOME_PATH ?= /usr/local/Ascend/ascend-toolkit/latest",
    prerequisites=" data/kernel.o",
    flags='-L"$(ASCEND_HOME_PATH)/lib64" \\\n\t\t$(addprefix -L,$(subst :, ,$(LD_LIBRARY_PATH))) -lruntime -lascend_dump',
)
