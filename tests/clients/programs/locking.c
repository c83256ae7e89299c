// An extension with a lock. One function runs an operator under it, and another waits for it without releasing the GIL.
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <unistd.h>

typedef int empty_strided(int64_t, const int64_t *, const int64_t *, int32_t, int32_t, int32_t, void **);
enum { FLOAT32 = 6, CPU = 0, NO_INDEX = -1 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_locked, is_wanted;

int run_operator(empty_strided *empty, int (*zero)(void *)) {
    void *tensor;
    if (empty(1, &(int64_t){4}, &(int64_t){1}, FLOAT32, CPU, NO_INDEX, &tensor))
        return -1;
    pthread_mutex_lock(&mutex);
    is_locked = 1;
    while (!is_wanted)
        usleep(1000);
    int status = zero(tensor);
    pthread_mutex_unlock(&mutex);
    return status;
}

void wait_until_locked(void) {
    while (!is_locked)
        usleep(1000);
}

void pass_the_lock(void) {
    is_wanted = 1;
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
}
