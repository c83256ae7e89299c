// Launches whose memory is hard to find or to restore, chosen by name on the command line.
#include "../../../apps/hip/app.h"

#include <hip/hip_ext.h>

struct Node {
    Node *next;
    float value;
};

struct Padded {
    int n;
    float *data;
};

__device__ float *indirect;
__constant__ float factors[2];

__global__ void walk(Node *head, float *sum, Node **last) {
    for (; head; head = head->next)
        *sum += head->value, *last = head;
}

__global__ void count_up(Padded job) {
    for (int i = 0; i < job.n; i++)
        job.data[i] = i;
}

__global__ void scale_indirectly() {
    indirect[threadIdx.x] *= factors[1];
}

__global__ void measure(const char *first, const char *last, long *out) {
    out[0] = last - first;
    out[1] = (long)first % 256;
}

__global__ void step(const float *weights, float *state) {
    *state += *weights;
}

template <typename T> static T *upload(T value) {
    T *place = allocate<T>(1);
    CHECK(hipMemcpy(place, &value, sizeof value, hipMemcpyHostToDevice));
    return place;
}

static void linked_list() {
    Node *head = nullptr;
    for (float value : {1, 20, 300})
        head = upload(Node{head, value});
    walk<<<1, 1>>>(head, upload(0.0f), upload<Node *>(nullptr));
}

// The padding after n holds the upper half of an address, as a reused stack slot does. So the word is one.
static void stale_padding() {
    uintptr_t pool = (uintptr_t)allocate<char>((size_t{4} << 30) + 4096);
    uintptr_t words[] = {(pool | 0xffffffff) + 1 + N, (uintptr_t)ramp(0, 0)};
    void *arguments[] = {words};
    CHECK(hipLaunchKernel((void *)count_up, 1, 1, arguments, 0, nullptr));
}

static void variables() {
    float *data = ramp(), values[] = {0, 3};
    CHECK(hipMemcpyToSymbol(HIP_SYMBOL(indirect), &data, sizeof data));
    CHECK(hipMemcpyToSymbol(HIP_SYMBOL(factors), values, sizeof values));
    scale_indirectly<<<1, N>>>();
}

static void range() {
    char *text = allocate<char>(1000);
    measure<<<1, 1>>>(text + 77, text + 1000, allocate<long>(2));
}

static void cooperative() {
    float *weights = upload(2.0f), *state = upload(1.0f);
    void *arguments[] = {&weights, &state};
    CHECK(hipLaunchCooperativeKernel((void *)step, 1, 1, arguments, 0, nullptr));
}

static void shared_weights() {
    float *weights = allocate<float>(std::atol(std::getenv("WEIGHTS_MIB")) << 18), *state = upload(0.0f);
    fill_ramp(weights, 1);
    for (int i = std::atoi(std::getenv("STEPS")); i > 0; i--)
        step<<<1, 1>>>(weights, state);
}

// The saxpy in $MODULE on 100 elements, in blocks of 64.
template <int WORK_ITEMS> static void from_module() {
    hipModule_t module;
    hipFunction_t saxpy;
    CHECK(hipModuleLoad(&module, std::getenv("MODULE")));
    CHECK(hipModuleGetFunction(&saxpy, module, "saxpy"));
    int n = 100;
    float a = 2, *x = ramp(), *y = ramp(1, 0);
    void *parameters[] = {&n, &a, &x, &y};
    CHECK(hipExtModuleLaunchKernel(saxpy, WORK_ITEMS, 1, 1, 64, 1, 1, 0, nullptr, parameters, nullptr));
}

int main(int argc, char **argv) {
    std::initializer_list<Scenario> scenarios = {
        {"list", linked_list},        {"padding", stale_padding},
        {"variables", variables},     {"range", range},
        {"weights", shared_weights},  {"partial", from_module<100>},
        {"module", from_module<128>}, {"cooperative", cooperative},
    };
    return run_scenarios(argc, argv, scenarios) || hipDeviceSynchronize();
}
