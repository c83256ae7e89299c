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
    if (compared)
        std::puts(different ? "outputs differ" : "outputs are equal");
    else
        std::puts("the kernel ran; no outputs were recorded");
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

HIP_LAUNCH = f"""{_HIP_EXTRA}\
    CHECK(hipModuleLaunchKernel(kernel, $grid, $block, $shared_memory, nullptr, nullptr, extra));
{_HIP_WAIT}"""

HIP_WORK_ITEM_LAUNCH = rf"""// From hip_ext.h, which only a HIP compiler can read. Its grid is in work-items.
hipError_t hipExtModuleLaunchKernel(hipFunction_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, size_t,
                                    hipStream_t, void **, void **, hipEvent_t, hipEvent_t, uint32_t);

{_HIP_EXTRA}    CHECK(hipExtModuleLaunchKernel(kernel, $work_items, $block, $shared_memory, nullptr, nullptr, extra,
                                   nullptr, nullptr, 0));
{_HIP_WAIT}"""

HIP_COOPERATIVE_LAUNCH = rf"""// Older headers lack it.
extern "C" hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t, unsigned, unsigned, unsigned, unsigned, unsigned,
                                                       unsigned, unsigned, hipStream_t, void **);

static void launch_and_wait() {{
    void *parameters[] = {{$parameters}};
    CHECK(hipModuleLaunchCooperativeKernel(kernel, $grid, $block, $shared_memory, nullptr, parameters));
{_HIP_WAIT}"""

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
    flags='-D__HIP_PLATFORM_AMD__ -I"$(ROCM_PATH)/include" \\\n'
    '\t\t-L"$(ROCM_PATH)/lib" -Wl,-rpath,"$(ROCM_PATH)/lib" -lamdhip64',
)
# CANN's set_env.sh puts its libraries, and the driver's that they need, on LD_LIBRARY_PATH.
CANN_MAKEFILE = _MAKEFILE.format(
    home="ASCEND_HOME_PATH ?= /usr/local/Ascend/ascend-toolkit/latest",
    prerequisites=" data/kernel.o",
    flags='-L"$(ASCEND_HOME_PATH)/lib64" \\\n'
    "\t\t$(addprefix -L,$(subst :, ,$(LD_LIBRARY_PATH))) -lruntime -lascend_dump",
)
