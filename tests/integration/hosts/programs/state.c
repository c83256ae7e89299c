/* Scenarios that change or show what belongs to the process: signals, descriptors, the environment, its ending. */
#include "scenario.h"
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <locale.h>
#include <signal.h>
#include <sys/resource.h>

static void show_state(void) {
    sigset_t blocked, pending;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    sigpending(&pending);
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        printf("%d%d%d ", action.sa_handler != SIG_DFL, sigismember(&blocked, number), sigismember(&pending, number));
    }
    printf("\nlocale %s, PYTHONHOME %s, OPENBLAS_NUM_THREADS %s, descriptors", setlocale(LC_ALL, NULL),
           getenv("PYTHONHOME") ?: "unset", getenv("OPENBLAS_NUM_THREADS") ?: "unset");
    DIR *descriptors = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(descriptors));)
        printf(" %s", entry->d_name);
    closedir(descriptors);
    printf("\n");
}

static void keep_errno(void) {
    prepare();
    void *x = filled(3), *y = filled(0);
    errno = 77;
    int status = launch(x, y, NULL);
    printf("status %d, errno %d\n", status, errno);
    download((float[LENGTH]){0}, y);
}

/* As gfortran -ffpe-trap does, in the hunt for a NaN. */
static void trap_floating_point(void) {
    feclearexcept(FE_ALL_EXCEPT);
    feraiseexcept(FE_UNDERFLOW);
    fesetround(FE_UPWARD);
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    add();
    printf("traps %x, rounding %x, flags %x\n", fegetexcept(), fegetround(), fetestexcept(FE_ALL_EXCEPT & ~FE_INEXACT));
    fesetenv(FE_DFL_ENV);
}

static void churn_environment(void) {
    for (int i = 0; i < 300; i++) {
        char name[32];
        snprintf(name, sizeof name, "LATER_%d", i);
        setenv(name, "set", 1);
    }
}

/* More than glibc keeps inside a thread's descriptor. */
static void use_keys(void) {
    pthread_key_t keys[40];
    for (size_t i = 0; i < 40; i++) {
        SUCCEEDS(pthread_key_create(&keys[i], NULL));
        pthread_setspecific(keys[i], &keys[i]);
    }
    add();
    for (size_t i = 0; i < 40; i++)
        REQUIRE(pthread_getspecific(keys[i]) == &keys[i]);
}

static void move_away(void) {
    SUCCEEDS(chdir("/"));
}

/* As a daemon does. Whatever the file holds in the end, the program must have written. */
static void reuse_descriptors(void) {
    for (int descriptor = 3; descriptor < 1024; descriptor++)
        close(descriptor);
    int file = open("own", O_RDWR | O_CREAT | O_TRUNC, 0600);
    add();
    printf("descriptor %d has %ld bytes\n", file, lseek(file, 0, SEEK_END));
}

static void close_input_and_errors(void) {
    close(STDIN_FILENO);
    close(STDERR_FILENO);
}

static void break_error_pipe(void) {
    int ends[2];
    SUCCEEDS(pipe(ends));
    close(ends[0]);
    dup2(ends[1], STDERR_FILENO);
}

static void limit_file_size(void) {
    rlim_t limit = atol(getenv("FILE_SIZE_LIMIT"));
    SUCCEEDS(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, limit}));
}

static void run_command(void) {
    SUCCEEDS(system(getenv("COMMAND")));
}

static void open_library(void) {
    REQUIRE(dlopen(getenv("LIBRARY"), RTLD_NOW) != NULL);
}

static void add_at_exit(void) {
    atexit(add);
}

/* A handler may run anywhere, as a profiler's does, and our waits must survive being interrupted. */
static void ignore_tick(int) {}

static void tick(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore_tick}, NULL);
    ualarm(500, 500);
}

MAIN(SCENARIO(show_state), SCENARIO(keep_errno), SCENARIO(trap_floating_point), SCENARIO(churn_environment),
     SCENARIO(use_keys), SCENARIO(move_away), SCENARIO(reuse_descriptors), SCENARIO(close_input_and_errors),
     SCENARIO(break_error_pipe), SCENARIO(limit_file_size), SCENARIO(run_command), SCENARIO(open_library),
     SCENARIO(add_at_exit), SCENARIO(tick))
