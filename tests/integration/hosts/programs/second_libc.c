/* second_libc LIBRARY: opens a second libpthread from a thread, as the shim does, and then uses all that libpthread
 * keeps track of. LIBRARY is a build of static_tls.c. */
#include "python/namespace.h"
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_barrier_t in_step;
static char *(*use_taken)(void);

static void *open_second(void *in_loader) {
    const char *problem;
    assert(open_namespace("libpthread.so.0", in_loader != NULL, &problem));
    pthread_barrier_wait(&in_step);
    pthread_barrier_wait(&in_step);
    return NULL;
}

static void *look_on(void *unused) {
    pthread_barrier_wait(&in_step);
    pthread_barrier_wait(&in_step);
    assert(use_taken()[0] == 1);
    return unused;
}

int main(int, char **arguments) {
    alarm(20);
    for (int in_loader = 0; in_loader < 2; in_loader++) {
        pthread_t opener, onlooker;
        pthread_barrier_init(&in_step, NULL, 3);
        pthread_create(&onlooker, NULL, look_on, NULL);
        pthread_create(&opener, NULL, open_second, in_loader ? &in_loader : NULL);
        pthread_barrier_wait(&in_step);
        use_taken = dlsym(dlopen(arguments[1], RTLD_NOW), "use_taken");
        assert(setgid(getgid()) == 0);
        pthread_barrier_wait(&in_step);
        pthread_join(opener, NULL);
        pthread_join(onlooker, NULL);

        int status;
        if (fork() == 0)
            _exit(0);
        assert(wait(&status) > 0 && status == 0);
        puts("intact");
    }
}
