// An intercepted call on its way through the shim. interpose/runtimes/shim.py mirrors these structs and forms.
#pragma once

#include "record/log_format.h"

#include <stdbool.h>
#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))

typedef uintptr_t word;

enum runtime { HIP, CANN, RUNTIME_COUNT };

// A form tells a handler which variety of its call it has. The low byte is one of a list; the rest are flags.
enum form {
    VARIETY = 0xff,

    // Launches, by how the arguments come.
    ARGS_POINTERS = 1, // `params`, one pointer per parameter, or HIP's `extra`
    ARGS_STAGED,       // through earlier SetupArgument calls
    ARGS_HOST,         // `size` bytes at `data`, with `count` placeholders at `details`
    ARGS_DEVICE,       // `size` bytes at the device address `data`
    ARGS_EX,           // an rtArgsEx_t at `details`
    ARGS_HANDLE,       // a KernelArgs `handle`
    ARGS_BUILT,        // a LaunchArgs `handle`
    ARGS_OPAQUE,       // AI CPU and fusion launches, which we only count and name
    ARGS_GRAPH,        // none: `function` is a graph

    // Loads, by where the code is.
    FAT_BINARY = 1,  // behind the wrapper at `data`, until it is unregistered
    FROM_POINTER,    // at `data`, with no size given
    FROM_BYTES,      // `size` bytes at `data`, with options at `details`
    FROM_DESCRIPTOR, // an rtDevBinary_t at `details`
    FROM_FILE,

    // Changes to graphs, which Python keeps track of.
    GRAPH_CLONE = 1,
    GRAPH_INSTANTIATE,
    GRAPH_UPDATE,
    GRAPH_DESTROY,
    GRAPH_SET_CHILD,
    GRAPH_REMOVE_NODE,
    GRAPH_ENABLE_NODE,
    GRAPH_READ_NODE,
    GRAPH_BEGIN_GROUP,
    GRAPH_END_GROUP,
    GRAPH_BEGIN_UPDATE,
    GRAPH_END_CAPTURE,

    // The variety of an allocation is its `enum memory_kind`.

    HOST_SYMBOL = 1 << 8, // `function` is an address in the application, not one of the runtime's handles
    BY_KEY = 1 << 9,      // the kernel is the one with tiling key `key` in a binary
    BY_NAME = 1 << 10,
    PER_THREAD = 1 << 11, // stream 0 means the thread's own stream
    WORK_ITEMS = 1 << 12,
    WHOLE_DEVICE = 1 << 13,
    GUARDABLE = 1 << 14, // we may allocate more, and shift the result
    ON_STREAM = 1 << 15,
    SIZE_PITCHED = 1 << 16,
    SIZE_3D = 1 << 17,
    SIZE_FROM_RUNTIME = 1 << 18,
    SIZE_IN_DETAILS = 1 << 19, // after an offset
};

struct dim3 {
    uint32_t x, y, z;
};

struct extent {
    size_t width, height, depth;
};

struct ipc_handle {
    char bytes[64];
};

// The wrapper stores its parameters here, and `forward` takes them from here, so a hook's edits reach the runtime.
struct call {
    const struct entry_point *entry;
    void *real;   // the runtime's function
    void *caller; // the return address
    void *function, *handle, *graph, *stream, *data, *details;
    const char *name;
    void **params, **extra, **out;
    size_t *out_size;
    uint64_t key, size, count, shared_memory;
    struct dim3 grid, block;
    union {
        word unread[8];
        struct extent extent;
        struct ipc_handle ipc_handle;
    };
};

struct thread;
typedef word handler(struct thread *, struct call *);

struct entry_point {
    const char *name;
    handler *handle;
    word (*forward)(const struct call *);
    void *by_handle; // the wrapper that dlsym hands out in place of a library's own function
    uint32_t runtime, form;
};

enum entry_id {
#define CALL(runtime, name, ...) ID_##name,
#include "calls.def"
#undef CALL
    ENTRY_COUNT
};

extern const struct entry_point entries[ENTRY_COUNT];

// Every call returns a word, of which a status uses the low half.
static inline int32_t status_of(word result) {
    return (int32_t)result;
}

static inline void *stream_of(const struct call *call) {
    void *const thread_stream = (void *)2;
    return !call->stream && (call->entry->form & PER_THREAD) ? thread_stream : call->stream;
}

handler on_load, on_unload, on_register_function, on_register_variable, on_get_function, on_alias_function;
handler on_list_functions, on_alias_binary;
handler on_launch, on_configured_launch, on_legacy_launch, on_launch_list, on_named_launch, on_kernel_node, on_any_node;
handler on_configure_call, on_setup_argument, on_staged_launch, on_size_words, on_dfx_ring;
handler on_arguments_init, on_arguments_append, on_arguments_buffer, on_arguments_update, on_arguments_build;
handler on_attributed_launch, on_arguments_reset, on_arguments_destroy;
handler on_begin_capture, on_end_capture, on_divert_stream, on_graph_change, on_graph_release;
handler on_allocate, on_allocation_node, on_free, on_address_range, on_upload;
handler on_register_memory, on_unregister_memory, on_create_stream, on_freeing_reset;
handler on_device_change, on_enable_peer, on_reset, on_wait, on_blocking_copy, on_record_event, on_wait_event;
