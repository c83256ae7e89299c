// Explains why HIP aborts. HIP 5 does when any registered library lacks code for a device, and HIP 6.3 when a module's
// file does. Neither says which code or device, and HIP 5 aborts in whichever call starts it. Both also abort when ROCr
// reports an error in a queue, such as a kernel's trap, for which there is no event that we could ask for.
#include "base/recursion_guard.h"
#include "handlers/code.h"
#include "loader/objects.h"
#include "loader/routes.h"
#include "python/agent.h"
#include "record/files.h"

#include <execinfo.h>
#include <stdlib.h>
#include <string.h>

static bool is_in_library(const void *address, const char *name) {
    struct object object;
    return object_around(address, &object) && strstr(object.path, name);
}

static bool is_in_callback_of_rocr(void) {
    void *callers[8];
    for (int i = backtrace(callers, sizeof callers / sizeof *callers); i--;)
        if (is_in_library(callers[i], "libhsa-runtime64"))
            return true;
    return false;
}

EXPORTED void abort(void) {
    struct thread *thread = is_in_library(__builtin_return_address(0), "libamdhip64") ? this_thread() : NULL;
    if (thread && agent_is_open && is_in_callback_of_rocr()) {
        append_event("fault", ", \"runtime\": \"hip\", \"queue_error\": true");
    } else if (thread && !thread->in_python) {
        inside_shim = true;
        bool is_hip_5 = !runtime_function("hipGetDevicePropertiesR0600");
        if (thread->loading && agent_ready(thread))
            agent_rare_upcall(thread, agent.lookup_failed, &(struct upcall){.binary = thread->loading}, NULL);
        else if (is_hip_5 && agent_ready(thread))
            explain_fat_binaries(thread);
    }
    ((void (*)(void))next_initial_symbol("abort"))();
    __builtin_unreachable();
}
