/* Eight threads launch LAUNCHES times each, with their own number and a counter as arguments. Each stores in the file
 * "progress" how many of its launches have returned. */
#include "scenario.h"
#include <stdatomic.h>
#include <sys/mman.h>

enum { THREADS = 8 };

static size_t *progress;
static atomic_size_t threads_started;
static pthread_barrier_t in_step;

static void launch_all(void) {
    prepare();
    size_t number = threads_started++, count = atol(getenv("LAUNCHES"));
    for (size_t i = 0; i < count; i++) {
        SUCCEEDS(launch((void *)number, (void *)i, NULL));
        progress[number] = i + 1;
        if ((i + 1) % (count / 4) == 0 && pthread_barrier_wait(&in_step) == PTHREAD_BARRIER_SERIAL_THREAD)
            note_memory("VmHWM");
    }
}

static void flood(void) {
    int file = open("progress", O_RDWR | O_CREAT | O_TRUNC, 0600);
    SUCCEEDS(ftruncate(file, THREADS * sizeof *progress));
    progress = mmap(NULL, THREADS * sizeof *progress, PROT_WRITE, MAP_SHARED, file, 0);
    pthread_barrier_init(&in_step, NULL, THREADS);
    in_threads(launch_all, THREADS);
}

/* Every table that threads share: code, functions, allocations, uploads, argument handles and events. */
static void churn_tables(void) {
    select_device();
    for (int i = 0; i < 20; i++) {
        aclrtBinHandle own;
        aclrtFuncHandle function;
        aclrtArgsHandle arguments;
        aclrtParamHandle parameter;
        aclrtEvent event;
        SUCCEEDS(aclrtBinaryLoadFromFile(getenv("KERNEL"), NULL, &own));
        SUCCEEDS(aclrtBinaryGetFunctionByEntry(own, 0, &function));
        void *x = filled(3), *y = filled(0);
        SUCCEEDS(aclrtKernelArgsInit(function, &arguments));
        SUCCEEDS(aclrtKernelArgsAppend(arguments, &x, sizeof x, &parameter));
        SUCCEEDS(launch_function(function, x, y, NULL));
        SUCCEEDS(aclrtCreateEvent(&event));
        SUCCEEDS(aclrtRecordEvent(event, NULL));
        SUCCEEDS(aclrtSynchronizeEvent(event));
        release(x);
        release(y);
        SUCCEEDS(aclrtBinaryUnLoad(own));
    }
}

static void churn(void) {
    in_threads(churn_tables, 4);
    in_threads(churn_tables, 4);
}

MAIN(SCENARIO(flood), SCENARIO(churn))
