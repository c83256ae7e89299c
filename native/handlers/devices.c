#include "handlers/devices.h"

#include "loader/routes.h"
#include "python/agent.h"
#include "record/files.h"

#include <inttypes.h>
#include <stdio.h>

int ask_for_device(struct thread *thread, enum runtime runtime) {
    __auto_type get_device = runtime == HIP ? RUNTIME_FUNCTION(hipGetDevice) : RUNTIME_FUNCTION(rtGetDevice);
    int32_t device;
    if (get_device && get_device((word)&device, 0, 0, 0, 0, 0) == 0)
        thread->device[runtime] = device;
    return thread->device[runtime];
}

word on_device_change(struct thread *thread, struct call *call) {
    thread->device[call->entry->runtime] = DEVICE_UNKNOWN;
    return forward(thread, call);
}

_Atomic uint64_t hip_devices_with_streams;

word on_create_stream(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    if (status_of(result) == 0)
        hip_devices_with_streams |= device_bit(current_device(thread, HIP));
    return result;
}

int device_of_hip_stream(const void *stream, int current) {
    enum { LAST_BUILT_IN_STREAM = 2 };
    __auto_type ask = (word)stream > LAST_BUILT_IN_STREAM ? RUNTIME_FUNCTION(hipGetStreamDeviceId) : NULL;
    int device = ask ? ask((word)stream, 0, 0, 0, 0, 0) : DEVICE_UNKNOWN;
    return device < 0 ? current : device;
}

// Python lets go of what it holds on devices while that is still valid.
word on_reset(struct thread *thread, struct call *call) {
    if (agent_is_open)
        agent_rare_upcall(thread, agent.reset, &(struct upcall){.call = call}, NULL);
    return on_device_change(thread, call);
}

static _Atomic uint64_t peers[MOST_DEVICES];

// Whatever the result: it is an error to enable what some unseen call has enabled already.
word on_enable_peer(struct thread *thread, struct call *call) {
    uint32_t device = (uint32_t)current_device(thread, call->entry->runtime);
    if (device < MOST_DEVICES && call->peer < MOST_DEVICES)
        peers[device] |= UINT64_C(1) << call->peer;
    return forward(thread, call);
}

bool has_peer_access(uint32_t device, uint32_t peer) {
    return device < MOST_DEVICES && peer < MOST_DEVICES && peers[device] >> peer & 1;
}

struct hsa_event {
    uint32_t type;
    uint64_t agent, address;
    uint32_t reason;
};

static int32_t record_hip_fault(const struct hsa_event *event, void *unused) {
    (void)unused;
    enum { MEMORY_FAULT = 0, NOT_HANDLED = 0x1000 };
    if (event->type == MEMORY_FAULT && agent_is_open) {
        char fields[128];
        snprintf(fields, sizeof fields, ", \"runtime\": \"hip\", \"address\": \"0x%" PRIx64 "\", \"reason\": %u",
                 event->address, event->reason);
        append_event("fault", fields);
    }
    return NOT_HANDLED; // success would tell ROCr to carry on
}

struct cann_exception {
    uint32_t task, stream, thread, device, code;
};

static void record_cann_fault(const struct cann_exception *exception) {
    if (!exception || !agent_is_open)
        return;
    agent.cann_faults[exception->device % MOST_DEVICES] = exception->code;
    char fields[192];
    snprintf(fields, sizeof fields,
             ", \"runtime\": \"cann\", \"task\": %u, \"task_stream\": %u, \"device\": %u, \"code\": %u",
             exception->task, exception->stream, exception->device, exception->code);
    append_event("fault", fields);
}

// Both runtimes keep a list of such callbacks, so the application's own still run.
void watch_for_faults(enum runtime runtime) {
    static atomic_bool watching[RUNTIME_COUNT];
    if (atomic_exchange(&watching[runtime], true))
        return;
    if (runtime == HIP) {
        __auto_type add_handler = RUNTIME_FUNCTION(hsa_amd_register_system_event_handler);
        if (add_handler)
            add_handler((word)record_hip_fault, 0, 0, 0, 0, 0);
    } else {
        __auto_type add_callback = RUNTIME_FUNCTION(rtRegTaskFailCallbackByModule);
        if (add_callback)
            add_callback((word) "interpose", (word)record_cann_fault, 0, 0, 0, 0);
    }
}
