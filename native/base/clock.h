// CLOCK_MONOTONIC, in nanoseconds.
#pragma once

#include <stdint.h>

// It never goes back within a thread, and may lag the system's clock by a fraction of a microsecond.
uint64_t now(void);
