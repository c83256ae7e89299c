/* Scenarios of threads, stacks and forks. */
#include "scenario.h"
#include <limits.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <ucontext.h>

static atomic_bool stop;

static void add_some(void) {
    for (int i = 0; i < 10; i++)
        add();
}

static void crowd(void) {
    in_threads(add_some, 6);
}

static void add_on_each_device(void) {
    for (int turn = 0; turn < 4; turn++) {
        device = turn % 2;
        add();
    }
}

static void two_devices(void) {
    in_threads(add_on_each_device, 2);
}

static void await_child(pid_t child) {
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void fork_and_add(void) {
    pid_t child = fork();
    if (!child) {
        alarm(60);
        add();
        exit(0);
    }
    await_child(child);
}

static void add_and_fork(void) {
    add();
    fork_and_add();
}

static void allocate(void) {
    select_device();
    release(filled(0));
}

/* Loading is left to the main thread, since the runtime itself needs more stack for that. */
static void small_stack(void) {
    join(start_thread(allocate, PTHREAD_STACK_MIN));
    prepare();
    join(start_thread(add_and_fork, PTHREAD_STACK_MIN));
}

static void coroutine(void) {
    static char stack[32 << 10];
    ucontext_t home, away;
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    away.uc_link = &home;
    makecontext(&away, add, 0);
    swapcontext(&home, &away);
}

static void short_threads(void) {
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 125; i++)
            in_threads(add, 4);
        note_memory("RssAnon");
    }
}

static pthread_key_t ending;

static void add_when_ending(void *) {
    add();
}

static void add_now_and_when_ending(void) {
    add();
    pthread_setspecific(ending, &ending);
}

static void key_destructor(void) {
    SUCCEEDS(pthread_key_create(&ending, add_when_ending));
    join(start_thread(add_now_and_when_ending, 0));
}

static void add_while_cancelled(void) {
    select_device();
    pthread_cancel(pthread_self());
    void *buffer = filled(3);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    release(buffer);
    puts("the runtime's calls were no cancellation points");
}

static void cancelled(void) {
    join(start_thread(add_while_cancelled, 0));
}

static pthread_t main_thread;

static void add_after_main(void) {
    join(main_thread);
    add();
    exit(OWN_STATUS);
}

static void end_main_thread(void) {
    main_thread = pthread_self();
    start_thread(add_after_main, 0);
    pthread_exit(NULL);
}

static void add_until_stopped(void) {
    while (!stop)
        add();
}

/* The first forks meet the first hooks, which import. */
static void fork_under_load(void) {
    prepare();
    pthread_t others[] = {start_thread(add_until_stopped, 0), start_thread(add_until_stopped, 0)};
    for (int i = 0; i < 8; i++) {
        usleep(20000);
        join(start_thread(fork_and_add, 0));
    }
    stop = 1;
    join(others[0]);
    join(others[1]);
}

static void idle_children(void) {
    pid_t child = fork();
    if (!child)
        exit(0);
    await_child(child);
    SUCCEEDS(system("grep -q libpython /proc/self/maps; test $? = 1"));
}

static void add_and_mark(void) {
    add();
    mark("hooked");
    await_mark("never");
}

/* The hook makes the mark itself, and stays. */
static void leave_a_thread_in_its_hook(void) {
    pthread_detach(start_thread(add_and_mark, 0));
    await_mark("hooked");
}

static atomic_int idlers;

static void launch_and_idle(void) {
    prepare();
    SUCCEEDS(launch(filled(3), filled(0), NULL));
    if (++idlers == 6)
        mark("all hooked");
    for (;;)
        pause();
}

/* No thread uses the runtime after its launch, but its hook does, which makes the mark sooner. */
static void exit_during_hooks(void) {
    for (int i = 0; i < 6; i++)
        pthread_detach(start_thread(launch_and_idle, 0));
    await_mark("all hooked");
}

#ifdef __HIP_PLATFORM_AMD__
static atomic_bool launched;

static void await_launch(hipStream_t, hipError_t, void *) {
    while (!launched)
        usleep(1000);
}

static void *own_stream(void) {
    hipStream_t stream;
    prepare();
    SUCCEEDS(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    return stream;
}

/* The stream's callback waits for the launch to return, and the launch's hook waits for the stream. */
static void stall(void) {
    hipStream_t stream = own_stream();
    void *x = filled(3), *y = filled(0);
    SUCCEEDS(hipStreamAddCallback(stream, await_launch, NULL, 0));
    SUCCEEDS(launch(x, y, stream));
    SUCCEEDS(launch(x, y, stream));
    launched = 1;
    SUCCEEDS(hipStreamSynchronize(stream));
}
#else
/* A kernel that never ends, for which the program never waits. */
static void stall(void) {
    prepare();
    aclrtFuncHandle spin;
    SUCCEEDS(aclrtBinaryGetFunctionByEntry(binaries[device], 2, &spin));
    void *x = filled(3), *y = filled(0);
    SUCCEEDS(launch_function(spin, x, y, NULL));
    SUCCEEDS(launch(x, y, NULL));
    SUCCEEDS(launch(x, y, NULL));
}
#endif

MAIN(SCENARIO(crowd), SCENARIO(two_devices), SCENARIO(small_stack), SCENARIO(coroutine), SCENARIO(short_threads),
     SCENARIO(key_destructor), SCENARIO(cancelled), SCENARIO(end_main_thread), SCENARIO(fork_and_add),
     SCENARIO(fork_under_load), SCENARIO(idle_children), SCENARIO(leave_a_thread_in_its_hook),
     SCENARIO(exit_during_hooks), SCENARIO(stall))
