#include "agent.h"

#include "allocations.h"
#include "callers.h"
#include "code.h"
#include "devices.h"
#include "door.h"
#include "files.h"
#include "launch.h"
#include "log.h"
#include "objects.h"
#include "routes.h"
#include "stack.h"
#include "worker.h"

#include <pthread.h>
#include <stdlib.h>

struct agent agent;
atomic_bool agent_is_open, main_has_started;

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum { NOT_STARTED, RUNNING, LOST_IN_FORK, UNUSABLE } interpreter;
static atomic_bool exit_has_begun;
static THREAD_LOCAL bool is_exiting, fork_is_alone;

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
    if (!door_wait_for_others())
        worker_refuse_others();
}

static void leave(struct thread *thread) {
    thread->in_python = false;
    door_leave(thread->in_loader);
}

static bool enter(struct thread *thread) {
    thread->in_loader = thread->in_loader && called_by_loader(thread);
    if (!door_enter(thread->in_loader)) {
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

static python_object *visit_python(struct thread *thread, struct python_call call) {
    UNCANCELLABLE;
    if (enter(thread)) {
        marked_python_call(thread, &call);
        leave(thread);
    }
    return call.result;
}

python_object *agent_visit(struct thread *thread, python_object *function, struct visit *visit,
                           const struct record *record) {
    return visit_python(thread, (struct python_call){.function = function, .context = visit, .record = record});
}

python_object *agent_visit_rarely(struct thread *thread, python_object *function, struct visit *visit,
                                  const struct record *record) {
    thread->in_loader = true;
    return agent_visit(thread, function, visit, record);
}

void agent_resume(struct thread *thread, python_object *resume, struct visit *visit) {
    if (resume)
        visit_python(thread, (struct python_call){.function = resume, .last_use = true, .context = visit});
}

static void start_interpreter(struct thread *thread) {
    agent = (struct agent){
        .own_size = sizeof agent,
        .visit_size = sizeof(struct visit),
        .call_size = sizeof(struct call),
        .entries = entries,
        .entry_count = ENTRY_COUNT,
        .runtime_function = runtime_function,
        .run_errand = run_errand,
        .append_record = append_record,
        .find_allocation = find_allocation,
        .find_pointers = find_pointers,
        .library_around = library_around,
        .gave_cann_code = gave_cann_code,
        .find_code = find_code,
        .host_variable = host_variable,
        .forget_plans = forget_plans,
        .find_callers = find_callers,
        .has_peer_access = has_peer_access,
    };
    interpreter = python_start(thread) && agent.open_process ? RUNNING : UNUSABLE;
    atexit(begin_exit);
}

// `opening` is held only inside the door, so neither a constructor nor a forked child ever waits for it.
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
        python_call(thread, &(struct python_call){.function = agent.open_process, .context = &(struct visit){0}});
        if (!(agent_is_open = *agent.folder))
            interpreter = UNUSABLE;
    }
    pthread_mutex_unlock(&opening);
    leave(thread);
    return agent_is_open;
}

void agent_retire_thread(struct thread *thread) {
    if (thread->python_state && enter(thread)) {
        python_retire_thread(thread);
        leave(thread);
    }
}

static bool fork_involves_python(void) {
    return fork_is_alone && interpreter == RUNNING;
}

void agent_before_fork(void) {
    UNCANCELLABLE;
    struct thread *thread = this_thread();
    // A hook that forks through the application's libc holds what we would wait for.
    fork_is_alone = thread && !thread->in_python && !exit_has_begun && door_enter(true);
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
        door_forget_others();
        if (!fork_is_alone && interpreter != UNUSABLE)
            interpreter = LOST_IN_FORK;
    } else if (fork_is_alone) {
        door_leave(true);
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
            agent_visit(thread, agent.exit, &(struct visit){0}, NULL);
        append_event("exit", "");
        inside_shim = was_inside;
    }
    interpreter = UNUSABLE;
}
