// What the programs in this folder share. BUMP_CODE names a file with the bundle of kernels.hip, for module calls.
#pragma once

#include "../app.h"

#include <dlfcn.h>
#include <fstream>
#include <iterator>
#include <string>

constexpr unsigned GRID = 4, BLOCK = 64, SHARED = 128, ELEMENTS = 250;
constexpr char BUMP[] = "_Z4bumpcPfi";

const void *bump_symbol();
void launch_bump(char step, float *data, int n, dim3 grid, dim3 block, size_t shared, hipStream_t stream);
void launch_misfits(float *data);
void launch_add_bias(float *data, hipStream_t stream);
void set_bias(float value);
int count_bias_uses();

inline bool has(const char *name) {
    return dlsym(RTLD_DEFAULT, name);
}

// For functions that HIP 5's headers do not declare. The arguments must have exactly the parameters' types.
template <typename... Arguments> int call(const char *name, Arguments... arguments) {
    return reinterpret_cast<int (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}

inline float *zeros() {
    return ramp(0, 0);
}

// One launch of bump, in each of the shapes that HIP takes.
struct Job {
    char step;
    float *data = zeros();
    int n = ELEMENTS;

    size_t size = offsetof(Job, n) + sizeof n;
    void *params[3] = {&step, &data, &n};
    void *extra[5] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, this, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END};
    hipKernelNodeParams node = {BLOCK, nullptr, const_cast<void *>(bump_symbol()), GRID, params, SHARED};

    void launch(hipStream_t stream = nullptr) {
        launch_bump(step, data, n, GRID, BLOCK, SHARED, stream);
    }

    int launch(hipFunction_t function, hipStream_t stream = nullptr) {
        return hipModuleLaunchKernel(function, GRID, 1, 1, BLOCK, 1, 1, SHARED, stream, params, nullptr);
    }
};

// Prints a label and what the launches added to the first element.
inline void report(const char *label, const float *data) {
    float first;
    CHECK(hipDeviceSynchronize());
    CHECK(hipMemcpy(&first, data, sizeof first, hipMemcpyDefault));
    std::printf("%s %g\n", label, first);
}

// HIP may read an image again as long as its module lives.
inline const char *read_code(const char *variable = "BUMP_CODE") {
    std::ifstream file(std::getenv(variable), std::ios::binary);
    return (new std::string(std::istreambuf_iterator<char>(file), {}))->data();
}

inline hipFunction_t bump_in(hipModule_t module) {
    hipFunction_t function;
    CHECK(hipModuleGetFunction(&function, module, BUMP));
    return function;
}

inline hipFunction_t load_bump() {
    hipModule_t module;
    CHECK(hipModuleLoadData(&module, read_code()));
    return bump_in(module);
}

inline hipStream_t new_stream(unsigned flags = hipStreamNonBlocking) {
    hipStream_t stream;
    CHECK(hipStreamCreateWithFlags(&stream, flags));
    return stream;
}

template <typename Body> hipGraph_t capture(hipStream_t stream, Body body) {
    hipGraph_t graph;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    body();
    CHECK(hipStreamEndCapture(stream, &graph));
    return graph;
}

inline hipGraphExec_t instantiate(hipGraph_t graph) {
    hipGraphExec_t executable;
    CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    return executable;
}

inline void run(hipGraphExec_t executable, hipStream_t stream) {
    CHECK(hipGraphLaunch(executable, stream));
    CHECK(hipStreamSynchronize(stream));
}
