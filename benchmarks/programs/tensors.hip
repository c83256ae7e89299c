// A kernel with one output and two inputs, which takes no time.
#include <hip/hip_runtime.h>

__global__ void combine(short *out, const short *a, const short *b) {
    *out = *a + *b + 1;
}
