// Copies, fills and the calls that order work. They reach Python only if a hook has asked for them.
#include "handlers/operations.h"

#include "handlers/devices.h"
#include "handlers/graphs.h"
#include "python/agent.h"

static bool is_wanted(void) {
    return agent.operation && agent_is_open;
}

static void report(struct thread *thread, struct call *call, int device) {
    agent_upcall(thread, agent.operation, &(struct upcall){.call = call, .device = device}, NULL);
}

// On CANN, a thread without a device can ask about an event, and asking for its device would be an error.
static bool needs_device(uint32_t form) {
    uint32_t task = form & VARIETY;
    return form & ON_STREAM || task == TASK_WAIT_STREAM || task <= TASK_OTHER_COPY;
}

// On CANN, a program can go on after a wait has returned a kernel's fault. Queries have another handler.
static bool waits_even_if_it_fails(const struct entry_point *entry) {
    return entry->runtime == CANN && entry->handle == on_wait;
}

word on_operation(struct thread *thread, struct call *call) {
    uint32_t form = call->entry->form, task = form & VARIETY;
    if (task == TASK_SHARE_EVENT || task == TASK_GRAPH_NODE) // these may come first, and hold for all that follows
        agent_ready(thread);
    if (!is_wanted())
        return forward(thread, call);
    // Before the real call: after it, another thread may already have been given the same handle.
    if (task == TASK_DESTROY_EVENT || task == TASK_DESTROY_STREAM) {
        report(thread, call, DEVICE_UNKNOWN);
        return forward(thread, call);
    }
    word result = forward(thread, call);
    if (status_of(result) != 0 && !waits_even_if_it_fails(call->entry))
        return result;
    if (!(form & ON_STREAM && may_be_capturing() && find_capturing_graph(call)))
        call->graph = NULL;
    report(thread, call, needs_device(form) ? current_device(thread, call->entry->runtime) : DEVICE_UNKNOWN);
    return result;
}

void note_node_type(struct thread *thread, uint32_t type) {
    enum { HOST = 3, EVENT_WAIT = 6, SEMAPHORE_WAIT = 9, BATCH_OF_VALUES = 14 };
    bool may_order = type == HOST || (type >= EVENT_WAIT && type <= SEMAPHORE_WAIT) || type >= BATCH_OF_VALUES;
    if (may_order && agent_ready(thread) && is_wanted())
        report(thread, &(struct call){.entry = &entries[ID_hipGraphAddHostNode]}, DEVICE_UNKNOWN);
}
