#include "python/agent.h"

#include "base/recursion_guard.h"
#include "base/stack.h"
#include "handlers/code.h"
#include "handlers/devices.h"
#include "handlers/graphs.h"
#include "handlers/launch.h"
#include "handlers/memory.h"
#include "handlers/tensors.h"
#include "loader/objects.h"
#include "loader/routes.h"
#include "python/callers.h"
#include "python/entry_lock.h"
#include "python/worker.h"
#include "record/allocations.h"
#include "record/files.h"
#include "record/graph_table.h"
#include "record/log.h"

#include <pthread.h>
#include <stdlib.h>

struct agent agent;
atomic_bool agent_is_open, main_has_started;

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum { NOT_STARTED, RUNNING, LOST_IN_FORK, UNUSABLE } interpreter;
static atomic_bool exit_has_begun;
static THREAD_LOCAL bool is_exiting, fork_is_exclusive;

static void append_record(const struct record *record) {
    if (current_thread)
        log_append(current_thread, record);
}

static const char *library_around(const void *address) {
    struct object object;
    return object_around(address, &object) ? object.path : NULL;
}

// From here on the runtime and Python's libraries are being taken down, and other threads' hooks would crash in them.
static void begin_exit(void) {
    UNCANCELLABLE;
    exit_has_begun = is_exiting = true;
    if (!entry_lock_wait_for_others())
        worker_refuse_others();
}

static void leave(struct thread *thread) {
    thread->in_python = false;
    entry_lock_release(thread->in_loader);
}

static bool enter(struct thread *thread) {
    thread->in_loader = thread->in_loader && called_by_loader(thread);
    if (!entry_lock_acquire(thread->in_loader)) {
        SAY_ONCE("a library's constructor called the runtime while another thread needed Python; "
                 "some calls went without hooks or unrecorded, since waiting longer could deadlock");
        return false;
    }
    thread->in_python = true;
    if (interpreter <= RUNNING && (!exit_has_begun || is_exiting))
        return true;
    leave(thread);
    return false;
}

static python_object *call_python(struct thread *thread, struct python_call call) {
    UNCANCELLABLE;
    if (enter(thread)) {
        marked_python_call(thread, &call);
        if (thread->lane.ring)
            *thread->lane.ring->hook = '\0';
        leave(thread);
    }
    return call.result;
}

python_object *agent_upcall(struct thread *thread, python_object *function, struct upcall *upcall,
                            const struct record *record) {
    return call_python(thread, (struct python_call){.function = function, .context = upcall, .record = record});
}

python_object *agent_rare_upcall(struct thread *thread, python_object *function, struct upcall *upcall,
                                 const struct record *record) {
    thread->in_loader = true;
    return agent_upcall(thread, function, upcall, record);
}

void agent_resume(struct thread *thread, python_object *resume, struct upcall *upcall) {
    if (resume)
        call_python(thread, (struct python_call){.function = resume, .last_use = true, .context = upcall});
}

static void start_interpreter(struct thread *thread) {
    agent = (struct agent){
        .own_size = sizeof agent,
        .upcall_size = sizeof(struct upcall),
        .call_size = sizeof(struct call),
        .entries = entries,
        .entry_count = ENTRY_COUNT,
        .runtime_function = runtime_function,
        .run_on_worker = run_on_worker,
        .append_record = append_record,
        .note_hook = log_running_hook,
        .find_allocation = find_allocation,
        .is_accessible = is_accessible,
        .find_pointers = find_pointers,
        .library_around = library_around,
        .gave_cann_code = gave_cann_code,
        .find_code = find_code,
        .host_variable = host_variable,
        .take_released_kernel = take_released_kernel,
        .list_graph_nodes = list_graph_nodes,
        .find_callers = find_callers,
        .announce_block = announce_block,
        .has_peer_access = has_peer_access,
        .list_tensors = list_tensors,
    };
    interpreter = python_start(thread) && agent.open_process ? RUNNING : UNUSABLE;
    atexit(begin_exit);
}

// `opening` is held only under the entry lock, so neither a constructor nor a forked child ever waits for it.
bool agent_open(struct thread *thread) {
    UNCANCELLABLE;
    if (interpreter == LOST_IN_FORK)
        SAY_ONCE("this process was forked while a hook was busy, so its calls are forwarded unseen; "
                 "start it with exec (in Python, by the spawn method) to see them");
    thread->in_loader = true;
    if (interpreter > RUNNING || !enter(thread))
        return false;
    pthread_mutex_lock(&opening);
    if (interpreter == NOT_STARTED)
        start_interpreter(thread);
    if (interpreter == RUNNING && !agent_is_open) {
        python_call(thread, &(struct python_call){.function = agent.open_process, .context = &(struct upcall){0}});
        if (!(agent_is_open = *agent.folder))
            interpreter = UNUSABLE;
    }
    pthread_mutex_unlock(&opening);
    leave(thread);
    return agent_is_open;
}

void agent_release_thread(struct thread *thread) {
    if (thread->python_state && enter(thread)) {
        python_release_thread(thread);
        leave(thread);
    }
}

static bool fork_involves_python(void) {
    return fork_is_exclusive && interpreter == RUNNING;
}

void agent_before_fork(void) {
    UNCANCELLABLE;
    struct thread *thread = this_thread();
    // A hook that forks through the application's libc holds what we would wait for.
    fork_is_exclusive = thread && !thread->in_python && !exit_has_begun && entry_lock_acquire(true);
    if (fork_involves_python())
        python_before_fork(thread);
}

void agent_after_fork(bool in_child) {
    if (fork_involves_python())
        python_after_fork(current_thread, in_child);
    if (in_child) {
        agent_is_open = false;
        *agent.folder = '\0';
        log_forget();
        entry_lock_reset();
        if (!fork_is_exclusive && interpreter != UNUSABLE)
            interpreter = LOST_IN_FORK;
    } else if (fork_is_exclusive) {
        entry_lock_release(true);
    }
}

// Python is never finalised. Calls that come after this are still recorded, but get no hooks.
void agent_close(void) {
    begin_exit();
    if (agent_is_open) {
        bool was_inside = inside_shim;
        inside_shim = true;
        struct thread *thread = this_thread();
        if (thread && !thread->in_python)
            agent_upcall(thread, agent.exit, &(struct upcall){0}, NULL);
        append_event("exit", "");
        inside_shim = was_inside;
    }
    interpreter = UNUSABLE;
}
