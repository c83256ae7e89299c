#include "base/recursion_guard.h"

#include "base/stack.h"
#include "loader/objects.h"

#include <unwind.h>

THREAD_LOCAL bool inside_shim;
THREAD_LOCAL struct outermost_call outermost_call;

static void abandon_call(void) {
    inside_shim = false;
    if (current_thread)
        current_thread->loading = NULL;
}

__attribute__((used)) _Unwind_Reason_Code guard_personality(int version, _Unwind_Action actions) {
    (void)version;
    if (actions & _UA_CLEANUP_PHASE)
        abandon_call();
    return _URC_CONTINUE_UNWIND;
}

// Without sanitizers, since the frame may be a dead one.
RUNS_EARLY bool outermost_call_is_alive(const void *frame) {
    struct thread *thread = current_thread;
    const struct frame_record *outermost = outermost_call.frame;
    // A coroutine's stack may have been freed, and addresses on two stacks say nothing about depth.
    if (!thread || thread->in_python || !is_on_own_stack(thread, outermost))
        return true;
    bool is_above = (word)frame >= (word)outermost && is_on_own_stack(thread, frame);
    if (!is_above && outermost->return_address == outermost_call.return_address)
        return true;
    abandon_call();
    return false;
}
