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
    ARGS_HOST,         // `size` bytes at `args`, with `placeholders`
    ARGS_DEVICE,       // `size` bytes at the device address `args`
    ARGS_EX,           // `args_ex`
    ARGS_HANDLE,       // a KernelArgs in `args_handle`
    ARGS_BUILT,        // a LaunchArgs in `args_handle`
    ARGS_OPAQUE,       // AI CPU and fusion launches, which we only count and name
    ARGS_GRAPH,        // none, since a whole graph is launched

    // Loads, by where the code is.
    FAT_BINARY = 1,  // behind the wrapper at `image`, until it is unregistered
    FROM_POINTER,    // at `image`, with no size given
    FROM_BYTES,      // `size` bytes at `image`
    FROM_DESCRIPTOR, // as `descriptor` says
    FROM_FILE,

    // Changes to graphs. A call that sets the parameters of a node has no variety.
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
    GRAPH_BEGIN_CAPTURE,
    GRAPH_RESUME_CAPTURE, // into a graph that exists
    GRAPH_BIND_STREAM,

    // Copies, fills and the calls that order work, which Python follows for `on_operation`. They start above the other
    // lists. With ON_STREAM the call gives its task to `stream`, and without it the host does it.
    TASK_COPY = 32, // `size` bytes in each of `rows`, if the call has those
    TASK_FILL,
    TASK_OTHER_COPY, // a copy or fill whose bytes we do not work out
    TASK_OTHER_WORK,
    TASK_RECORD,
    TASK_WAIT_EVENT, // or a query, which may answer through `out`
    TASK_WAIT_STREAM,
    TASK_TIME_EVENTS,
    TASK_RESET_EVENT, // on the host, any notifies
    TASK_NOTIFY,      // `event` is the notify
    TASK_WAIT_NOTIFY,
    TASK_WAIT_VALUE,
    TASK_WRITE_VALUE,
    TASK_CALLBACK, // anything that may both wait and signal
    TASK_MAY_WAIT,
    TASK_SHARE_EVENT,
    TASK_GRAPH_NODE, // one that may order its graph with other work
    TASK_DESTROY_EVENT,
    TASK_DESTROY_STREAM,

    // The variety of an allocation is its `enum memory_kind`.

    HOST_SYMBOL = 1 << 8, // `function` is an address in the application, not one of the runtime's handles
    BY_KEY = 1 << 9,      // the kernel is the one with tiling key `key` in `launched_binary`
    BY_NAME = 1 << 10,
    PER_THREAD = 1 << 11, // stream 0 means the thread's own stream
    WORK_ITEMS = 1 << 12,
    WHOLE_DEVICE = 1 << 13,
    GUARDABLE = 1 << 14, // we may allocate more, and shift the result
    ON_STREAM = 1 << 15,
    SIZE_PITCHED = 1 << 16,
    SIZE_3D = 1 << 17,
    SIZE_FROM_RUNTIME = 1 << 18,
    SIZE_EXTERNAL = 1 << 19,
    FOR_HOOKS = 1 << 20,   // of no use without a hook for launches, so a lookup by name may get the real function
    IPC_HANDLE = 1 << 24,  // it shares memory through a hipIpcMemHandle_t
    POOL_HANDLE = 1 << 25, // or through a hipMemPoolPtrExportData
    NO_ACCESS = 1 << 26,   // no device can reach the mapping until a later call allows it
};

struct dim3 {
    uint32_t x, y, z;
};

struct extent {
    size_t width, height, depth;
};

struct pitched_pointer {
    void *address;
    size_t pitch, width, height;
};

struct ipc_handle {
    uint64_t words[8];
};

// The wrapper stores its parameters here, and `forward` takes them from here, so a hook's edits reach the runtime.
// A member that the call does not have is zero.
struct call {
    const struct entry_point *entry;
    void *real;   // the runtime's function
    void *caller; // the return address

    union {
        void *function; // what is launched, registered or looked up
        void *launched_binary, *launched_graph;
    };
    void *stream;
    void *graph, *node; // CANN: `graph` is a model, or a task group that is being updated
    void *args_handle;  // CANN's KernelArgs or LaunchArgs
    const char *name;   // of a kernel, a variable or a file
    uint64_t key;       // a tiling key
    size_t size;        // in bytes
    void **out;         // where the runtime stores a new handle or address

    // A call uses one of these groups; the compiler warns of a line of calls.def that mixes two. Sharing their room
    // keeps a launch cheap. The first must be the largest, since it is the one that C clears by default.
    union {
        struct { // launches
            struct dim3 grid, block;
            size_t shared_memory;
            void **params, **extra;
            union {
                void *args;
                const struct args_ex *args_ex;
            };
            const struct patch *placeholders;
            size_t placeholder_count;
            const void *launch_options; // the attributes, in the form that goes with the call's variety
            // What a handler unpacks into the members above.
            union {
                struct {
                    const struct dim3 *grid_reference, *block_reference;
                };
                struct {
                    void *launches;
                    uint32_t launch_count;
                };
                struct {
                    const struct launch_attributes *attributes;
                    uint32_t other_attribute_count; // those that a changed launch would lose
                };
                struct {
                    const struct launch_config *config;
                    uint32_t option_count;
                };
                struct {
                    void *start_event, *stop_event;
                };
                const struct launch_names *names;
                void *node_params;
            };
        };
        struct { // arguments that come before their launch
            const void *value;
            size_t offset;
            void *parameter; // its handle
            const char *buffer;
            size_t host_input_size;
            const uint64_t *const *size_words;
            uint32_t dfx_word_count;
        };
        struct { // code
            void *binary;
            const void *image;
            const struct dev_binary *descriptor;
            const struct load_options *load_options;
            void *variable;    // its host symbol
            uint32_t capacity; // of `out`
        };
        struct { // graphs
            void *source_graph, *child_graph;
            uint32_t enabled;
        };
        struct { // allocations
            void *address;
            size_t *out_size, *out_pitch;
            size_t height;
            union {
                const struct external_buffer *external_buffer;
                struct extent extent;
                struct ipc_handle ipc_handle;
                struct {
                    struct ipc_handle *shared_handle;
                    const void *list; // of attributes, or of access rights
                    size_t list_length;
                    uint32_t option; // CANN's policy for pages, or the attribute that is asked for
                };
            };
        };
        struct { // aclnn's tensors
            const int64_t *shape, *strides;
            uint64_t rank;
            int64_t storage_offset;
            const void *storage;
            const void *tensor; // or a list of them
            const void *const *members;
            uint32_t dtype, format;
        };
        struct { // copies and fills
            void *destination;
            const void *source;
            uint32_t direction;
            union {
                struct {
                    size_t destination_pitch, source_pitch, rows;
                };
                struct {
                    struct pitched_pointer pitched;
                    struct extent box;
                };
            };
        };
        void *event;
        uint32_t peer; // a device
    };
    word unread[8]; // integers and pointers each take a whole register or stack slot, so one type carries them all
};

_Static_assert(offsetof(struct call, unread) == offsetof(struct call, block_reference) + sizeof(void *),
               "launches must be the largest group");
_Static_assert(sizeof(struct call) <= 256, "memset takes a slower path above this size, in every launch");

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
handler on_create_tensor, on_create_tensor_list, on_forget_tensor, on_executor_cache;
handler on_begin_capture, on_end_capture, on_divert_stream, on_graph_change, on_graph_release;
handler on_task_group, on_graph_launch;
handler on_allocate, on_allocation_node, on_free, on_set_access, on_upload;
handler on_address_range, on_pointer_attributes, on_export;
handler on_register_memory, on_unregister_memory, on_create_stream, on_freeing_reset;
handler on_device_change, on_enable_peer, on_reset, on_wait, on_blocking_copy, on_record_event, on_wait_event;
handler on_operation;
