// One rocblas_sgemm, C = A x B, of square matrices of ones.
//   sgemm         a correct call
//   sgemm nan     A holds a NaN
//   sgemm freed   A is freed before the call
// The stand-in does not run rocBLAS's kernels, so C keeps its zeros there.
#include <hip/hip_runtime_api.h>
#include <rocblas/rocblas.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) succeed_or_exit(#call, (call))

enum { ORDER = 256, ELEMENTS = ORDER * ORDER, NAN_INDEX = 7 };

static void succeed_or_exit(const char *call, int status) {
    if (status == 0)
        return;
    fprintf(stderr, "sgemm: %s returned %d\n", call, status);
    exit(1);
}

static float *matrix_of(float value) {
    static float values[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++)
        values[i] = value;
    float *matrix;
    CHECK(hipMalloc((void **)&matrix, sizeof values));
    CHECK(hipMemcpy(matrix, values, sizeof values, hipMemcpyHostToDevice));
    return matrix;
}

int main(int argc, char **argv) {
    int with_nan = argc == 2 && !strcmp(argv[1], "nan"), with_freed = argc == 2 && !strcmp(argv[1], "freed");
    if (argc > 1 && !with_nan && !with_freed) {
        fputs("usage: sgemm [nan | freed]\n", stderr);
        return 2;
    }
    rocblas_handle blas;
    CHECK(rocblas_create_handle(&blas));
    float *a = matrix_of(1), *b = matrix_of(1), *c = matrix_of(0);
    if (with_nan)
        CHECK(hipMemcpy(a + NAN_INDEX, &(float){NAN}, sizeof(float), hipMemcpyHostToDevice));
    if (with_freed)
        CHECK(hipFree(a));

    const float alpha = 1, beta = 0;
    const rocblas_operation as_is = rocblas_operation_none;
    CHECK(rocblas_sgemm(blas, as_is, as_is, ORDER, ORDER, ORDER, &alpha, a, ORDER, b, ORDER, &beta, c, ORDER));
    CHECK(hipDeviceSynchronize());
    CHECK(rocblas_destroy_handle(blas));
    puts("sgemm: done");
}
