#pragma once

#include <time.h>

// Times are integers, because a tracer may damage floating-point registers: with a Python script, uftrace 0.13 changes
// the `double` arguments and results of library calls.
static inline long nanoseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}
