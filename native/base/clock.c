#include "base/clock.h"

#include "base/thread.h"

#include <time.h>

static uint64_t ask_system(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

#ifdef __x86_64__
// Asking stalls the processor for longer than the rest of a record takes. So a thread that asks often adds the
// processor's ticks to the latest reading, at the rate between the latest two.
enum {
    LIFETIME = 1 << 19,         // of a reading, in ticks: about 0.2 ms
    UNDISTURBED = 1 << 9,       // a reading that took more ticks was interrupted, and could be from any of them
    LONGEST_INTERVAL = 1 << 22, // over a longer one, the system may have been suspended or have changed its rate
};

static THREAD_LOCAL struct reading {
    uint64_t time, asked_at, given_at;
    uint64_t rate; // nanoseconds in LIFETIME ticks; 0 if unknown
} latest;

__attribute__((noinline)) static uint64_t ask_again(uint64_t asked_at) {
    uint64_t time = ask_system(), given_at = __builtin_ia32_rdtsc();
    // The longest that the interval can have been, so that we lag rather than lead.
    uint64_t interval = given_at - latest.asked_at;
    if (given_at - asked_at < UNDISTURBED && interval >= LIFETIME) {
        uint64_t rate = interval < LONGEST_INTERVAL ? (time - latest.time) * LIFETIME / interval : 0;
        latest = (struct reading){time, asked_at, given_at, rate};
    }
    return time;
}

uint64_t now(void) {
    uint64_t ticks = __builtin_ia32_rdtsc(), age = ticks - latest.given_at;
    return age < LIFETIME && latest.rate ? latest.time + age * latest.rate / LIFETIME : ask_again(ticks);
}
#else
uint64_t now(void) {
    return ask_system();
}
#endif
