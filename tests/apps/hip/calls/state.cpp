// Prints the parts of the runtime's state that a tool's own calls could change, and uses several devices.
#include "bump.h"

#include <thread>

static void last_error() {
    Job job{1};
    for (hipStream_t stream : {hipStream_t{}, hipStreamPerThread, new_stream()}) {
        job.launch(stream);
        std::printf("after a launch %d\n", hipGetLastError());
        launch_bump(2, job.data, job.n, 1, 4096, 0, stream);
        std::printf("after a block that is too large %d\n", hipGetLastError());
    }
    // A tool that asks about this address is told of an error.
    Job stray{3, reinterpret_cast<float *>(0x7000), 0};
    stray.launch();
    std::printf("after a stray pointer %d\n", hipGetLastError());
    void *memory;
    (void)hipMalloc(&memory, size_t{1} << 46);
    std::printf("after a failed allocation %d\n", hipGetLastError());
    report("last-error", job.data);
}

static void capture_mode() {
    Job job{1};
    for (hipStreamCaptureMode wanted : {hipStreamCaptureModeThreadLocal, hipStreamCaptureModeGlobal}) {
        hipStreamCaptureMode mode = wanted;
        CHECK(hipThreadExchangeStreamCaptureMode(&mode));
        job.launch();
        CHECK(hipThreadExchangeStreamCaptureMode(&mode));
        std::printf("mode %d is %d\n", wanted, mode);
    }
    report("capture-mode", job.data);
}

// The launches of one thread are watched while another thread is in the middle of a capture.
static void capture_elsewhere() {
    Job inside{1}, outside{2};
    hipStream_t ours = new_stream();
    for (unsigned flags : {hipStreamNonBlocking, hipStreamDefault}) {
        hipStream_t theirs = new_stream(flags);
        hipGraph_t graph = capture(theirs, [&] {
            inside.launch(theirs);
            std::thread([&] {
                for (hipStream_t stream : {ours, hipStreamPerThread, flags ? nullptr : ours})
                    outside.launch(stream);
                CHECK(hipGetLastError());
            }).join();
            inside.launch(theirs);
        });
        run(instantiate(graph), theirs);
    }
    report("inside", inside.data);
    report("outside", outside.data);
}

// Each thread launches on its own stream, by both spellings, without a wait between them.
static void per_thread() {
    for (char step : {1, 2}) {
        std::thread([step] {
            Job job{step};
            job.launch(hipStreamPerThread);
            CHECK(hipLaunchKernel_spt(bump_symbol(), GRID, BLOCK, job.params, SHARED, nullptr));
            report("per-thread", job.data);
        }).join();
    }
}

static void print_device() {
    int device;
    CHECK(hipGetDevice(&device));
    std::printf("device %d\n", device);
}

// Each launch's step is its device's number plus one.
static void devices() {
    hipStream_t streams[2];
    float *data[2];
    for (int device : {0, 1}) {
        CHECK(hipSetDevice(device));
        streams[device] = new_stream();
        Job job{char(device + 1), data[device] = zeros()};
        job.launch(streams[device]);
        CHECK(job.launch(load_bump(), streams[device]));
        print_device();
    }
    Job first{1, data[0]}, second{2, data[1]};
    first.launch(streams[0]); // not the current device's stream, which HIP 7 refuses
    std::printf("on another device's stream %d\n", hipGetLastError());
    print_device();
    void *symbol = const_cast<void *>(bump_symbol());
    hipLaunchParams list[] = {{symbol, GRID, BLOCK, first.params, SHARED, streams[0]},
                              {symbol, GRID, BLOCK, second.params, SHARED, streams[1]}};
    CHECK(hipExtLaunchMultiKernelMultiDevice(list, 2, 0));
    print_device();
    for (int device : {1, 0}) {
        CHECK(hipSetDevice(device));
        report("devices", data[device]);
    }
}

// After the reset, a kernel is given a pointer from before it, which it does not use.
static void reset() {
    Job before{1, ramp(0, 0, 16 * N)}; // of a size that nothing else has, so that its address stays free
    before.launch();
    report("before", before.data);
    CHECK(hipDeviceReset());
    Job after{2}, stale{3, before.data, 0};
    after.launch();
    stale.launch();
    report("after", after.data);
}

static void valid_devices() {
    Job first{1};
    first.launch();
    int wanted = 1;
    CHECK(call("hipSetValidDevices", &wanted, 1));
    Job second{2};
    second.launch();
    print_device();
    report("valid-devices", second.data);
}

// Nothing but the event says that the first launch has finished.
static void flagged_event() {
    Job job{1}, stray{2, job.data + (1 << 28)};
    hipEvent_t event;
    CHECK(hipEventCreate(&event));
    job.launch();
    CHECK(call("hipEventRecordWithFlags", event, nullptr, 0));
    CHECK(hipEventSynchronize(event));
    stray.launch();
    std::printf("the wait gave %d\n", hipDeviceSynchronize());
}

int main(int argc, char **argv) {
    return run_scenarios(argc, argv,
                         {{"last-error", last_error},
                          {"capture-mode", capture_mode},
                          {"capture-elsewhere", capture_elsewhere},
                          {"per-thread", per_thread},
                          {"devices", devices},
                          {"valid-devices", valid_devices},
                          {"flagged-event", flagged_event},
                          {"reset", reset}});
}
