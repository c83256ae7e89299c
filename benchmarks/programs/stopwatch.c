// Runs a command several times, and writes the nanoseconds and the peak bytes of each run to a file. A child inherits
// its parent's peak, so a large parent such as Python cannot measure it. Usage: stopwatch REPORT RUNS COMMAND...
#include "check.h"
#include "clock.h"

#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

int main(int count, char **words, char **environment) {
    CHECK(count < 4);
    FILE *report = fopen(words[1], "we");
    CHECK(!report);
    for (long runs = atol(words[2]); runs--;) {
        pid_t child;
        int status;
        struct rusage usage;
        long start = nanoseconds();
        CHECK(posix_spawnp(&child, words[3], NULL, NULL, words + 3, environment));
        CHECK(wait4(child, &status, 0, &usage) != child);
        fprintf(report, "%ld %ld\n", nanoseconds() - start, usage.ru_maxrss * 1024);
        CHECK(status);
    }
}
