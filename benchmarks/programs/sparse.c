// Links to rocSPARSE, which launches one kernel when it makes a handle.
#include "check.h"

#include <hip/hip_runtime_api.h>

int rocsparse_create_handle(void **handle);

int main(void) {
    void *handle;
    CHECK(rocsparse_create_handle(&handle));
    CHECK(hipDeviceSynchronize());
}
