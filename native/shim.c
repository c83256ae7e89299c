// The exported entry points: one wrapper for each line of calls.def. The loader's functions are in loader/.
#include "base/recursion_guard.h"
#include "base/thread.h"
#include "loader/routes.h"
#include "parameters.h"

#include <errno.h>

__attribute__((flatten, noinline)) static word dispatch_outermost(struct call *call) {
    CLEAR_GUARD_ON_UNWINDING;
    enter_shim(__builtin_frame_address(0));
    int saved_errno = errno;
    struct thread *thread = this_thread();
    bool ours = thread && route_call(call);
    word result;
    if (ours) {
        thread->saved_errno = saved_errno;
        result = call->entry->handle(thread, call);
        errno = thread->saved_errno;
    } else {
        errno = saved_errno;
        result = forward_unrecorded(call);
    }
    inside_shim = false;
    return result;
}

__attribute__((noinline)) static word dispatch_maybe_nested(struct call *call) {
    return is_nested(__builtin_frame_address(0)) ? forward_unrecorded(call) : dispatch_outermost(call);
}

static word dispatch(struct call *call) {
    return inside_shim ? dispatch_maybe_nested(call) : dispatch_outermost(call);
}

#define DECLARE(parameter, n) TYPE_OF(parameter, n) argument_##n
#define STORE(parameter, n) .MEMBER_OF(parameter, n) = argument_##n
#define LOAD(parameter, n) call->MEMBER_OF(parameter, n)

#define WRAPPER(symbol, id, target, ...)                                                                               \
    word symbol(EACH(DECLARE, __VA_ARGS__)) {                                                                          \
        struct call call = {                                                                                           \
            .entry = &entries[id], .real = target, .caller = __builtin_return_address(0), EACH(STORE, __VA_ARGS__)};   \
        return dispatch(&call);                                                                                        \
    }

// A lookup on a library's handle gets a wrapper of its own, since it may mean another function than the linker would
// pick: one that comes after another preloaded library, for example.
#define CALL(runtime, symbol, handler, form, ...)                                                                      \
    EXPORTED WRAPPER(symbol, ID_##symbol, NULL,                                                                        \
                     __VA_ARGS__) static WRAPPER(by_handle_##symbol, ID_##symbol, real_by_handle[ID_##symbol],         \
                                                 __VA_ARGS__) static word forward_##symbol(const struct call *call) {  \
        return ((word(*)(EACH(TYPE_OF, __VA_ARGS__)))call->real)(EACH(LOAD, __VA_ARGS__));                             \
    }
#include "calls.def"
#undef CALL

const struct entry_point entries[ENTRY_COUNT] = {
#define CALL(runtime, symbol, handler, form, ...)                                                                      \
    {#symbol, handler, forward_##symbol, by_handle_##symbol, runtime, form},
#include "calls.def"
#undef CALL
};
