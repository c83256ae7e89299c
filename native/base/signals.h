// Signals belong to the application: we neither raise nor receive any.
#pragma once

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <time.h>

// For starting a thread, which inherits the mask. Returns the earlier one.
static inline sigset_t hold_all_signals(void) {
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    return before;
}

// The thread gets no signals.
static inline bool start_thread(pthread_t *thread, void *(*function)(void *), void *argument) {
    sigset_t before = hold_all_signals();
    bool has_started = pthread_create(thread, NULL, function, argument) == 0;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return has_started;
}

// A write to a closed pipe or past the file-size limit raises a signal that would end the application. Between this
// call and the next it only fails.
static inline sigset_t hold_write_signals(void) {
    sigset_t held, before;
    sigemptyset(&held);
    sigaddset(&held, SIGPIPE);
    sigaddset(&held, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &held, &before);
    return before;
}

// `error` is the errno of a failed write, else 0.
static inline void release_write_signals(const sigset_t *before, int error) {
    if (error == EPIPE || error == EFBIG) {
        sigset_t raised;
        sigemptyset(&raised);
        sigaddset(&raised, error == EPIPE ? SIGPIPE : SIGXFSZ);
        sigtimedwait(&raised, NULL, &(struct timespec){0});
    }
    sigprocmask(SIG_SETMASK, before, NULL);
    if (error)
        errno = error;
}
