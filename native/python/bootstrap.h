// What the bootstrap library does for the shim. It lives in Python's namespace, so its libc and libm are Python's.
#pragma once

#include <fenv.h>

struct floating_point {
    femode_t mode;
    int flags;
};

struct bootstrap {
    // Before anything else, with the application's environment.
    void (*start)(char **environment);
    // Before a thread first runs Python.
    void (*init_thread)(void);
    // Between these two, arithmetic has the default rounding and no traps, and its flags do not reach the application.
    struct floating_point (*hold_floating_point)(void);
    void (*restore_floating_point)(struct floating_point held);
};
