// HIP 5 aborts when any registered library lacks code for a device, and does not say which library or device. It does
// so inside whichever call starts the runtime, so the abort itself is the one place where we can tell.
#include "agent.h"
#include "code.h"
#include "objects.h"
#include "routes.h"

#include <stdlib.h>
#include <string.h>

static bool is_hip_5(const void *address) {
    struct object object;
    return object_around(address, &object) && strstr(object.path, "libamdhip64") &&
           !runtime_function("hipGetDevicePropertiesR0600");
}

EXPORTED void abort(void) {
    struct thread *thread = is_hip_5(__builtin_return_address(0)) ? this_thread() : NULL;
    if (thread && !thread->in_python) {
        inside_shim = true;
        if (agent_ready(thread))
            explain_hip_binaries(thread);
    }
    ((void (*)(void))next_initial_symbol("abort"))();
    __builtin_unreachable();
}
