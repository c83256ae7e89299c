// Small uses of HIP, chosen by name on the command line. Most print the sum of their result.
#include "app.h"
#include "scenario_kernels.h"

#include <sys/wait.h>
#include <thread>
#include <unistd.h>

constexpr int BLOCK = 64, GRID = N / BLOCK;

static hipStream_t new_stream() {
    hipStream_t stream;
    CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    return stream;
}

static volatile int *pinned_flag() {
    int *flag;
    CHECK(hipHostMalloc(&flag, sizeof *flag));
    *flag = 0;
    return flag;
}

static void double_and_print(float *data) {
    scale<<<GRID, BLOCK>>>(data, 2.0f, N);
    print_sum(data);
}

static void in_place() {
    double_and_print(ramp());
}

static void repeated() {
    float *data = ramp();
    for (int i = 0; i < 10; i++)
        scale<<<GRID, BLOCK>>>(data, 2.0f, N);
    print_sum(data);
}

static void by_value_struct() {
    Axpy job = {'t', ramp(), ramp(1, 0), 3.0f, N};
    axpy<<<GRID, BLOCK>>>(job);
    print_sum(job.y);
}

static void interior_pointer() {
    float *whole = ramp(0, 1, 4 * N);
    scale<<<GRID, BLOCK>>>(whole + N, 2.0f, N);
    print_sum(whole, 4 * N);
}

static void aliased_arguments() {
    float *both = ramp(0, 1, 2 * N);
    add<<<GRID, BLOCK>>>(both, both + N, both, N);
    print_sum(both);
}

static void pointer_table() {
    const float *rows[] = {ramp(0), ramp(1000), ramp(2000)};
    const float **table = allocate<const float *>(3);
    CHECK(hipMemcpy(table, rows, sizeof rows, hipMemcpyHostToDevice));
    float *out = ramp(0, 0);
    sum_rows<<<GRID, BLOCK>>>(table, 3, out, N);
    print_sum(out);
}

static void null_pointer() {
    float *out = ramp(0, 0);
    add<<<GRID, BLOCK>>>(ramp(), nullptr, out, N);
    print_sum(out);
}

static void device_variable() {
    float value = 5.0f, *data = ramp();
    CHECK(hipMemcpyToSymbol(HIP_SYMBOL(bias), &value, sizeof value));
    add_bias<<<GRID, BLOCK>>>(data, N);
    print_sum(data);
    int uses;
    CHECK(hipMemcpyFromSymbol(&uses, HIP_SYMBOL(bias_uses), sizeof uses));
    std::printf("uses %d\n", uses);
}

// As a framework does: tensors at the start, the middle and the very end of one 2 GiB segment.
static void pooled_tensors() {
    size_t count = (size_t{2} << 30) / sizeof(float);
    float *pool = allocate<float>(count), *out = pool + count - N;
    add<<<GRID, BLOCK>>>(fill_ramp(pool), fill_ramp(pool + count / 2, 1000), out, N);
    print_sum(out);
}

static void shared_memory() {
    float *sums = ramp(0, 0, GRID);
    block_sums<<<GRID, BLOCK, BLOCK * sizeof(float)>>>(ramp(), sums);
    print_sum(sums, GRID);
}

static void grid_3d() {
    float *out = ramp(0, 0, 24 * 16);
    number<<<dim3(2, 3, 4), dim3(4, 2, 2)>>>(-1, 0.5, 300, out);
    print_sum(out, 24 * 16);
}

static void no_arguments() {
    nothing<<<1, 1>>>();
    CHECK(hipDeviceSynchronize());
    std::puts("done");
}

// When scale is launched, its input has not arrived: the stream is held up for 0.2 s, and then copies it.
static void earlier_work() {
    float *source = ramp(), *data = ramp(0, 0);
    hipStream_t stream = new_stream();
    volatile int *flag = pinned_flag();
    std::thread release([flag] {
        usleep(200000);
        *flag = 1;
    });
    wait_for<<<1, 1, 0, stream>>>(flag);
    CHECK(hipMemcpyAsync(data, source, BYTES, hipMemcpyDeviceToDevice, stream));
    scale<<<GRID, BLOCK, 0, stream>>>(data, 2.0f, N);
    CHECK(hipStreamSynchronize(stream));
    release.join();
    print_sum(data);
}

// The stream moves only after the launches have returned, so waiting inside one of them never ends.
static void blocked_stream() {
    float *data = ramp();
    hipStream_t stream = new_stream();
    volatile int *flag = pinned_flag();
    wait_for<<<1, 1, 0, stream>>>(flag);
    scale<<<GRID, BLOCK, 0, stream>>>(data, 2.0f, N);
    print_sum(data);
    *flag = 1;
    CHECK(hipStreamSynchronize(stream));
    print_sum(data);
}

// Copies on another stream without waiting, and then again after a wait.
static void forgotten_wait() {
    float *data = ramp();
    print_sum(data);
    hipStream_t stream = new_stream();
    scale<<<GRID, BLOCK, 0, stream>>>(data, 2.0f, N);
    print_sum(data);
    CHECK(hipStreamSynchronize(stream));
    print_sum(data);
}

static void graph() {
    float *data = ramp(), *ones = ramp(1, 0);
    hipStream_t stream = new_stream();
    hipGraph_t captured;
    hipGraphExec_t executable;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    scale<<<GRID, BLOCK, 0, stream>>>(data, 2.0f, N);
    add<<<GRID, BLOCK, 0, stream>>>(data, ones, data, N);
    CHECK(hipStreamEndCapture(stream, &captured));
    CHECK(hipGraphInstantiate(&executable, captured, nullptr, nullptr, 0));
    for (int i = 0; i < 3; i++)
        CHECK(hipGraphLaunch(executable, stream));
    CHECK(hipStreamSynchronize(stream));
    print_sum(data);
}

// Four threads with 50 launches each. Thread t adds t + 1 each time.
static void threads() {
    float *totals = ramp(0, 0, 4 * N);
    std::thread workers[4];
    for (int t = 0; t < 4; t++) {
        workers[t] = std::thread([total = totals + t * N, step = ramp(t + 1, 0)] {
            hipStream_t stream = new_stream();
            for (int i = 0; i < 50; i++)
                add<<<GRID, BLOCK, 0, stream>>>(total, step, total, N);
            CHECK(hipStreamSynchronize(stream));
        });
    }
    for (std::thread &worker : workers)
        worker.join();
    print_sum(totals, 4 * N);
}

static void two_devices() {
    for (int device = 0; device < 2; device++) {
        CHECK(hipSetDevice(device));
        double_and_print(ramp(1000 * device));
    }
}

// Managed, pinned and registered memory, each read directly by the host.
static void host_memory() {
    alignas(4096) static float registered[N];
    float *managed, *pinned, *registered_on_device;
    CHECK(hipMallocManaged(&managed, BYTES));
    CHECK(hipHostMalloc(&pinned, BYTES));
    CHECK(hipHostRegister(registered, BYTES, hipHostRegisterMapped));
    CHECK(hipHostGetDevicePointer((void **)&registered_on_device, registered, 0));
    for (int i = 0; i < N; i++)
        pinned[i] = 1, registered[i] = i;
    add<<<GRID, BLOCK>>>(pinned, registered_on_device, managed, N);
    CHECK(hipDeviceSynchronize());
    CHECK(hipHostUnregister(registered));
    std::printf("last %g\n", managed[N - 1]);
}

// The child ends, exit handlers and all, while the parent's kernel is still running.
static void forked() {
    float *data = ramp();
    volatile int *flag = pinned_flag();
    wait_for<<<1, 1>>>(flag);
    if (fork() == 0)
        std::exit(0);
    int status;
    wait(&status);
    std::printf("child %d\n", status);
    *flag = 1;
    double_and_print(data);
}

// The second launch divides 0 by 0 at index 7, and the third passes the NaN on.
static void not_a_number() {
    float *data = ramp(-7), *out = ramp(0, 0);
    scale<<<GRID, BLOCK>>>(data, 2.0f, N);
    divide<<<GRID, BLOCK>>>(data, data, out, N);
    scale<<<GRID, BLOCK>>>(out, 2.0f, N);
    CHECK(hipDeviceSynchronize());
    std::puts("done");
}

// Between two sound launches, store_at writes to target[index].
static void store_between_launches(float *data, float *target, long index) {
    std::fprintf(stderr, "storing at %p\n", (void *)(target + index));
    scale<<<GRID, BLOCK>>>(data, 2.0f, N);
    store_at<<<1, 1>>>(target, index, 7.0f);
    double_and_print(data);
}

static void small_overrun() {
    float *data = ramp();
    store_between_launches(data, data, N + 2);
}

static void far_overrun() {
    float *data = ramp();
    store_between_launches(data, data, 1100); // in the page after the allocation's
}

static void use_after_free() {
    float *data = ramp(), *freed = allocate<float>(100 * N);
    CHECK(hipFree(freed));
    store_between_launches(data, freed, 0);
}

static void host_pointer() {
    store_between_launches(ramp(), new float[N], 0);
}

static void wrong_device() {
    float *remote = ramp();
    CHECK(hipSetDevice(1));
    store_between_launches(ramp(), remote, 0);
}

int main(int argc, char **argv) {
    std::initializer_list<Scenario> scenarios = {
        {"in-place", in_place},
        {"repeated", repeated},
        {"struct", by_value_struct},
        {"interior", interior_pointer},
        {"aliased", aliased_arguments},
        {"table", pointer_table},
        {"null", null_pointer},
        {"variable", device_variable},
        {"pool", pooled_tensors},
        {"shared-memory", shared_memory},
        {"grid-3d", grid_3d},
        {"no-arguments", no_arguments},
        {"earlier-work", earlier_work},
        {"blocked", blocked_stream},
        {"forgotten-wait", forgotten_wait},
        {"graph", graph},
        {"threads", threads},
        {"two-devices", two_devices},
        {"host-memory", host_memory},
        {"fork", forked},
        {"nan", not_a_number},
        {"overrun", small_overrun},
        {"fault", far_overrun},
        {"use-after-free", use_after_free},
        {"host-pointer", host_pointer},
        {"wrong-device", wrong_device},
    };
    return run_scenarios(argc, argv, scenarios);
}
