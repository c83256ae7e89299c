/* A model is a list of tasks, filled by a capture or through a bound stream. It keeps its argument blocks for ever. */
#include "standin.h"
#include <unistd.h>

enum { GLOBAL, THREAD_LOCAL, RELAXED };

/* A run of a model's tasks that can be replaced, one for one, by launching again. */
struct group {
    struct object object;
    struct task *first, *next_to_replace;
    uint32_t count, replaced;
};

static __thread int thread_mode = GLOBAL;

bool is_capturing(const struct stream *stream) {
    return stream->model && stream->model->origin;
}

bool capture_bars_copies(void) {
    for (struct stream *stream = streams; stream && thread_mode != RELAXED; stream = stream->next) {
        if (stream->context != current || !is_capturing(stream) || stream->model->mode == RELAXED)
            continue;
        if (pthread_equal(stream->model->thread, pthread_self()))
            return true;
        if (thread_mode == GLOBAL && stream->model->mode == GLOBAL)
            return true;
    }
    return false;
}

static void replace_next(struct group *group, const struct task *task) {
    if (group->replaced++ >= group->count)
        return;
    struct task *node = group->next_to_replace;
    group->next_to_replace = node->next;
    *node = *task;
    node->next = group->next_to_replace;
}

void graph_add(struct stream *stream, const struct task *task) {
    if (stream->updating) {
        replace_next(stream->group, task);
        return;
    }
    struct model *model = stream->model;
    struct task *node = malloc(sizeof *node);
    *node = *task;
    *(model->first ? &model->last->next : &model->first) = node;
    model->last = node;
    if (stream->group && !stream->group->count++)
        stream->group->first = node;
}

int rtStreamBeginCapture(void *handle, int mode) {
    LOCKED;
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    REQUIRE(handle && mode >= GLOBAL && mode <= RELAXED, INVALID);
    REQUIRE(!stream->model, STREAM_CAPTURED);
    struct model *model = stream->model = object_new(MODEL, sizeof *model);
    model->origin = stream;
    model->mode = mode;
    model->thread = pthread_self();
    return 0;
}

static void detach_streams(struct model *model) {
    model->origin = NULL;
    for (struct stream *stream = streams; stream; stream = stream->next)
        if (stream->model == model)
            stream->model = NULL;
}

int rtStreamEndCapture(void *handle, void **result) {
    LOCKED;
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    struct model *model = stream->model;
    REQUIRE(result, INVALID);
    REQUIRE(model && model->origin == stream, NOT_CAPTURED);
    REQUIRE(model->mode == RELAXED || pthread_equal(model->thread, pthread_self()), WRONG_THREAD);
    detach_streams(model);
    *result = model;
    return 0;
}

int rtStreamGetCaptureInfo(void *handle, int *status, void **model) {
    LOCKED;
    struct stream *stream;
    REQUIRE(handle, INVALID);
    TRY(stream_resolve(handle, &stream));
    if (status)
        *status = is_capturing(stream);
    if (model)
        *model = is_capturing(stream) ? stream->model : NULL;
    return 0;
}

int rtThreadExchangeCaptureMode(int *mode) {
    REQUIRE(mode && *mode >= GLOBAL && *mode <= RELAXED, INVALID);
    int before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return 0;
}

int rtModelCreate(void **model, uint32_t) {
    LOCKED;
    REQUIRE(model, INVALID);
    REQUIRE(current, NO_CONTEXT);
    *model = object_new(MODEL, sizeof(struct model));
    return 0;
}

int rtsModelCreate(void **model, uint32_t flags) {
    return rtModelCreate(model, flags);
}

static int set_binding(void *model, void *handle, bool bound) {
    LOCKED;
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    TRY(object_check(model, MODEL));
    REQUIRE(!is_capturing(stream), STREAM_CAPTURED);
    stream->model = bound ? model : NULL;
    return 0;
}

int rtModelBindStream(void *model, void *stream, uint32_t) {
    return set_binding(model, stream, true);
}

int rtsModelBindStream(void *model, void *stream, uint32_t) {
    REQUIRE(stream && ((struct stream *)stream)->flags & RT_STREAM_PERSISTENT, INVALID);
    return set_binding(model, stream, true);
}

int rtModelUnbindStream(void *model, void *stream) {
    return set_binding(model, stream, false);
}

int rtsModelUnbindStream(void *model, void *stream) {
    return rtModelUnbindStream(model, stream);
}

int rtEndGraph(void *model, void *) {
    return object_check(model, MODEL);
}

int rtModelLoadComplete(void *model) {
    return object_check(model, MODEL);
}

static int execute(const char *call, struct model *model, void *handle) {
    LOCKED;
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    TRY(object_check(model, MODEL));
    REQUIRE(!is_capturing(stream), STREAM_CAPTURED);
    REQUIRE(!stream->model && !model->origin, INVALID);
    for (struct task *node = model->first; node; node = node->next) {
        struct task task = *node; /* with the task and stream ids that it was captured under */
        task.call = call;
        task.index = next_log_index();
        task.stream_handle = handle;
        task.model = model;
        task.logged = task.captured = task.update = false;
        stream_submit(stream, &task);
    }
    return 0;
}

int rtModelExecute(void *model, void *stream, uint32_t) {
    return execute(__func__, model, stream);
}

int rtsModelExecuteAsync(void *model, void *stream) {
    return execute(__func__, model, stream);
}

int rtsModelExecute(void *model, int32_t timeout) {
    TRY(execute(__func__, model, NULL));
    LOCKED;
    return stream_synchronize(current->default_stream, timeout);
}

int rtModelDestroy(void *model) {
    LOCKED;
    TRY(object_check(model, MODEL));
    detach_streams(model);
    object_retire(model, MODEL);
    return 0;
}

int rtsStreamBeginTaskGrp(void *handle) {
    LOCKED;
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    REQUIRE(is_capturing(stream), NOT_CAPTURED);
    REQUIRE(!stream->group, GROUP_STATE);
    stream->group = object_new(GROUP, sizeof(struct group));
    return 0;
}

int rtsStreamEndTaskGrp(void *handle, void **group) {
    LOCKED;
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    REQUIRE(stream->group && !stream->updating, GROUP_STATE);
    *group = stream->group;
    stream->group = NULL;
    return 0;
}

int rtsStreamBeginTaskUpdate(void *handle, void *group) {
    LOCKED;
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    TRY(object_check(group, GROUP));
    REQUIRE(!is_capturing(stream), STREAM_CAPTURED);
    REQUIRE(!stream->group, GROUP_STATE);
    stream->updating = true;
    stream->group = group;
    stream->group->next_to_replace = stream->group->first;
    stream->group->replaced = 0;
    return 0;
}

int rtsStreamEndTaskUpdate(void *handle) {
    LOCKED;
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    REQUIRE(stream->updating, GROUP_STATE);
    struct group *group = stream->group;
    stream->updating = false;
    stream->group = NULL;
    REQUIRE(group->replaced == group->count, INTERNAL);
    return 0;
}

/* From the runtime's source and manual: a word of device memory that one task sets and another waits for. */
static void run_value_write(struct task *task, struct stream *) {
    __atomic_store_n((uint64_t *)task->to, task->value, __ATOMIC_SEQ_CST);
}

static void run_value_wait(struct task *task, struct stream *) {
    for (;; usleep(50)) {
        uint64_t word = __atomic_load_n((uint64_t *)task->to, __ATOMIC_SEQ_CST), value = task->value;
        const bool holds[] = {(int64_t)(word - value) >= 0, word == value, word & value, ~(word | value)};
        if (holds[task->size])
            return;
    }
}

static int submit_value_task(struct task task, uint64_t address, void *handle) {
    LOCKED;
    struct stream *stream;
    REQUIRE(!setting("NPU_WITHOUT_VALUE_TASKS", 0), UNSUPPORTED); /* as on the 310P and the first 910 */
    TRY(stream_resolve(handle, &stream));
    REQUIRE(is_device_address(address) && (task.to = host_view(address, 8, -1)), INVALID);
    stream_submit(stream, &task);
    return 0;
}

int rtsValueWrite(const void *address, uint64_t value, uint32_t flag, void *stream) {
    REQUIRE(flag == 0, INVALID);
    return submit_value_task((struct task){.run = run_value_write, .value = value}, (uint64_t)address, stream);
}

int rtsValueWait(const void *address, uint64_t value, uint32_t flag, void *stream) {
    REQUIRE(flag < 4, INVALID);
    struct task task = {.run = run_value_wait, .value = value, .size = flag};
    return submit_value_task(task, (uint64_t)address, stream);
}
