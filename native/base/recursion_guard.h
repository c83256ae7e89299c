// Tells a thread's outermost call from those inside it: a runtime calls its own entry points, and hooks may call them.
#pragma once

#include "base/thread.h"

// What a frame pointer leads to, on x86-64 and aarch64 alike.
struct frame_record {
    void *caller_frame, *return_address;
};

struct outermost_call {
    const struct frame_record *frame;
    void *return_address; // as `frame` had it
};

extern THREAD_LOCAL bool inside_shim;
extern THREAD_LOCAL struct outermost_call outermost_call;

// Has an exception or a cancellation clear the guard as it passes through the current function. A cleanup attribute
// would do the same, but would make every process load libgcc_s.
#ifdef __GCC_HAVE_DWARF2_CFI_ASM
#define CLEAR_GUARD_ON_UNWINDING __asm__(".cfi_personality 0x1b, guard_personality") // 0x1b: a relative address
#else
#define CLEAR_GUARD_ON_UNWINDING
#endif

// `frame` is that of the function that will clear `inside_shim` again.
static inline void enter_shim(const struct frame_record *frame) {
    outermost_call = (struct outermost_call){frame, frame->return_address};
    inside_shim = true;
}

// Nothing tells us of a longjmp out of the outermost call, so this looks whether its frame is still there.
bool outermost_call_is_alive(const void *frame);

// `frame` is the caller's own.
static inline bool is_nested(const void *frame) {
    return inside_shim && outermost_call_is_alive(frame);
}
