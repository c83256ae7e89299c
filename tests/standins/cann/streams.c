/* Each stream has a thread that runs its tasks in order. It holds a task back until somebody waits for it, or for
 * NPU_DELAY_MS, so that code which forgets to wait reads stale data every time instead of now and then. */
#include "standin.h"
#include <signal.h>
#include <time.h>
#include <unistd.h>

enum { QUEUE_DEPTH = 2048 };

struct stream *streams;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static __thread struct {
    uint32_t task, stream, thread;
} last;

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void wait_until(double deadline) {
    struct timespec time = {deadline, (deadline - (time_t)deadline) * 1e9};
    pthread_cond_timedwait(&changed, &lock, &time);
}

static void *work(void *argument) {
    struct stream *stream = argument;
    double delay = setting("NPU_DELAY_MS", 500) * 1e-3;
    LOCKED;
    while (stream->first || object_is(stream, STREAM)) {
        struct task *task = stream->first;
        if (!task) {
            pthread_cond_wait(&changed, &lock);
        } else if (stream->finished >= stream->wanted && now() < task->submitted + delay) {
            wait_until(task->submitted + delay);
        } else {
            pthread_mutex_unlock(&lock);
            task->run(task, stream);
            pthread_mutex_lock(&lock);
            stream->first = task->next;
            free(task);
            stream->finished++;
            pthread_cond_broadcast(&changed);
        }
    }
    return NULL;
}

static void start_worker(struct stream *stream) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, stream))
        abort();
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    stream->has_worker = true;
}

struct stream *stream_new(struct context *context, uint32_t flags) {
    static uint32_t next_id = 2;
    struct stream *stream = object_new(STREAM, sizeof *stream);
    stream->context = context;
    stream->flags = flags;
    stream->id = next_id++;
    stream->next = streams;
    return streams = stream;
}

/* Any context may wait for a stream; only its own may give it work. */
static int resolve_to_wait(void *handle, struct stream **stream) {
    REQUIRE(current, NO_CONTEXT);
    *stream = handle ?: current->default_stream;
    return object_check(*stream, STREAM);
}

int stream_resolve(void *handle, struct stream **stream) {
    TRY(resolve_to_wait(handle, stream));
    REQUIRE((*stream)->context == current, OTHER_CONTEXT);
    return 0;
}

void stream_number(struct stream *stream, struct task *task) {
    task->thread = last.thread = last.thread ?: (uint32_t)gettid();
    task->id = last.task = stream->next_task_id++;
    task->stream_id = last.stream = stream->id;
}

void stream_submit(struct stream *stream, const struct task *original) {
    struct task *task = malloc(sizeof *task);
    *task = *original;
    task->next = NULL;
    if (!task->stream_id)
        stream_number(stream, task);
    if (stream->model || stream->updating) {
        graph_add(stream, task);
        free(task);
        return;
    }
    task->submitted = now();
    *(stream->first ? &stream->last->next : &stream->first) = task;
    stream->last = task;
    stream->submitted++;
    if (!stream->has_worker)
        start_worker(stream);
    if (stream->first == task)
        pthread_cond_broadcast(&changed);
    if (stream->submitted - stream->finished > QUEUE_DEPTH)
        stream_wait(stream, stream->submitted - QUEUE_DEPTH / 2, -1);
}

bool stream_wait(struct stream *stream, uint64_t count, int32_t timeout) {
    if (count > stream->wanted) {
        stream->wanted = count;
        pthread_cond_broadcast(&changed);
    }
    double deadline = now() + (timeout < 0 ? 1e6 : timeout * 1e-3);
    while (stream->finished < count && now() < deadline)
        wait_until(deadline);
    return stream->finished >= count;
}

/* A fault is reported once, to whoever synchronises first. */
int stream_synchronize(struct stream *stream, int32_t timeout) {
    REQUIRE(timeout == -1 || timeout > 0, INVALID);
    REQUIRE(!is_capturing(stream), STREAM_CAPTURED);
    if (stream->flags & (RT_STREAM_PERSISTENT | RT_STREAM_AICPU))
        return 0;
    REQUIRE(stream_wait(stream, stream->submitted, timeout), STREAM_TIMEOUT);
    int error = stream->error;
    stream->error = 0;
    return error ? fail(error) : 0;
}

static int create(void **stream, uint32_t flags) {
    LOCKED;
    REQUIRE(stream, INVALID);
    REQUIRE(current, NO_CONTEXT);
    *stream = stream_new(current, flags);
    return 0;
}

int rtStreamCreate(void **stream, int32_t) {
    return create(stream, 0);
}

int rtStreamCreateWithFlags(void **stream, int32_t, uint32_t flags) {
    return create(stream, flags);
}

/* The stream stays in the list and its handle is not reused, because events and its worker still refer to it. */
int rtStreamDestroy(void *handle) {
    LOCKED;
    struct stream *stream;
    REQUIRE(handle, INVALID);
    TRY(stream_resolve(handle, &stream));
    REQUIRE(!is_capturing(stream), STREAM_CAPTURED);
    stream_wait(stream, stream->submitted, -1);
    stream->object.magic = 0;
    stream->error = 0;
    pthread_cond_broadcast(&changed);
    return 0;
}

int rtStreamQuery(void *handle) {
    LOCKED;
    struct stream *stream;
    TRY(resolve_to_wait(handle, &stream));
    REQUIRE(!is_capturing(stream), STREAM_CAPTURED);
    return stream_wait(stream, stream->submitted, 0) ? 0 : STREAM_BUSY; /* which leaves no last error */
}

static int synchronize(void *handle, int32_t timeout) {
    LOCKED;
    struct stream *stream;
    return resolve_to_wait(handle, &stream) ?: stream_synchronize(stream, timeout);
}

int rtStreamSynchronize(void *stream) {
    return synchronize(stream, -1);
}

int rtStreamSynchronizeWithTimeout(void *stream, int32_t timeout) {
    return synchronize(stream, timeout);
}

int rtsStreamSynchronize(void *stream, int32_t timeout) {
    return timeout == -1 ? rtStreamSynchronize(stream) : rtStreamSynchronizeWithTimeout(stream, timeout);
}

static int synchronize_device(int32_t timeout) {
    LOCKED;
    REQUIRE(current, NO_CONTEXT);
    for (struct stream *stream = streams; stream; stream = stream->next)
        REQUIRE(stream->context != current || !is_capturing(stream), STREAM_CAPTURED);
    int error = 0;
    for (struct stream *stream = streams; stream; stream = stream->next)
        if (stream->context == current)
            error = stream_synchronize(stream, timeout) ?: error;
    return error;
}

int rtDeviceSynchronize(void) {
    return synchronize_device(-1);
}

int rtDeviceSynchronizeWithTimeout(int32_t timeout) {
    return synchronize_device(timeout);
}

static int find_attribute(void *handle, int id, uint32_t (**attribute)[4]) {
    struct stream *stream;
    TRY(resolve_to_wait(handle, &stream));
    REQUIRE(id >= 1 && id <= STREAM_ATTRIBUTES, INVALID);
    *attribute = &stream->attributes[id - 1];
    return 0;
}

int rtsStreamSetAttribute(void *stream, int id, const uint32_t value[4]) {
    uint32_t(*attribute)[4];
    TRY(find_attribute(stream, id, &attribute));
    memcpy(attribute, value, sizeof *attribute);
    return 0;
}

int rtsStreamGetAttribute(void *stream, int id, uint32_t value[4]) {
    uint32_t(*attribute)[4];
    TRY(find_attribute(stream, id, &attribute));
    memcpy(value, attribute, sizeof *attribute);
    return 0;
}

int rtGetStreamId(void *handle, int32_t *id) {
    REQUIRE(id, INVALID);
    REQUIRE(handle || current, NO_CONTEXT);
    struct stream *stream = handle ?: current->default_stream;
    TRY(object_check(stream, STREAM));
    *id = stream->id;
    return 0;
}

int rtsStreamGetId(void *stream, int32_t *id) {
    return rtGetStreamId(stream, id);
}

int rtGetTaskIdAndStreamID(uint32_t *task, uint32_t *stream) {
    REQUIRE(task && stream, INVALID);
    *task = last.task;
    *stream = last.stream;
    return 0;
}

int rtsGetThreadLastTaskId(uint32_t *task) {
    REQUIRE(task, INVALID);
    *task = last.task;
    return 0;
}

static void before_fork(void) {
    pthread_mutex_lock(&lock);
}

static void after_fork_in_parent(void) {
    pthread_mutex_unlock(&lock);
}

/* The parent's tasks and workers stay with the parent. */
static void after_fork_in_child(void) {
    for (struct stream *stream = streams; stream; stream = stream->next) {
        stream->first = NULL;
        stream->finished = stream->submitted;
        stream->has_worker = false;
    }
    last.thread = 0;
    pthread_cond_init(&changed, NULL);
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

__attribute__((destructor)) static void finish_tasks(void) {
    LOCKED;
    for (struct stream *stream = streams; stream; stream = stream->next)
        stream_wait(stream, stream->submitted, 500);
}
