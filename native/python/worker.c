#include "python/worker.h"

#include "base/clock.h"
#include "base/recursion_guard.h"
#include "base/signals.h"
#include "loader/routes.h"
#include "python/agent.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { CAPTURE_MODE_RELAXED = 2 };
// Waking a thread takes longer than most of our calls, so each side looks for the other this long before it sleeps.
enum { SPIN_NANOSECONDS = 100000 };

struct worker {
    pthread_t thread;
    sem_t asked;
    // Not a semaphore, which before glibc 2.30 can only wait by the wall clock.
    pthread_mutex_t lock;
    pthread_cond_t answered;
    atomic_bool has_answer;
    struct worker_call call;
    atomic_bool stopping;
    int32_t (*select_device)(word, word, word, word, word, word);
    int32_t (*exchange_capture_mode)(word, word, word, word, word, word);
};

static atomic_bool refusing;
static THREAD_LOCAL bool is_exempt;

static bool wait_for_request(struct worker *worker) {
    for (uint64_t start = now(); now() - start < SPIN_NANOSECONDS; sched_yield()) {
        if (sem_trywait(&worker->asked) == 0)
            return true;
    }
    return TEMP_FAILURE_RETRY(sem_wait(&worker->asked)) == 0;
}

static void *work(void *argument) {
    struct worker *worker = argument;
    inside_shim = true;
    while (wait_for_request(worker) && !worker->stopping) {
        struct worker_call *call = &worker->call;
        const word *arguments = call->arguments;
        if (worker->select_device)
            worker->select_device(call->device, 0, 0, 0, 0, 0);
        // In any other mode our copies would fail, or end a capture that some other thread has begun.
        if (worker->exchange_capture_mode)
            worker->exchange_capture_mode((word) & (int32_t){CAPTURE_MODE_RELAXED}, 0, 0, 0, 0, 0);
        call->result =
            call->function(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]);
        pthread_mutex_lock(&worker->lock);
        worker->has_answer = true;
        pthread_mutex_unlock(&worker->lock);
        pthread_cond_signal(&worker->answered);
    }
    return NULL;
}

static struct worker *start_worker(const struct thread *thread) {
    // A thread's first call to a C++ runtime takes the loader's lock, which dlopen and dlclose hold.
    struct worker *worker = thread->in_loader && main_has_started ? NULL : calloc(1, sizeof *worker);
    if (!worker)
        return NULL;
    sem_init(&worker->asked, 0, 0);
    pthread_mutex_init(&worker->lock, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&worker->answered, &monotonic);
    if (start_thread(&worker->thread, work, worker))
        return worker;
    free(worker);
    return NULL;
}

static void stop_worker(struct worker *worker) {
    worker->stopping = true;
    sem_post(&worker->asked);
}

static bool wait_for_answer(struct worker *worker, uint64_t timeout) {
    for (uint64_t start = now(); !worker->has_answer && now() - start < SPIN_NANOSECONDS;)
        sched_yield();
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    timeout += deadline.tv_nsec;
    deadline = (struct timespec){deadline.tv_sec + timeout / 1000000000, timeout % 1000000000};
    pthread_mutex_lock(&worker->lock);
    while (!worker->has_answer && pthread_cond_timedwait(&worker->answered, &worker->lock, &deadline) == 0)
        continue;
    bool answered = worker->has_answer;
    worker->has_answer = false;
    pthread_mutex_unlock(&worker->lock);
    return answered;
}

void worker_refuse_others(void) {
    refusing = is_exempt = true;
}

bool run_on_worker(struct worker_call *call) {
    UNCANCELLABLE;
    struct thread *thread = current_thread;
    if (!thread || (refusing && !is_exempt) || (!thread->worker && !(thread->worker = start_worker(thread))))
        return false;
    struct worker *worker = thread->worker;
    bool is_hip = call->runtime == HIP;
    worker->select_device = is_hip ? RUNTIME_FUNCTION(hipSetDevice) : RUNTIME_FUNCTION(rtCtxSetCurrent);
    worker->exchange_capture_mode =
        is_hip ? RUNTIME_FUNCTION(hipThreadExchangeStreamCaptureMode) : RUNTIME_FUNCTION(rtThreadExchangeCaptureMode);
    worker->call = *call;
    sem_post(&worker->asked);
    if (!wait_for_answer(worker, call->timeout)) {
        stop_worker(worker); // and never free it: it may still answer
        pthread_detach(worker->thread);
        thread->worker = NULL;
        call->timed_out = true;
        return false;
    }
    call->result = worker->call.result;
    return true;
}

void worker_release(struct thread *thread) {
    if (!thread->worker)
        return;
    stop_worker(thread->worker);
    pthread_join(thread->worker->thread, NULL);
    free(thread->worker);
    thread->worker = NULL;
}
