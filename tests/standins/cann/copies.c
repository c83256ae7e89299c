/* Copies and fills. The synchronous ones do not wait for any stream. */
#include "standin.h"

enum { COPY_DEFAULT = 8 };

static int resolve(const void *pointer, uint64_t size, void **view) {
    *view = is_device_address((uint64_t)pointer) ? host_view((uint64_t)pointer, size, -1) : (void *)pointer;
    REQUIRE(*view, DRIVER_ERROR);
    return 0;
}

static void run_copy(struct task *task, struct stream *) {
    memmove(task->to, task->from, task->size);
}

static void run_fill(struct task *task, struct stream *) {
    memset(task->to, task->value, task->size);
}

static int prepare_copy(void *to, uint64_t capacity, const void *from, uint64_t size, int kind, struct task *task) {
    REQUIRE(to && from && size <= capacity && (size || !IS_8_5), INVALID);
    REQUIRE(current, NO_CONTEXT);
    int actual_kind = is_device_address((uint64_t)to) + 2 * is_device_address((uint64_t)from);
    REQUIRE(kind == actual_kind || kind == COPY_DEFAULT, INVALID);
    *task = (struct task){.run = run_copy, .size = size};
    TRY(resolve(to, size, &task->to));
    return resolve(from, size, (void **)&task->from);
}

static int prepare_fill(void *to, uint64_t capacity, uint32_t value, uint64_t size, struct task *task) {
    REQUIRE(to && size <= capacity, INVALID);
    REQUIRE(current, NO_CONTEXT);
    *task = (struct task){.run = run_fill, .size = size, .value = value};
    return resolve(to, size, &task->to);
}

static int run_now(struct task *task) {
    {
        LOCKED;
        REQUIRE(!capture_bars_copies(), BARRED_BY_CAPTURE);
    }
    task->run(task, NULL);
    return 0;
}

static bool is_pageable(const void *pointer) {
    return !is_device_address((uint64_t)pointer) && !range_at((uint64_t)pointer);
}

/* Work on ordinary host memory is over when the call returns. */
static int run_on_stream(struct task *task, const void *to, const void *from, void *handle) {
    LOCKED;
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    stream_submit(stream, task);
    if (!stream->model && (is_pageable(to) || is_pageable(from)))
        stream_wait(stream, stream->submitted, -1);
    return 0;
}

int rtMemcpy(void *to, uint64_t capacity, const void *from, uint64_t size, int kind) {
    struct task task;
    return prepare_copy(to, capacity, from, size, kind, &task) ?: run_now(&task);
}

int rtsMemcpy(void *to, uint64_t capacity, const void *from, uint64_t size, int kind, void *) {
    struct task task;
    return prepare_copy(to, capacity, from, size, kind == 4 ? COPY_DEFAULT : kind, &task) ?: run_now(&task);
}

int rtMemcpyAsync(void *to, uint64_t capacity, const void *from, uint64_t size, int kind, void *stream) {
    struct task task;
    return prepare_copy(to, capacity, from, size, kind, &task) ?: run_on_stream(&task, to, from, stream);
}

int rtsMemcpyAsync(void *to, uint64_t capacity, const void *from, uint64_t size, int kind, void *, void *stream) {
    struct task task;
    TRY(prepare_copy(to, capacity, from, size, kind == 4 ? COPY_DEFAULT : kind, &task));
    return run_on_stream(&task, to, from, stream);
}

int rtMemset(void *to, uint64_t capacity, uint32_t value, uint64_t size) {
    struct task task;
    return prepare_fill(to, capacity, value, size, &task) ?: run_now(&task);
}

int rtMemsetAsync(void *to, uint64_t capacity, uint32_t value, uint64_t size, void *stream) {
    struct task task;
    return prepare_fill(to, capacity, value, size, &task) ?: run_on_stream(&task, to, to, stream);
}
