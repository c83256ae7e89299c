// An unwinder cannot be sent through the private Python: before glibc 2.35 it sees one namespace only, and a spare
// stack leads nowhere. So the frame that unwinds exclusive_requests to have been called from where Python was entered.
#include "python/callers.h"

#include "base/recursion_guard.h"
#include "loader/objects.h"
#include "loader/routes.h"

#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

// A return address is signed for the frame that saved it, so a borrowed one would fail the check.
#ifdef __ARM_FEATURE_PAC_DEFAULT
#define UNSIGNED_RETURN __attribute__((target("branch-protection=none")))
#else
#define UNSIGNED_RETURN
#endif

static THREAD_LOCAL struct frame_record mark;

__attribute__((noinline)) static void set_mark(void *frame) {
    mark = (struct frame_record){frame, __builtin_return_address(0)};
}

__attribute__((noinline)) void marked_python_call(struct thread *thread, struct python_call *call) {
    // With a frame of unknown size, the unwind tables have to go by the frame pointer, which is all that we keep.
    volatile size_t size = 1;
    *(volatile char *)alloca(size) = 0;
    set_mark(__builtin_frame_address(0));
    python_call(thread, call);
    mark.caller_frame = NULL;
}

UNSIGNED_RETURN __attribute__((noinline)) static void unwind_from_mark(struct callers *callers) {
    void *volatile *record = __builtin_frame_address(0);
    struct frame_record own = {record[0], record[1]};
    record[0] = mark.caller_frame;
    record[1] = mark.return_address;
    callers->count = backtrace(callers->addresses, sizeof callers->addresses / sizeof *callers->addresses);
    record[0] = own.caller_frame;
    record[1] = own.return_address;
}

static void *application_function(const char *name) {
    void *global = real_dlsym(RTLD_DEFAULT, name);
    if (!global)
        dlerror();
    return global ? global : next_loaded_symbol(name);
}

// Neither function needs the application's GIL, and both may be called before and after its Python's lifetime.
static void find_python_thread(struct callers *callers) {
    static const char *_Atomic version;
    void *(*this_thread_state)(void) = application_function("PyGILState_GetThisThreadState");
    if (!this_thread_state || !(callers->python_thread = this_thread_state()))
        return;
    const char *(*get_version)(void) = version ? NULL : application_function("Py_GetVersion");
    callers->python_version = get_version ? (version = get_version()) : version;
}

static int note_unloads(struct dl_phdr_info *object, size_t size, void *callers) {
    (void)size;
    ((struct callers *)callers)->unloads = object->dlpi_subs;
    return 1;
}

void find_callers(struct callers *callers) {
    dl_iterate_phdr(note_unloads, callers);
    if (mark.caller_frame) {
        unwind_from_mark(callers);
        find_python_thread(callers);
    }
}
