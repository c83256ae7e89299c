/* Scenarios that leave a launch call without its return, and then launch again. Links to interrupting.cpp. */
#include "scenario.h"
#include <setjmp.h>

extern __thread void (*interrupt_next_launch)(void);
void throw_exception(void), catch_exception(void (*function)(void));

static jmp_buf target;
static void *x, *y;

static void launch_interrupted_by(void (*interrupt)(void)) {
    prepare();
    x = filled(3), y = filled(0);
    interrupt_next_launch = interrupt;
    SUCCEEDS(launch(x, y, NULL));
}

/* Far below the call that was left, whose frame stays untouched inside the array. */
__attribute__((noinline)) static void add_from_below(void *) {
    volatile char unused[64 << 10];
    unused[0] = 0;
    add();
    (void)unused[0];
}

static void jump(void) {
    longjmp(target, 1);
}

__attribute__((noinline)) static void jump_from_below(void) {
    volatile char unused[64 << 10];
    unused[0] = 0;
    launch_interrupted_by(jump);
    (void)unused[0];
}

static void jump_then_add_above(void) {
    if (!setjmp(target))
        jump_from_below();
    add();
}

__attribute__((noinline)) static void overwrite_and_add(void) {
    volatile char used[64 << 10];
    for (size_t i = 0; i < sizeof used; i++)
        used[i] = 0;
    add();
    (void)used[0];
}

static void jump_then_add_below(void) {
    if (!setjmp(target))
        launch_interrupted_by(jump);
    overwrite_and_add();
}

static void launch_and_throw(void) {
    launch_interrupted_by(throw_exception);
}

static void exception(void) {
    catch_exception(launch_and_throw);
    add_from_below(NULL);
}

static void cancel(void) {
    pthread_cancel(pthread_self());
    pthread_testcancel();
}

static void launch_and_be_cancelled(void) {
    pthread_cleanup_push(add_from_below, NULL);
    launch_interrupted_by(cancel);
    pthread_cleanup_pop(0);
}

static void cancellation(void) {
    join(start_thread(launch_and_be_cancelled, 0));
}

static void inner_launch_that_throws(void) {
    interrupt_next_launch = throw_exception;
    launch(x, y, NULL);
}

static void catch_inside(void) {
    catch_exception(inner_launch_that_throws);
}

/* Only an inner call is left, so the outer one goes on and its lower layers do not count. */
static void exception_inside(void) {
    launch_interrupted_by(catch_inside);
    SUCCEEDS(aclrtSynchronizeStream(NULL));
}

MAIN(SCENARIO(jump_then_add_above), SCENARIO(jump_then_add_below), SCENARIO(exception), SCENARIO(cancellation),
     SCENARIO(exception_inside))
