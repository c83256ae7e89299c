// Compares the shim's clock with the system's, in bursts between pauses. Prints the worst of each error, in ns.
#include "base/clock.h"

#include <stdio.h>
#include <time.h>

static long system_time(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void keep_worst(long *worst, long error) {
    *worst = error > *worst ? error : *worst;
}

int main(void) {
    long lag = 0, lead = 0, step_back = 0, previous = 0;
    for (long pause = 1000; pause < 20000000; pause += pause / 4) {
        for (int i = 0; i < 20000; i++) {
            long before = system_time(), ours = now(), after = system_time();
            keep_worst(&lag, before - ours);
            keep_worst(&lead, ours - after);
            keep_worst(&step_back, previous - ours);
            previous = ours;
        }
        nanosleep(&(struct timespec){.tv_nsec = pause}, NULL);
    }
    printf("%ld %ld %ld\n", lag, lead, step_back);
}
