/* Whoever reads the wall clock finds it an hour later right afterwards, as when NTP steps it. */
#include "scenario.h"
#include <sys/syscall.h>
#include <time.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME)
        time->tv_sec -= 3600;
    return result;
}

MAIN(SCENARIO(prepare))
