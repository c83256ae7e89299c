// The loop that every tracer is measured on. It prints the nanoseconds that the quickest batch took.
// Usage: loop BUNDLE BATCHES BATCH_SIZE THREADS BUSY_KERNELS REGISTERED_KERNELS ALLOCATIONS
#include "check.h"
#include "clock.h"

#include <fcntl.h>
#include <hip/hip_runtime_api.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

void *__hipRegisterFatBinary(void *wrapper);
void __hipRegisterFunction(void *binary, const void *stub, char *function, const char *name, unsigned thread_limit,
                           void *, void *, void *, void *, void *);

enum { NAME_COUNT = 100, STUB_SIZE = 112, ALLOCATION_SIZE = 4096 };

static long batches, batch_size, thread_count, busy_count, registered_count, allocation_count;
static const void *busy[NAME_COUNT];
static void **allocations;
static long quickest = LONG_MAX;

// As the constructor that hipcc writes does.
static void register_kernels(const char *path) {
    static struct {
        unsigned magic, version;
        void *bundle, *unused;
    } wrapper = {0x48495046, 1};
    static char names[NAME_COUNT][16];
    int file = open(path, O_RDONLY);
    wrapper.bundle = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
    CHECK(wrapper.bundle == MAP_FAILED);
    void *binary = __hipRegisterFatBinary(&wrapper);
    char *stubs = malloc(registered_count * STUB_SIZE);
    for (long i = 0; i < registered_count; i++) {
        int number = i * busy_count / registered_count;
        sprintf(names[number], "kernel_%02d", number);
        busy[number] = stubs + i * STUB_SIZE;
        __hipRegisterFunction(binary, busy[number], names[number], names[number], -1, NULL, NULL, NULL, NULL, NULL);
    }
}

// Spins, since waking a sleeping thread would take a good part of a batch.
static void meet_other_threads(long *meetings) {
    static atomic_long arrivals;
    arrivals++;
    for (++*meetings; arrivals < *meetings * thread_count;)
        sched_yield();
}

// A batch lasts until every thread has ended it, so threads that take turns show as slow.
static void *launch_batches(void *keeps_time) {
    long meetings = 0, kernel = 0, allocation = 0;
    for (long batch = 0; batch < batches; batch++) {
        long start = nanoseconds();
        meet_other_threads(&meetings);
        for (int count = 0; count < batch_size; count++) {
            void *out = allocations[allocation], *in = allocations[0];
            float scale = 2;
            void *arguments[] = {&out, &in, &scale, &count};
            CHECK(hipLaunchKernel(busy[kernel], (dim3){4, 1, 1}, (dim3){64, 1, 1}, arguments, 0, NULL));
            kernel = kernel + 1 < busy_count ? kernel + 1 : 0;
            allocation = allocation + 1 < allocation_count ? allocation + 1 : 0;
        }
        meet_other_threads(&meetings);
        long elapsed = nanoseconds() - start;
        if (keeps_time && elapsed < quickest)
            quickest = elapsed;
        CHECK(hipDeviceSynchronize());
    }
    return NULL;
}

int main(int count, char **words) {
    long *settings[] = {&batches, &batch_size, &thread_count, &busy_count, &registered_count, &allocation_count};
    CHECK(count != 8);
    for (int i = 2; i < count; i++)
        *settings[i - 2] = atol(words[i]);
    register_kernels(words[1]);
    allocations = calloc(allocation_count, sizeof *allocations);
    for (long i = 0; i < allocation_count; i++)
        CHECK(hipMalloc(&allocations[i], ALLOCATION_SIZE));

    pthread_t threads[thread_count];
    for (long i = 0; i < thread_count; i++)
        CHECK(pthread_create(&threads[i], NULL, launch_batches, i ? NULL : &quickest));
    for (long i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", quickest);
}
