/* Adds two vectors through a generated stub. */
#include "app.h"

uint32_t aclrtlaunch_add_custom(uint32_t blocks, aclrtStream stream, void *x, void *y, void *z, AddTiling *tiling);

int main(void) {
    aclrtStream stream;
    CHECK(aclInit(NULL));
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtCreateStream(&stream));
    void *x = fill_multiples(device_buffer(BYTES), 1), *y = fill_multiples(device_buffer(BYTES), 2);
    void *z = fill_multiples(device_buffer(BYTES), -1);
    CHECK(aclrtlaunch_add_custom(BLOCKS, stream, x, y, z, &(AddTiling){LENGTH, TILES}));
    CHECK(aclrtSynchronizeStream(stream));
    return !report_sums(z, 3);
}
