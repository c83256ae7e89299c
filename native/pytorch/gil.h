// The GIL of the application's Python, with a deadline.
//
// An operator may run under a lock of the application, and the GIL's holder may be waiting for that lock. Python has no
// wait for the GIL that can be given up. So another thread waits for it and does the work, and can be left behind.
#pragma once

#include <dlfcn.h>
#include <stdbool.h>

// Looks up a symbol of the application's Python.
#define FIND(function, name) (function = dlsym(RTLD_DEFAULT, name))

// Once, before `with_gil`. False if Python lacks one of them.
bool find_gil_functions(void);
// False if `work` was not called. The calling thread's frames and its pending exception stay as they are.
bool with_gil(void (*work)(void *context), void *context);
