// module CODE_OBJECT [file|data|data-ex] [params|extra]
// Loads a build of module_kernels.hip and launches saxpy once, with 256 work-items on 250 elements.
#include "app.h"

#include <fstream>
#include <iterator>
#include <string>

struct Arguments {
    int n;
    float a;
    const float *x;
    float *y;
};

static hipModule_t load(const char *path, const std::string &route) {
    // HIP may read the image again as long as the module lives.
    std::ifstream file(path, std::ios::binary);
    static const std::string image(std::istreambuf_iterator<char>(file), {});
    hipModule_t module;
    if (route == "file")
        CHECK(hipModuleLoad(&module, path));
    else if (route == "data")
        CHECK(hipModuleLoadData(&module, image.data()));
    else
        CHECK(hipModuleLoadDataEx(&module, image.data(), 0, nullptr, nullptr));
    return module;
}

int main(int argc, char **argv) {
    if (argc < 2)
        return 2;
    hipModule_t module = load(argv[1], argc > 2 ? argv[2] : "data");
    hipFunction_t saxpy;
    CHECK(hipModuleGetFunction(&saxpy, module, "saxpy"));

    Arguments arguments = {250, 2.0f, ramp(), ramp(1, 0)};
    size_t size = sizeof arguments;
    void *params[] = {&arguments.n, &arguments.a, &arguments.x, &arguments.y};
    void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &arguments, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     HIP_LAUNCH_PARAM_END};
    if (argc > 3 && !std::strcmp(argv[3], "extra"))
        CHECK(hipModuleLaunchKernel(saxpy, 4, 1, 1, 64, 1, 1, 0, nullptr, nullptr, extra));
    else
        CHECK(hipModuleLaunchKernel(saxpy, 4, 1, 1, 64, 1, 1, 0, nullptr, params, nullptr));
    print_sum(arguments.y);
    CHECK(hipModuleUnload(module));
}
