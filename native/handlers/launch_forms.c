// Launches whose description is not in their parameters. Each is unpacked into a plain one.
#include "handlers/launch.h"

#include "handlers/graphs.h"
#include "handlers/operations.h"
#include "loader/routes.h"

#include <stdlib.h>
#include <string.h>

// hipLaunchConfig_t. HIP_LAUNCH_CONFIG has the same layout, with a 32-bit size and padding.
struct launch_config {
    struct dim3 grid, block;
    uint32_t shared_memory;
    void *stream;
    const void *attributes;
    uint32_t attribute_count;
};

// hipLaunchParams
struct symbol_launch {
    void *function;
    struct dim3 grid, block;
    void **params;
    size_t shared_memory;
    void *stream;
};

// hipFunctionLaunchParams
struct function_launch {
    void *function;
    struct dim3 grid, block;
    uint32_t shared_memory;
    void *stream;
    void **params;
};

// hipKernelNodeParams
struct kernel_node {
    struct dim3 block;
    void **extra;
    void *function;
    struct dim3 grid;
    void **params;
    uint32_t shared_memory;
};

// hipGraphNodeParams
struct any_node {
    uint32_t type;
    word reserved;
    union {
        struct kernel_node kernel;
        void *child;
        char size[240];
    };
};

// rtKernelLaunchNames_t
struct launch_names {
    const char *library, *function, *op;
};

struct staged_launch {
    struct dim3 grid, block;
    uint64_t shared_memory;
    void *stream;
    struct bytes arguments;
    struct staged_launch *outer;
};

enum { KERNEL_NODE = 0, CHILD_NODE = 4, ALLOCATION_NODE = 10, LARGEST_STAGED_OFFSET = 1 << 20 };

#define COPY_GEOMETRY(to, from)                                                                                        \
    ((to)->grid = (from)->grid, (to)->block = (from)->block, (to)->shared_memory = (from)->shared_memory)

word on_configured_launch(struct thread *thread, struct call *call) {
    const struct launch_config *config = call->config;
    if (!config)
        return forward(thread, call);
    COPY_GEOMETRY(call, config);
    call->stream = config->stream;
    call->option_count = config->attribute_count;
    call->launch_options = config->attribute_count ? config->attributes : NULL;
    return on_launch(thread, call);
}

word on_legacy_launch(struct thread *thread, struct call *call) {
    call->grid = *call->grid_reference;
    call->block = *call->block_reference;
    return on_launch(thread, call);
}

// These have no handle, so the name's hash finds their plan.
word on_named_launch(struct thread *thread, struct call *call) {
    const struct launch_names *names = call->names; // one function serves every operator of a library
    const char *name = !names ? call->name : names->op ? names->op : names->function;
    struct call named = *call;
    named.name = name ? name : call->entry->name;
    named.function = (void *)call->entry;
    for (const char *letter = named.name; *letter; letter++)
        named.key = (named.key ^ (unsigned char)*letter) * 0x100000001b3;
    struct launch launch = {0};
    launch_begin(thread, &named, &launch);
    word result = launch.upcall.skip ? 0 : forward(thread, call);
    launch_end(thread, &launch, status_of(result));
    return result;
}

// `node` is a copy of the application's, which `call->node_params` points to if a hook changes it.
static word launch_node(struct thread *thread, struct call *call, struct kernel_node *node, void *node_params) {
    COPY_GEOMETRY(call, node);
    call->function = node->function;
    call->params = node->params;
    call->extra = node->extra;
    struct launch launch = {.into_graph = true};
    launch_begin(thread, call, &launch);
    if (launch.upcall.edited) {
        COPY_GEOMETRY(node, call);
        node->function = call->function;
        node->params = call->params;
        node->extra = call->extra;
        call->node_params = node_params;
    }
    word result = forward(thread, call);
    launch_end(thread, &launch, status_of(result));
    return result;
}

word on_kernel_node(struct thread *thread, struct call *call) {
    if (!call->node_params)
        return forward(thread, call);
    struct kernel_node node = *(const struct kernel_node *)call->node_params;
    return launch_node(thread, call, &node, &node);
}

word on_any_node(struct thread *thread, struct call *call) {
    const struct any_node *given = call->node_params;
    if (given && given->type == KERNEL_NODE) {
        struct any_node node = *given;
        return launch_node(thread, call, &node.kernel, &node);
    }
    word result = forward(thread, call);
    if (status_of(result) == 0 && given->type == CHILD_NODE)
        note_child_node(thread, call, given->child);
    else if (status_of(result) == 0)
        note_node_parameters(thread, call);
    if (status_of(result) == 0 && given->type == ALLOCATION_NODE)
        record_allocation_node(thread, &given->kernel);
    if (status_of(result) == 0)
        note_node_type(thread, given->type);
    return result;
}

union listed_launch {
    struct symbol_launch by_symbol;
    struct function_launch by_function;
};

#define BEGIN_LISTED(listed)                                                                                           \
    do {                                                                                                               \
        COPY_GEOMETRY(part, listed);                                                                                   \
        part->function = (listed)->function;                                                                           \
        part->params = (listed)->params;                                                                               \
        part->stream = (listed)->stream;                                                                               \
        launch_begin(thread, part, &parts[i].launch);                                                                  \
        COPY_GEOMETRY(listed, part);                                                                                   \
        (listed)->function = part->function;                                                                           \
        (listed)->params = part->params;                                                                               \
    } while (0)

// One call that launches on several devices.
word on_launch_list(struct thread *thread, struct call *call) {
    struct {
        struct call call;
        struct launch launch;
    } *parts = call->launches && call->launch_count <= MOST_DEVICES ? calloc(call->launch_count, sizeof *parts) : NULL;
    union listed_launch *list = parts ? malloc(call->launch_count * sizeof *list) : NULL;
    size_t count = list ? call->launch_count : 0;
    if (count)
        call->launches = memcpy(list, call->launches, count * sizeof *list);
    for (size_t i = 0; i < count; i++) {
        struct call *part = &parts[i].call;
        *part = *call;
        if (call->entry->form & HOST_SYMBOL)
            BEGIN_LISTED(&list[i].by_symbol);
        else
            BEGIN_LISTED(&list[i].by_function);
    }
    word result = forward(thread, call);
    for (size_t i = count; i--;)
        launch_end(thread, &parts[i].launch, status_of(result));
    free(list);
    free(parts);
    return result;
}

word on_configure_call(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    struct staged_launch *staged = status_of(result) == 0 ? calloc(1, sizeof *staged) : NULL;
    if (staged) {
        COPY_GEOMETRY(staged, call);
        staged->stream = call->stream;
        staged->outer = thread->staged;
        thread->staged = staged;
    }
    return result;
}

word on_setup_argument(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    struct staged_launch *staged = thread->staged;
    if (status_of(result) == 0 && staged && call->size && call->offset <= LARGEST_STAGED_OFFSET &&
        bytes_extend(&staged->arguments, call->offset + call->size))
        memcpy(staged->arguments.data + call->offset, call->value, call->size);
    return result;
}

void drop_staged_launch(struct thread *thread) {
    struct staged_launch *staged = thread->staged;
    thread->staged = staged->outer;
    free(staged->arguments.data);
    free(staged);
}

// HIP keeps a stack of them too, and an outer launch must not get a skipped one's geometry and arguments.
static word discard_staged_launch(const struct call *call) {
    __auto_type pop = call->entry->runtime == HIP ? RUNTIME_FUNCTION(__hipPopCallConfiguration) : NULL;
    struct symbol_launch unused;
    if (pop)
        pop((word)&unused.grid, (word)&unused.block, (word)&unused.shared_memory, (word)&unused.stream, 0, 0);
    return 0;
}

word on_staged_launch(struct thread *thread, struct call *call) {
    const struct staged_launch *staged = thread->staged;
    if (!staged)
        return forward(thread, call);
    COPY_GEOMETRY(call, staged);
    call->stream = staged->stream;
    call->args = staged->arguments.data;
    call->size = staged->arguments.size;
    struct launch launch = {0};
    launch_begin(thread, call, &launch);
    word result = launch.upcall.skip ? discard_staged_launch(call) : forward(thread, call);
    launch_end(thread, &launch, status_of(result));
    drop_staged_launch(thread);
    return result;
}
