// The first library of Python's private namespace. The shim patches the path of libpython into its dependencies, which
// makes libpython global there. What it defines overrides the namespace's own copy of libc.
#include "python/bootstrap.h"
#include "base/signals.h"

#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))
#define REAL(function, name)                                                                                           \
    ({                                                                                                                 \
        static void *_Atomic cached;                                                                                   \
        (__typeof__(&function))(cached ? cached : (cached = dlsym(RTLD_NEXT, name)));                                  \
    })

// Two copies of libc would hand out the same keys, and store their values in the same place.
enum { KEY_COUNT = 256 };
static atomic_uint keys_made;
static __thread const void *key_values[KEY_COUNT];

EXPORTED int pthread_key_create(pthread_key_t *key, void (*destructor)(void *)) {
    (void)destructor; // this libc does not see the application's threads end
    *key = atomic_fetch_add(&keys_made, 1);
    return *key < KEY_COUNT ? 0 : EAGAIN;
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

// The names that glibc's own libraries used before 2.34.
#define ALSO_INTERNAL(name) __asm__(".globl __" #name "\n.set __" #name ", " #name)
ALSO_INTERNAL(pthread_key_create);
ALSO_INTERNAL(pthread_getspecific);
ALSO_INTERNAL(pthread_setspecific);

// RTLD_GLOBAL crashes the loader outside the first namespace.
EXPORTED void *dlopen(const char *path, int flags) {
    void *volatile library = REAL(dlopen, "dlopen")(path, flags & ~RTLD_GLOBAL);
    return library;
}

// Python counts on SIGPIPE and SIGXFSZ being ignored, but they are the application's. These calls can raise them, and
// take only integers and pointers.
#define QUIET(name)                                                                                                    \
    EXPORTED intptr_t quiet_##name(intptr_t, intptr_t, intptr_t, intptr_t, intptr_t, intptr_t) __asm__(#name);         \
    intptr_t quiet_##name(intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e, intptr_t f) {                    \
        __auto_type real = REAL(quiet_##name, #name);                                                                  \
        sigset_t signals = hold_write_signals();                                                                       \
        int earlier_error = errno;                                                                                     \
        errno = 0;                                                                                                     \
        intptr_t result = real(a, b, c, d, e, f);                                                                      \
        release_write_signals(&signals, errno);                                                                        \
        errno = errno ? errno : earlier_error;                                                                         \
        return result;                                                                                                 \
    }

QUIET(write)
QUIET(writev)
QUIET(pwrite64)
QUIET(sendfile64)
QUIET(ftruncate64)
QUIET(fallocate64) // numpy.save
QUIET(fwrite)
QUIET(fflush)
QUIET(fseeko64)
QUIET(fclose)
QUIET(send)
QUIET(sendto)
QUIET(sendmsg)

// Sets this libc's character tables, which a thread made by the other one lacks.
static void init_thread(void) {
    uselocale(LC_GLOBAL_LOCALE);
}

// A deep copy, since the application's setenv frees what this libc would still point to.
static void copy_environment(char **environment) {
    clearenv();
    for (char *copy; environment && *environment && (copy = strdup(*environment)); environment++)
        putenv(copy);
    unsetenv("LD_PRELOAD");
    setenv("OPENBLAS_NUM_THREADS", "1", 1); // its thread pool would hang in a forked child
}

static void *do_nothing(void *nothing) {
    return nothing;
}

// A libc that has made no thread may believe that there is none. glibc 2.28 then leaves out the locking in malloc.
static void enable_libc_locking(void) {
    sigset_t before = hold_all_signals();
    pthread_t thread;
    if (REAL(pthread_create, "pthread_create")(&thread, NULL, do_nothing, NULL) == 0)
        REAL(pthread_join, "pthread_join")(thread, NULL);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static void start(char **environment) {
    init_thread();
    enable_libc_locking();
    copy_environment(environment);
}

// Not feholdexcept and fesetenv, which take several times as long.
static struct floating_point hold_floating_point(void) {
    struct floating_point held = {.flags = fetestexcept(FE_ALL_EXCEPT)};
    fegetmode(&held.mode);
    fesetmode(FE_DFL_MODE);
    return held;
}

static void restore_floating_point(struct floating_point held) {
    if (fetestexcept(FE_ALL_EXCEPT) != held.flags) {
        feclearexcept(FE_ALL_EXCEPT);
        fesetexcept(held.flags);
    }
    fesetmode(&held.mode);
}

EXPORTED const struct bootstrap bootstrap = {start, init_thread, hold_floating_point, restore_floating_point};
