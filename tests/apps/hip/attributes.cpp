// attributes CODE cooperative|cluster: launches saxpy with that attribute, and prints the call's status.
#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstring>

int main(int, char **argv) {
    hipModule_t module;
    hipFunction_t function;
    float *x, a = 2;
    int n = 128;
    if (hipModuleLoad(&module, argv[1]) || hipModuleGetFunction(&function, module, "saxpy") ||
        hipMalloc((void **)&x, 4 * n) || hipMemset(x, 63, 4 * n))
        return 1;
    hipLaunchAttribute attributes[2] = {};
    attributes[0].id = hipLaunchAttributeCooperative;
    attributes[0].value.cooperative = !std::strcmp(argv[2], "cooperative");
    const unsigned cluster_dimension = 4, cluster[] = {2, 1, 1}; // the id is newer than these headers
    attributes[1].id = hipLaunchAttributeID(cluster_dimension);
    std::memcpy(attributes[1].value.pad, cluster, sizeof cluster);
    HIP_LAUNCH_CONFIG config = {2, 1, 1, 64, 1, 1, 0, nullptr, attributes, attributes[0].value.cooperative ? 1u : 2u};
    void *parameters[] = {&n, &a, &x, &x};
    std::printf("%d\n", hipDrvLaunchKernelEx(&config, function, parameters, nullptr));
    return hipDeviceSynchronize();
}
