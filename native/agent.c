#include "agent.h"

#include "allocations.h"
#include "callers.h"
#include "clock.h"
#include "code.h"
#include "devices.h"
#include "files.h"
#include "launch.h"
#include "log.h"
#include "objects.h"
#include "routes.h"
#include "stack.h"
#include "worker.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum { PATIENCE_SECONDS = 2 };

struct agent agent;
atomic_bool agent_is_open, main_has_started;

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum { NOT_STARTED, RUNNING, UNUSABLE } interpreter;
static atomic_int visitors, visitors_from_loader;
static struct thread *_Atomic exiting_thread;
static bool fork_holds_gil;

static void append_record(const struct record *record) {
    if (current_thread)
        log_append(current_thread, record);
}

static const char *library_around(const void *address) {
    struct object object;
    return object_around(address, &object) ? object.path : NULL;
}

// False if others were still there when our patience ran out.
static bool wait_until_at_most(atomic_int *count, int most) {
    for (uint64_t deadline = now() + PATIENCE_SECONDS * UINT64_C(1000000000); *count > most;) {
        if (now() > deadline)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    }
    return true;
}

// From here on the runtime and Python's libraries are being taken down, and other threads' hooks would crash in them.
static void begin_exit(void) {
    struct thread *thread = this_thread();
    exiting_thread = thread;
    wait_until_at_most(&visitors, thread && thread->in_python);
}

static bool enter(struct thread *thread) {
    // A hook that imports an extension waits for the loader's lock with the GIL held. So a thread that may hold that
    // lock enters only alone.
    if (thread->in_loader && (thread->in_loader = called_by_loader(thread))) {
        visitors_from_loader++;
        if (!wait_until_at_most(&visitors, 0)) {
            visitors_from_loader--;
            SAY_ONCE("a library's constructor called the runtime while another thread was in a hook; "
                     "that call got no hooks, since waiting longer could deadlock");
            return false;
        }
    } else if (visitors_from_loader) {
        wait_until_at_most(&visitors_from_loader, 0);
    }
    visitors++;
    thread->in_python = true;
    return true;
}

static void leave(struct thread *thread) {
    thread->in_python = false;
    visitors--;
    if (thread->in_loader)
        visitors_from_loader--;
}

static bool may_use_python(const struct thread *thread) {
    return interpreter == RUNNING && (!exiting_thread || exiting_thread == thread);
}

static python_object *visit_python(struct thread *thread, struct python_call call) {
    if (!enter(thread))
        return NULL;
    if (may_use_python(thread)) {
        int cancellation;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
        marked_python_call(thread, &call);
        pthread_setcancelstate(cancellation, NULL);
    }
    leave(thread);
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
    visitors++;
    thread->in_python = true;
    interpreter = python_start(thread) && agent.open_process ? RUNNING : UNUSABLE;
    thread->in_python = false;
    visitors--;
    atexit(begin_exit);
}

// Starting needs the loader's lock, so its holder must not wait for ever for another thread to finish starting.
static bool lock_opening(struct thread *thread) {
    if (!called_by_loader(thread))
        return pthread_mutex_lock(&opening) == 0;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += PATIENCE_SECONDS;
    if (pthread_mutex_timedlock(&opening, &deadline) == 0)
        return true;
    SAY_ONCE("a library's constructor called the runtime while Python was starting; that call was not recorded");
    return false;
}

bool agent_open(struct thread *thread) {
    if (interpreter == UNUSABLE || exiting_thread || !lock_opening(thread))
        return false;
    if (interpreter == NOT_STARTED)
        start_interpreter(thread);
    if (interpreter == RUNNING && !agent_is_open) {
        agent_visit_rarely(thread, agent.open_process, &(struct visit){0}, NULL);
        agent_is_open = *agent.folder;
    }
    pthread_mutex_unlock(&opening);
    return agent_is_open;
}

void agent_retire_thread(struct thread *thread) {
    if (thread->python_state && enter(thread)) {
        if (may_use_python(thread))
            python_retire_thread(thread);
        leave(thread);
    }
}

void agent_before_fork(void) {
    struct thread *thread = this_thread();
    if (thread && thread->in_python)
        return; // a hook called something that forks: we hold what we would wait for
    pthread_mutex_lock(&opening);
    fork_holds_gil = thread && may_use_python(thread);
    if (fork_holds_gil)
        python_before_fork(thread);
}

void agent_after_fork(bool in_child) {
    bool from_hook = current_thread && current_thread->in_python;
    if (in_child) {
        agent_is_open = false;
        *agent.folder = '\0';
        visitors = visitors_from_loader = 0;
        log_forget();
        if (interpreter == RUNNING && (from_hook || !fork_holds_gil))
            interpreter = UNUSABLE;
    }
    if (from_hook)
        return;
    if (fork_holds_gil)
        python_after_fork(in_child);
    pthread_mutex_unlock(&opening);
}

// Python is never finalised. Calls that come after this are still recorded, but get no hooks.
void agent_close(void) {
    if (agent_is_open) {
        bool was_inside = inside_shim;
        inside_shim = true;
        begin_exit();
        if (current_thread && !current_thread->in_python)
            agent_visit(current_thread, agent.exit, &(struct visit){0}, NULL);
        append_event("exit", "");
        inside_shim = was_inside;
    }
    interpreter = UNUSABLE;
}
