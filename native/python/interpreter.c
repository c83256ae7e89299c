#include "python/interpreter.h"

#include "base/stack.h"
#include "loader/routes.h"
#include "python/agent.h"
#include "python/bootstrap.h"
#include "python/installation.h"
#include "python/namespace.h"
#include "record/files.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

// No Python headers: one build of the shim serves every version.
struct python_status {
    int type;
    const char *function, *message;
    int exit_code;
};

// clang-format off
#define PYTHON_FUNCTIONS(X) \
    X(void, PyPreConfig_InitIsolatedConfig, void *) \
    X(struct python_status, Py_PreInitialize, const void *) \
    X(void, PyConfig_InitIsolatedConfig, void *) \
    X(struct python_status, PyConfig_SetBytesArgv, void *, ssize_t, char *const *) \
    X(struct python_status, Py_InitializeFromConfig, const void *) \
    X(int, PyRun_SimpleStringFlags, const char *, void *) \
    X(int, PyGILState_Ensure, void) \
    X(void, PyGILState_Release, int) \
    X(void *, PyEval_SaveThread, void) \
    X(void, PyEval_RestoreThread, void *) \
    X(python_object *, PyLong_FromVoidPtr, void *) \
    X(python_object *, PyBytes_FromStringAndSize, const void *, ssize_t) \
    X(python_object *, PyObject_CallFunctionObjArgs, python_object *, ...) \
    X(void, PyErr_WriteUnraisable, python_object *) \
    X(void, Py_DecRef, python_object *) \
    X(void, PyOS_BeforeFork, void) \
    X(void, PyOS_AfterFork_Parent, void) \
    X(void, PyOS_AfterFork_Child, void)
// clang-format on

#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
PYTHON_FUNCTIONS(DECLARE)
static int (*set_stack_protection)(void *state, const void *bottom, size_t size); // from Python 3.14
static const struct bootstrap *bootstrap;
static python_object *none;
static void *first_state;

// The paths arrive in sys.argv, so they need no quoting. Imports make no garbage, so looking for it only takes time.
static const char start_script[] =
    "import gc, site, sys\n"
    "gc.disable()\n"
    "try:\n"
    "    if sys.argv[1] not in sys.path:\n"
    "        site.addsitedir(sys.argv[1])\n"
    "    from interpose.agent.start import start\n"
    "    start(int(sys.argv[2], 16), sys.argv[3])\n"
    "except BaseException as error:\n"
    "    print(f'interpose: {sys.executable} cannot start the agent ({error!r}), so every '\n"
    "          'call is forwarded unseen; run `interpose doctor`', file=sys.stderr)\n"
    "gc.enable()\n";

// LeakSanitizer's, if the application has it. It cannot see the second libc, so what starting keeps looks lost to it.
void __lsan_disable(void) __attribute__((weak)), __lsan_enable(void) __attribute__((weak));

// A descriptor number that the application is unlikely to use: a debugger reopens the library by this name later.
static int move_to_high_descriptor(int file) {
    struct rlimit limit;
    int lowest = getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < 1024 ? (int)limit.rlim_cur * 3 / 4 : 900;
    int moved = fcntl(file, F_DUPFD_CLOEXEC, lowest);
    close(file);
    return moved;
}

// A copy of the bootstrap library that depends on this libpython. Returns its descriptor, or -1 with errno.
static int patched_bootstrap(const struct installation *installation) {
    static char image[256 << 10];
    int source = open(installation->bootstrap, O_RDONLY | O_CLOEXEC);
    if (source < 0)
        return -1;
    ssize_t size = read(source, image, sizeof image);
    close(source);
    const char marker[] = "libpython-placeholder";
    char *placeholder = size > 0 ? memmem(image, size, marker, sizeof marker - 1) : NULL;
    if (!placeholder || strlen(installation->libpython) > strlen(placeholder)) {
        errno = placeholder ? ENAMETOOLONG : ENOEXEC;
        return -1;
    }
    strcpy(placeholder, installation->libpython);
    int copy = memfd_create("interpose-bootstrap", MFD_CLOEXEC);
    if (copy >= 0 && (errno = write_all(copy, image, size))) {
        close(copy);
        return -1;
    }
    return copy < 0 ? -1 : move_to_high_descriptor(copy);
}

// Returns what went wrong, or null.
static const char *load_namespace(const struct thread *thread, const struct installation *installation) {
    int file = patched_bootstrap(installation);
    if (file < 0)
        return strerror(errno);
    // By number, since "self" means the debugger to a debugger; by thread, since the main one may have ended; and not
    // from getpid, since /proc may be another namespace's.
    char task[32] = {0}, path[64];
    ssize_t length = readlink("/proc/thread-self", task, sizeof task - 1);
    snprintf(path, sizeof path, "/proc/%s/fd/%d", length > 0 ? task : "self", file);
    const char *problem;
    void *namespace = open_namespace(path, thread->in_loader, &problem);
    close(file);
    if (!namespace)
        return problem;
    if (!(set_stack_protection = real_dlsym(namespace, "PyUnstable_ThreadState_SetStackProtection")))
        dlerror();
#define FIND(result, name, ...)                                                                                        \
    if (!(name = real_dlsym(namespace, #name)))                                                                        \
        return dlerror();
    PYTHON_FUNCTIONS(FIND)
    FIND(, bootstrap)
    none = real_dlsym(namespace, "_Py_NoneStruct");
    return none ? NULL : dlerror();
}

static const char *initialize(const struct installation *installation) {
    enum { UTF8_MODE = 7 };
    static int preconfig[64];
    PyPreConfig_InitIsolatedConfig(preconfig);
    preconfig[UTF8_MODE] = 1;
    struct python_status status = Py_PreInitialize(preconfig);

    static word config[256];
    char address[24];
    snprintf(address, sizeof address, "%p", (void *)&agent);
    char *arguments[] = {installation->executable, installation->import_root, address, installation->start_folder};
    PyConfig_InitIsolatedConfig(config);
    if (!status.type)
        status = PyConfig_SetBytesArgv(config, sizeof arguments / sizeof *arguments, arguments);
    if (!status.type)
        status = Py_InitializeFromConfig(config);
    return status.type ? status.message : NULL;
}

// Returns what went wrong, or null.
static const char *start_agent(struct thread *thread, const struct installation *installation) {
    const char *problem = initialize(installation);
    if (problem)
        return problem;
    // The signal module takes SIGINT when it is first imported, so import it now and undo that.
    struct sigaction interrupt;
    sigaction(SIGINT, NULL, &interrupt);
    PyRun_SimpleStringFlags("import _signal", NULL);
    sigaction(SIGINT, &interrupt, NULL);
    PyRun_SimpleStringFlags(start_script, NULL);
    thread->python_state = first_state = PyEval_SaveThread();
    return NULL;
}

static void start(struct thread *thread, void *unused) {
    (void)unused;
    struct installation installation;
    if (!find_installation(&installation))
        return;
    const char *problem = load_namespace(thread, &installation);
    if (!problem) {
        bootstrap->start(environ);
        struct floating_point applications = bootstrap->hold_floating_point();
        problem = start_agent(thread, &installation);
        bootstrap->restore_floating_point(applications);
    }
    if (problem)
        say("cannot start %s (%s), so every call is forwarded unseen; run `interpose doctor`", installation.libpython,
            problem);
}

bool python_start(struct thread *thread) {
    if (__lsan_disable)
        __lsan_disable();
    run_with_enough_stack(thread, start, NULL);
    if (__lsan_enable)
        __lsan_enable();
    return first_state != NULL;
}

// A thread keeps its state, since making one for each call would cost far more than the call.
static void take_gil(struct thread *thread) {
    if (!thread->python_state) {
        bootstrap->init_thread();
        PyGILState_Ensure();
        thread->python_state = PyEval_SaveThread();
    }
    PyEval_RestoreThread(thread->python_state);
    if (set_stack_protection) {
        struct stack stack = current_stack(thread);
        if (stack.bottom != thread->python_stack)
            set_stack_protection(thread->python_state, thread->python_stack = stack.bottom, stack.size);
    }
}

static void call_function(struct thread *thread, void *request) {
    struct python_call *call = request;
    struct floating_point applications = bootstrap->hold_floating_point();
    take_gil(thread);
    python_object *context = PyLong_FromVoidPtr(call->context);
    python_object *record = call->record ? PyBytes_FromStringAndSize(call->record, call->record->words * 8) : none;
    python_object *result = context && record ? PyObject_CallFunctionObjArgs(call->function, context, record, NULL) : 0;
    if (!result)
        PyErr_WriteUnraisable(call->function);
    else if (result == none)
        Py_DecRef(result);
    else
        call->result = result;
    Py_DecRef(context);
    if (record != none)
        Py_DecRef(record);
    if (call->last_use)
        Py_DecRef(call->function);
    PyEval_SaveThread();
    bootstrap->restore_floating_point(applications);
}

void python_call(struct thread *thread, struct python_call *call) {
    run_with_enough_stack(thread, call_function, call);
}

static void delete_state(struct thread *thread, void *unused) {
    (void)unused;
    enum { WAS_UNLOCKED = 1 };
    take_gil(thread);
    PyGILState_Release(WAS_UNLOCKED);
}

void python_release_thread(struct thread *thread) {
    // The interpreter counts on its first thread state.
    if (thread->python_state != first_state)
        run_with_enough_stack(thread, delete_state, NULL);
}

static void prepare_fork(struct thread *thread, void *unused) {
    (void)unused;
    take_gil(thread);
    PyOS_BeforeFork();
}

void python_before_fork(struct thread *thread) {
    run_with_enough_stack(thread, prepare_fork, NULL);
}

static void finish_fork(struct thread *thread, void *in_child) {
    (*(bool *)in_child ? PyOS_AfterFork_Child : PyOS_AfterFork_Parent)();
    PyEval_SaveThread();
    if (*(bool *)in_child)
        first_state = thread->python_state;
}

void python_after_fork(struct thread *thread, bool in_child) {
    run_with_enough_stack(thread, finish_fork, &in_child);
}
