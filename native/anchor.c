// The first library of Python's private namespace. The shim patches the path of libpython into its dependencies, which
// makes libpython global there. What it defines overrides the namespace's own copy of libc.
#include "quiet_signals.h"

#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

// Two copies of libc would hand out the same keys, and store their values in the same place.
enum { KEY_COUNT = 256 };
static atomic_uint keys_made;
static __thread const void *key_values[KEY_COUNT];

EXPORTED int pthread_key_create(pthread_key_t *key, void (*destructor)(void *)) {
    (void)destructor; // this libc does not see the application's threads end
    *key = atomic_fetch_add(&keys_made, 1);
    return *key < KEY_COUNT ? 0 : EAGAIN;
}

EXPORTED int __pthread_key_create(pthread_key_t *key, void (*destructor)(void *)) {
    return pthread_key_create(key, destructor);
}

EXPORTED int pthread_key_delete(pthread_key_t key) {
    return key < KEY_COUNT ? 0 : EINVAL;
}

EXPORTED void *pthread_getspecific(pthread_key_t key) {
    return key < KEY_COUNT ? (void *)key_values[key] : NULL;
}

EXPORTED int pthread_setspecific(pthread_key_t key, const void *value) {
    if (key >= KEY_COUNT)
        return EINVAL;
    key_values[key] = value;
    return 0;
}

// RTLD_GLOBAL crashes the loader outside the first namespace.
EXPORTED void *dlopen(const char *path, int flags) {
    static void *(*_Atomic real)(const char *, int);
    if (!real)
        real = dlsym(RTLD_NEXT, "dlopen");
    void *volatile library = real(path, flags & ~RTLD_GLOBAL);
    return library;
}

EXPORTED ssize_t write(int file, const void *data, size_t size) {
    sigset_t signals = hold_write_signals();
    ssize_t written = syscall(SYS_write, file, data, size);
    release_write_signals(&signals, written < 0 ? errno : 0);
    return written;
}

EXPORTED void anchor_set_environment(char **environment) {
    environ = environment;
}

// Sets this libc's character tables, which a thread made by the other one lacks.
EXPORTED void anchor_greet_thread(void) {
    uselocale(LC_GLOBAL_LOCALE);
}
