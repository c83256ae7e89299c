// Draws from several of rocRAND's generators. Build it with -lrocrand.
#include "app.h"

#include <rocrand/rocrand.h>

int main() {
    const size_t count = 4096;
    unsigned *integers = allocate<unsigned>(count);
    float *reals = allocate<float>(count);
    for (rocrand_rng_type type : {ROCRAND_RNG_PSEUDO_XORWOW, ROCRAND_RNG_PSEUDO_MRG32K3A, ROCRAND_RNG_PSEUDO_MTGP32,
                                  ROCRAND_RNG_PSEUDO_PHILOX4_32_10, ROCRAND_RNG_QUASI_SOBOL32}) {
        rocrand_generator generator;
        CHECK(rocrand_create_generator(&generator, type));
        CHECK(rocrand_generate(generator, integers, count));
        CHECK(rocrand_generate_normal(generator, reals, count, 0.0f, 1.0f));
        CHECK(hipDeviceSynchronize());
        CHECK(rocrand_destroy_generator(generator));
        std::printf("generator %d done\n", type);
    }
}
