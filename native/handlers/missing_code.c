// HIP 5 aborts when any registered library lacks code for a device, and HIP 6.3 when a module's file does. Neither says
// which code or device. HIP 5 does so in whichever call starts it, so the abort is the one place where we can tell.
#include "base/recursion_guard.h"
#include "handlers/code.h"
#include "loader/objects.h"
#include "loader/routes.h"
#include "python/agent.h"

#include <stdlib.h>
#include <string.h>

static bool is_in_hip(const void *address) {
    struct object object;
    return object_around(address, &object) && strstr(object.path, "libamdhip64");
}

EXPORTED void abort(void) {
    struct thread *thread = is_in_hip(__builtin_return_address(0)) ? this_thread() : NULL;
    if (thread && !thread->in_python) {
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
