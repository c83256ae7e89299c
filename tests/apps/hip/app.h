// What the HIP test programs share: checked calls, device arrays and the choice of a scenario.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <vector>

#define CHECK(call) check((call), #call)

constexpr int N = 256; // elements in an array, unless a scenario says otherwise
constexpr size_t BYTES = N * sizeof(float);

inline void check(int status, const char *call) {
    if (status) {
        std::fprintf(stderr, "%s failed with %d\n", call, status);
        std::exit(1);
    }
}

template <typename T> T *allocate(size_t count = N) {
    T *array;
    CHECK(hipMalloc(&array, count * sizeof(T)));
    return array;
}

// Writes first, first + step, first + 2 * step, ...
inline float *fill_ramp(float *array, float first = 0, float step = 1, int count = N) {
    std::vector<float> values(count);
    for (int i = 0; i < count; i++)
        values[i] = first + i * step;
    CHECK(hipMemcpy(array, values.data(), count * sizeof(float), hipMemcpyHostToDevice));
    return array;
}

inline float *ramp(float first = 0, float step = 1, int count = N) {
    return fill_ramp(allocate<float>(count), first, step, count);
}

inline void print_sum(const float *array, int count = N) {
    std::vector<float> values(count);
    CHECK(hipMemcpy(values.data(), array, count * sizeof(float), hipMemcpyDefault));
    double sum = 0;
    for (float value : values)
        sum += value;
    std::printf("sum %.10g\n", sum);
}

struct Scenario {
    const char *name;
    void (*run)();
};

// Runs the scenarios that the command line names, in its order.
inline int run_scenarios(int argc, char **argv, std::initializer_list<Scenario> scenarios) {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    for (int i = 1; i < argc; i++) {
        const Scenario *scenario = scenarios.begin();
        while (scenario != scenarios.end() && std::strcmp(scenario->name, argv[i]))
            scenario++;
        if (scenario == scenarios.end()) {
            std::fprintf(stderr, "no scenario is called %s\n", argv[i]);
            return 2;
        }
        scenario->run();
        CHECK(hipGetLastError());
    }
    return 0;
}
