// A race between streams, for docs/case-studies.md. Any argument corrects it. Build: hipcc -g histogram.hip -o
// histogram
#include <hip/hip_runtime.h>

__global__ void count(const unsigned char *text, unsigned *bins) {
    atomicAdd(&bins[text[threadIdx.x]], 1);
}

int main(int argument_count, char **) {
    unsigned char *text, letters[32] = "streams";
    unsigned *bins;
    hipStream_t stream;
    if (hipStreamCreateWithFlags(&stream, hipStreamNonBlocking) || hipMalloc(&text, sizeof letters) ||
        hipMalloc(&bins, 1024) || hipMemcpy(text, letters, sizeof letters, hipMemcpyHostToDevice))
        return 1;
    int status = hipMemsetAsync(bins, 0, 1024, argument_count > 1 ? stream : nullptr);
    count<<<1, sizeof letters, 0, stream>>>(text, bins);
    return status || hipFree(bins);
}
