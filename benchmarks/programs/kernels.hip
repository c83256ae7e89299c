// A hundred kernels of four arguments, kernel_00 to kernel_99. Each changes the first element of its output.
#include <hip/hip_runtime.h>

#define KERNEL(name)                                                                                                   \
    extern "C" __global__ void name(unsigned *out, const unsigned *in, float scale, int count) {                       \
        *out += count;                                                                                                 \
    }
#define FIVE(stem, a, b, c, d, e) KERNEL(stem##a) KERNEL(stem##b) KERNEL(stem##c) KERNEL(stem##d) KERNEL(stem##e)
#define TEN(stem) FIVE(stem, 0, 1, 2, 3, 4) FIVE(stem, 5, 6, 7, 8, 9)

TEN(kernel_0)
TEN(kernel_1)
TEN(kernel_2)
TEN(kernel_3)
TEN(kernel_4)
TEN(kernel_5)
TEN(kernel_6)
TEN(kernel_7)
TEN(kernel_8)
TEN(kernel_9)
