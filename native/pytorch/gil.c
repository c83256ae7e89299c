#include "pytorch/gil.h"

#include "base/signals.h"
#include "pytorch/library.h"

#include <stdlib.h>

enum { SECONDS_FOR_GIL = 1 };

static struct {
    int (*is_initialized)(void), (*holds_gil)(void), (*take_gil)(void);
    void (*release_gil)(int);
    void (*fetch_error)(void **, void **, void **), (*restore_error)(void *, void *, void *);
    int (*disable_collector)(void), (*enable_collector)(void); // null before 3.10
} api;

struct request {
    void (*work)(void *), *context;
    atomic_bool is_claimed; // by the thread that starts the work, or by the caller as it gives up
};

static atomic_int threads_left_behind;

bool find_gil_functions(void) {
    FIND(api.disable_collector, "PyGC_Disable");
    FIND(api.enable_collector, "PyGC_Enable");
    return FIND(api.is_initialized, "Py_IsInitialized") && FIND(api.holds_gil, "PyGILState_Check") &&
           FIND(api.take_gil, "PyGILState_Ensure") && FIND(api.release_gil, "PyGILState_Release") &&
           FIND(api.fetch_error, "PyErr_Fetch") && FIND(api.restore_error, "PyErr_Restore");
}

// False if the caller has given up. The collector is off, since it would run the application's finalizers.
static bool serve(struct request *request) {
    int gil = api.take_gil();
    bool is_wanted = !atomic_exchange(&request->is_claimed, true);
    if (is_wanted) {
        void *type, *value, *traceback;
        api.fetch_error(&type, &value, &traceback);
        bool was_collecting = api.disable_collector && api.disable_collector();
        request->work(request->context);
        if (was_collecting)
            api.enable_collector();
        api.restore_error(type, value, traceback);
    }
    api.release_gil(gil);
    return is_wanted;
}

static void *serve_on_thread(void *request) {
    if (!serve(request)) {
        free(request);
        threads_left_behind--;
    }
    return NULL;
}

bool with_gil(void (*work)(void *), void *context) {
    if (!api.is_initialized())
        return false;
    if (api.holds_gil())
        return serve(&(struct request){.work = work, .context = context});

    struct request *request = threads_left_behind ? NULL : malloc(sizeof *request);
    if (!request)
        return false;
    *request = (struct request){.work = work, .context = context};
    pthread_t thread;
    bool has_ended = !start_thread(&thread, serve_on_thread, request) || join_within(thread, SECONDS_FOR_GIL);
    bool is_served = atomic_exchange(&request->is_claimed, true);
    if (!has_ended && !is_served) {
        threads_left_behind++;
        pthread_detach(thread);
        return false;
    }
    if (!has_ended)
        pthread_join(thread, NULL);
    free(request);
    return is_served;
}
