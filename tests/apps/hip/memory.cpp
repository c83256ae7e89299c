// Uses of device memory that need no kernel of our own, chosen by name on the command line.
#include "app.h"

static void host_read() {
    volatile float *data = ramp();
    std::puts("reading");
    std::printf("%g\n", data[1]);
}

// Each step is mirrored on the host, and the two are compared.
static void fills_and_copies() {
    const size_t size = 5 << 20, pitch = 512;
    std::vector<char> expected(size), actual(size);
    for (size_t i = 0; i < size; i++)
        expected[i] = i % 251;
    char *device = allocate<char>(size), *host = expected.data();
    CHECK(hipMemcpy(device, host, size, hipMemcpyHostToDevice));
    for (size_t length : {64, 1001, 100000}) {
        CHECK(hipMemset(device + 3 * length, length % 100, length));
        std::memset(host + 3 * length, length % 100, length);
        for (size_t from : {1 << 20, (1 << 20) + 1}) {
            CHECK(hipMemcpy(device + 2 * from + 4 * length, device + from, length, hipMemcpyDeviceToDevice));
            std::memcpy(host + 2 * from + 4 * length, host + from, length);
        }
    }
    for (size_t width : {33, 64}) {
        size_t to = (3 << 20) + width * 4096, filled = to + (1 << 20);
        CHECK(hipMemcpy2D(device + to, pitch, device, 2 * pitch, width, 5, hipMemcpyDeviceToDevice));
        CHECK(hipMemset2D(device + filled, pitch, 9, width, 5));
        for (size_t row = 0; row < 5; row++) {
            std::memcpy(host + to + row * pitch, host + row * 2 * pitch, width);
            std::memset(host + filled + row * pitch, 9, width);
        }
    }
    CHECK(hipMemcpy(actual.data(), device, size, hipMemcpyDeviceToHost));
    std::puts(actual == expected ? "equal" : "different");
}

// Needs HIP 6. The memory outlives its handle, and shows at both of the addresses it is mapped to.
static void virtual_memory() {
    const size_t size = 2 << 20;
    hipMemAllocationProp properties = {};
    // HIP 6 moved the type and the location to where HIP 5's header has other fields.
    const int fields[] = {hipMemAllocationTypePinned, hipMemHandleTypeNone, hipMemLocationTypeDevice, 0};
    std::memcpy(&properties, fields, sizeof fields);
    hipMemGenericAllocationHandle_t handle;
    CHECK(hipMemCreate(&handle, size, &properties, 0));
    hipMemAccessDesc access = {{hipMemLocationTypeDevice, 0}, hipMemAccessFlagsProtReadWrite};
    void *views[2];
    for (void *&view : views) {
        CHECK(hipMemAddressReserve(&view, size, 0, nullptr, 0));
        CHECK(hipMemMap(view, size, 0, handle, 0));
        CHECK(hipMemSetAccess(view, size, &access, 1));
    }
    CHECK(hipMemRelease(handle));
    fill_ramp(static_cast<float *>(views[0]));
    print_sum(static_cast<float *>(views[1]));
    for (void *view : views) {
        CHECK(hipMemUnmap(view, size));
        CHECK(hipMemAddressFree(view, size));
    }
}

int main(int argc, char **argv) {
    return run_scenarios(argc, argv,
                         {{"host-read", host_read}, {"copies", fills_and_copies}, {"virtual", virtual_memory}});
}
