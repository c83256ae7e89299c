// A kernel traps, as a failed device assert does. The program prints what the wait returned, if it lives that long.
#include <hip/hip_runtime.h>
#include <stdio.h>

__global__ void check_index(int index, int size) {
    if (index >= size)
        __builtin_trap();
}

int main() {
    check_index<<<1, 1>>>(3, 4);
    (void)hipDeviceSynchronize();
    check_index<<<1, 1>>>(4, 4);
    printf("%d\n", hipDeviceSynchronize());
    return 1;
}
