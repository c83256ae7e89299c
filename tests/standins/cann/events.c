/* An event marks a place in a stream, and takes the time when the stream reaches it. */
#include "standin.h"

struct event {
    struct object object;
    struct stream *stream;
    uint64_t place;
    double time;
    struct model *captured_in;
};

static void run_record(struct task *task, struct stream *) {
    LOCKED;
    ((struct event *)task->to)->time = now();
}

static void run_wait(struct task *task, struct stream *) {
    LOCKED;
    stream_wait(task->to, task->value, -1);
}

static int wait_for(struct event *event, int32_t timeout, int error) {
    LOCKED;
    TRY(object_check(event, EVENT));
    REQUIRE(!event->captured_in, EVENT_CAPTURED);
    REQUIRE(!event->stream || stream_wait(event->stream, event->place, timeout), error);
    return 0;
}

int rtEventCreate(void **event) {
    LOCKED;
    REQUIRE(event, INVALID);
    REQUIRE(current, NO_CONTEXT);
    *event = object_new(EVENT, sizeof(struct event));
    return 0;
}

int rtEventDestroy(void *event) {
    LOCKED;
    TRY(object_check(event, EVENT));
    object_retire(event, EVENT);
    return 0;
}

int rtEventRecord(void *event_handle, void *stream_handle) {
    LOCKED;
    struct event *event = event_handle;
    struct stream *stream;
    TRY(stream_resolve(stream_handle, &stream));
    TRY(object_check(event, EVENT));
    event->captured_in = stream->model;
    if (event->captured_in)
        return 0;
    event->stream = stream;
    event->place = stream->submitted + 1;
    stream_submit(stream, &(struct task){.run = run_record, .to = event});
    return 0;
}

/* Until it is recorded again, the event counts as complete. */
int rtEventReset(void *event, void *stream_handle) {
    LOCKED;
    struct stream *stream;
    TRY(stream_resolve(stream_handle, &stream));
    TRY(object_check(event, EVENT));
    ((struct event *)event)->stream = NULL;
    return 0;
}

int rtEventQuery(void *event) {
    return wait_for(event, 0, EVENT_BUSY);
}

int rtEventSynchronize(void *event) {
    return wait_for(event, -1, EVENT_TIMEOUT);
}

int rtEventSynchronizeWithTimeout(void *event, int32_t timeout) {
    return wait_for(event, timeout, EVENT_TIMEOUT);
}

int rtEventElapsedTime(float *milliseconds, void *start_handle, void *end_handle) {
    struct event *start = start_handle, *end = end_handle;
    TRY(wait_for(start, 0, NO_TIMESTAMP));
    TRY(wait_for(end, 0, NO_TIMESTAMP));
    REQUIRE(milliseconds, INVALID);
    REQUIRE(start->stream && end->stream, INTERNAL);
    *milliseconds = (end->time - start->time) * 1e3;
    return 0;
}

/* Waiting for a captured event draws the stream into the capture. */
int rtStreamWaitEvent(void *stream_handle, void *event_handle) {
    LOCKED;
    struct event *event = event_handle;
    struct stream *stream;
    TRY(stream_resolve(stream_handle, &stream));
    TRY(object_check(event, EVENT));
    if (event->captured_in && event->captured_in->origin)
        stream->model = event->captured_in;
    else if (event->stream)
        stream_submit(stream, &(struct task){.run = run_wait, .to = event->stream, .value = event->place});
    return 0;
}
