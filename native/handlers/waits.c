// Records the application's waits, which tell a crash report what had finished.
#include "base/clock.h"
#include "handlers/devices.h"
#include "handlers/graphs.h"
#include "python/agent.h"
#include "record/files.h"
#include "record/log.h"

#include <stdlib.h>

enum { HIP_NOT_READY = 600, HIP_DEVICE_TO_HOST = 2, EVENTS_REMEMBERED = 1 << 16 };

struct stream_position {
    void *stream;
    uint64_t time;
};

static struct map events;

static word wait_for(struct thread *thread, struct call *call, struct stream_position stream_position) {
    word result = on_operation(thread, call);
    int32_t status = status_of(result);
    enum runtime runtime = call->entry->runtime;
    if (runtime == CANN) // where asking for the device leaves the last error alone
        agent.cann_faults[(uint32_t)current_device(thread, CANN) % MOST_DEVICES] = 0;
    if (!agent_is_open || (runtime == HIP && status == HIP_NOT_READY))
        return result;
    struct record wait = {.words = sizeof wait / 8,
                          .type = RECORD_WAIT,
                          .flags = call->entry->form & WHOLE_DEVICE ? WAIT_WHOLE_DEVICE : 0,
                          .call = call->entry - entries,
                          .device = status == 0 ? current_device(thread, runtime) : thread->device[runtime],
                          .time = stream_position.time,
                          .stream = (word)stream_position.stream,
                          .status = status};
    // A polling loop must not push the launches out of the ring.
    struct record *last = thread->lane.last_wait;
    if (last && last->call == wait.call && last->stream == wait.stream && last->device == wait.device &&
        last->status == status)
        last->time = wait.time > last->time ? wait.time : last->time;
    else
        thread->lane.last_wait = log_append(thread, &wait);
    return result;
}

word on_wait(struct thread *thread, struct call *call) {
    return wait_for(thread, call, (struct stream_position){stream_of(call), now()});
}

// Only a copy to the host is sure to have waited for the stream.
word on_blocking_copy(struct thread *thread, struct call *call) {
    return call->direction == HIP_DEVICE_TO_HOST && call->size ? on_wait(thread, call) : on_operation(thread, call);
}

static void forget_events(void) {
    for (size_t i = 0; i < events.capacity; i++)
        free(events.slots[i].value);
    map_clear(&events);
}

word on_record_event(struct thread *thread, struct call *call) {
    struct stream_position stream_position = {stream_of(call), now()};
    word result = on_operation(thread, call);
    if (status_of(result) != 0)
        return result;
    lock_tables();
    if (events.count >= EVENTS_REMEMBERED)
        forget_events();
    struct stream_position *known = map_get(&events, call->event, 0);
    if (!known && (known = malloc(sizeof *known)) && !map_put(&events, call->event, 0, known))
        free(known);
    else if (known)
        *known = may_be_capturing() ? (struct stream_position){0} : stream_position;
    unlock_tables();
    return result;
}

word on_wait_event(struct thread *thread, struct call *call) {
    lock_tables();
    const struct stream_position *known = map_get(&events, call->event, 0);
    struct stream_position stream_position = known ? *known : (struct stream_position){0};
    unlock_tables();
    return wait_for(thread, call, stream_position);
}
