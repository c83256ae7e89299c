// Kernels that PyTorch programs launch by themselves, as an extension does. Python calls them through ctypes.
#include <hip/hip_runtime.h>

__global__ void stamp(float *out, int count, float value) {
    if (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count)
        out[i] = value;
}

__global__ void stamp_range(float *begin, float *end) {
    if (begin + threadIdx.x < end)
        begin[threadIdx.x] = 1;
}

extern "C" void launch_stamp(float *out, int count, float value) {
    stamp<<<count / 64 + 1, 64>>>(out, count, value);
}

extern "C" void launch_stamp_range(float *begin, float *end) {
    stamp_range<<<1, 128>>>(begin, end);
}

extern "C" void *allocate(int size) {
    void *address = nullptr;
    return hipMalloc(&address, size) == hipSuccess ? address : nullptr;
}

extern "C" int begin_capture(hipStream_t stream) {
    return hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal);
}

extern "C" hipGraphExec_t end_capture(hipStream_t stream) {
    hipGraph_t graph;
    hipGraphExec_t ready;
    return hipStreamEndCapture(stream, &graph) || hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0) ? nullptr
                                                                                                          : ready;
}

extern "C" int run_graph(hipGraphExec_t graph, hipStream_t stream) {
    return hipGraphLaunch(graph, stream) || hipStreamSynchronize(stream);
}
