/* A notify is a flag that one stream sets and another waits for and clears. The wait may be submitted first. */
#include "standin.h"
#include <unistd.h>

struct notify {
    struct object object;
    _Atomic bool is_set;
};

static void run_set(struct task *task, struct stream *) {
    ((struct notify *)task->to)->is_set = true;
}

static void run_wait_and_clear(struct task *task, struct stream *) {
    while (!((struct notify *)task->to)->is_set)
        usleep(100);
    ((struct notify *)task->to)->is_set = false;
}

static int submit(void *notify, void *handle, void (*run)(struct task *, struct stream *)) {
    LOCKED;
    struct stream *stream;
    TRY(stream_resolve(handle, &stream));
    TRY(object_check(notify, NOTIFY));
    stream_submit(stream, &(struct task){.run = run, .to = notify});
    return 0;
}

int rtsNotifyCreate(void **notify, uint64_t) {
    LOCKED;
    REQUIRE(notify, INVALID);
    REQUIRE(current, NO_CONTEXT);
    *notify = object_new(NOTIFY, sizeof(struct notify));
    return 0;
}

int rtsNotifyRecord(void *notify, void *stream) {
    return submit(notify, stream, run_set);
}

int rtsNotifyWaitAndReset(void *notify, void *stream, uint32_t) {
    return submit(notify, stream, run_wait_and_clear);
}
