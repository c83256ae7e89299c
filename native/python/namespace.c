// Before glibc 2.34, a second libpthread starts as if it were the only one. It takes over the calling thread, two
// signals and the loader's callbacks, after which the application's fork and setuid spin for ever, and libraries that
// it opens get no thread-local data on its threads. We give all three back.
#include "python/namespace.h"

#include "base/signals.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { DESCRIPTOR_WORDS = 128, CANCEL_SIGNAL = 32, SETUID_SIGNAL = 33, STACK_SIZE = 8 << 20 };

struct request {
    const char *path, *problem;
    void *library;
};

static void open_plainly(struct request *request) {
    if (!(request->library = dlmopen(LM_ID_NEWLM, request->path, RTLD_NOW)))
        request->problem = strdup(dlerror()) ?: "out of memory";
}

// The thread's links are the two words that now lead to a list of one. Returns the head of that list, if any.
static void **relink_thread(void **descriptor, void *const *before) {
    for (size_t i = 0; i + 1 < DESCRIPTOR_WORDS; i++) {
        void **head = descriptor[i];
        Dl_info unused;
        if (head != before[i] && head == descriptor[i + 1] && dladdr(head, &unused) && head[0] == &descriptor[i]) {
            memcpy(&descriptor[i], &before[i], 2 * sizeof *before);
            return head[0] = head[1] = head;
        }
    }
    return NULL;
}

// Both copies come from one file, so each callback lies at the same offset in the first. `data` is in the second, and
// comes after its code.
static void restore_callbacks(const void *data) {
    void *first = dlopen("libpthread.so.0", RTLD_LAZY | RTLD_NOLOAD);
    uintptr_t *state = dlsym(RTLD_DEFAULT, "_rtld_global");
    struct link_map *object;
    const ElfW(Sym) * symbol;
    Dl_info second;
    if (!first || dlinfo(first, RTLD_DI_LINKMAP, &object) != 0 ||
        !dladdr1(state, &second, (void **)&symbol, RTLD_DL_SYMENT) || !symbol || !dladdr(data, &second))
        return;
    for (size_t i = 0; i < symbol->st_size / sizeof *state; i++)
        if ((uintptr_t)second.dli_fbase < state[i] && state[i] < (uintptr_t)data)
            state[i] += object->l_addr - (uintptr_t)second.dli_fbase;
}

// sigaction refuses libpthread's own signals.
static void exchange_handler(int number, const void *action, void *before) {
    syscall(SYS_rt_sigaction, number, action, before, sizeof(uint64_t));
}

static void *open_and_repair(void *request) {
    void **descriptor = (void **)pthread_self(), *before[DESCRIPTOR_WORDS], *cancelling[4], *setting_uid[4];
    memcpy(before, descriptor, sizeof before);
    exchange_handler(CANCEL_SIGNAL, NULL, cancelling);
    exchange_handler(SETUID_SIGNAL, NULL, setting_uid);
    open_plainly(request);
    exchange_handler(CANCEL_SIGNAL, cancelling, NULL);
    exchange_handler(SETUID_SIGNAL, setting_uid, NULL);
    void **head = relink_thread(descriptor, before);
    if (head)
        restore_callbacks(head);
    return NULL;
}

// Threads that bring their own stack have a list to themselves, which the application's will not change meanwhile.
static bool open_on_own_thread(struct request *request) {
    void *stack = aligned_alloc(getpagesize(), STACK_SIZE);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_t thread;
    sigset_t signals = hold_all_signals();
    bool started = stack && pthread_attr_setstack(&attributes, stack, STACK_SIZE) == 0 &&
                   pthread_create(&thread, &attributes, open_and_repair, request) == 0;
    sigprocmask(SIG_SETMASK, &signals, NULL);
    if (started)
        pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    free(stack);
    return started;
}

void *open_namespace(const char *path, bool in_loader, const char **problem) {
    struct request request = {.path = path};
    if (strverscmp(gnu_get_libc_version(), "2.34") >= 0)
        open_plainly(&request);
    else if (in_loader || !open_on_own_thread(&request))
        open_and_repair(&request);
    *problem = request.problem;
    return request.library;
}
