// What each call that builds or changes a graph does to the table of graphs.
// An application may not change a graph while another thread reads it, so the caller's own graph is read unlocked.
#include "handlers/graphs.h"

#include "loader/routes.h"
#include "record/graph_table.h"

#include <stdlib.h>

// CANN updates a model's kernels by the task group that they were captured in.
struct task_group {
    void *model;
    size_t first, next; // positions in the model
};

static struct map groups, open_groups; // by handle, and by stream

static struct graph *graph_of(const void *handle) {
    lock_tables();
    struct graph *graph = find_graph(handle);
    unlock_tables();
    return graph;
}

// The caller frees them.
static void **ask_for_nodes(void *graph, size_t *count) {
    *count = list_graph_nodes(graph, NULL, 0);
    void **handles = calloc(*count + 1, sizeof *handles);
    *count = handles && *count ? list_graph_nodes(graph, handles, *count) : 0;
    return handles;
}

// Calls `visit` for the nodes that we keep, in the order in which they run, with their place among all nodes.
static void visit_in_order(struct graph *graph, void (*visit)(const struct node *, size_t, void *), void *context) {
    struct map by_handle = {0};
    for (size_t i = 0; i < node_count(&graph->nodes); i++)
        map_put(&by_handle, node_at(&graph->nodes, i)->handle, 0, node_at(&graph->nodes, i));
    size_t count;
    void **handles = ask_for_nodes(graph->handle, &count);
    for (size_t i = 0; i < count; i++) {
        const struct node *node = map_get(&by_handle, handles[i], 0);
        if (node)
            visit(node, i, context);
    }
    free(handles);
    map_clear(&by_handle);
}

struct flattening {
    struct bytes nodes; // without references of their own
    void *parent;
};

static void flatten(void *handle, struct flattening *flat);

static void flatten_node(const struct node *node, size_t place, void *context) {
    (void)place;
    struct flattening *flat = context;
    void *parent = flat->parent;
    if (node->child) {
        flat->parent = parent ? parent : node->handle;
        flatten(node->child, flat);
        flat->parent = parent;
    } else {
        append_node(&flat->nodes, (struct node){.handle = node->handle, .parent = parent, .kernel = node->kernel});
    }
}

// Python finds a watched kernel by its place in the runtime's order, so then even a chain is asked about.
static void flatten(void *handle, struct flattening *flat) {
    struct graph *graph = graph_of(handle);
    if (graph && graph->is_chain && !watched_graph_kernels)
        for (size_t i = 0; i < node_count(&graph->nodes); i++)
            flatten_node(node_at(&graph->nodes, i), i, flat);
    else if (graph)
        visit_in_order(graph, flatten_node, flat);
}

// An executable graph keeps its node handles, and takes the kernels of `source` in order. With `parent`, only the
// kernels of that child graph node change.
static void take_kernels(void *executable, void *parent, void *source) {
    struct flattening flat = {.parent = parent};
    flatten(source, &flat);
    lock_tables();
    struct graph *graph = find_or_add_graph(executable);
    for (size_t i = 0, position = 0; graph && i < node_count(&flat.nodes); i++, position++) {
        const struct node *given = node_at(&flat.nodes, i);
        size_t count = node_count(&graph->nodes);
        while (parent && position < count && node_at(&graph->nodes, position)->parent != parent)
            position++;
        struct node empty = {.handle = given->handle, .parent = given->parent};
        struct node *node = position < count ? node_at(&graph->nodes, position) : append_node(&graph->nodes, empty);
        if (node)
            replace_kernel(&node->kernel, given->kernel);
    }
    if (graph)
        graph->is_executable = graph->has_changed = true;
    unlock_tables();
    free(flat.nodes.data);
}

static void add_node(void *handle, struct node added, struct graph_kernel *kernel) {
    lock_tables();
    struct graph *graph = find_or_add_graph(handle);
    struct node *node = graph ? append_node(&graph->nodes, added) : NULL;
    if (node) {
        replace_kernel(&node->kernel, kernel);
        graph->is_chain = false;
    }
    unlock_tables();
}

struct cloning {
    void *clone, **twins;
    size_t twin_count;
};

static void embed(void *graph, void *node, void *child);

static void clone_node(const struct node *node, size_t place, void *context) {
    const struct cloning *cloning = context;
    if (place < cloning->twin_count && node->child)
        embed(cloning->clone, cloning->twins[place], node->child);
    else if (place < cloning->twin_count)
        add_node(cloning->clone, (struct node){.handle = cloning->twins[place]}, node->kernel);
}

static void follow_clone(void *source, void *clone) {
    struct graph *graph = graph_of(source);
    if (!graph || source == clone)
        return;
    struct cloning cloning = {.clone = clone};
    cloning.twins = ask_for_nodes(clone, &cloning.twin_count);
    visit_in_order(graph, clone_node, &cloning);
    free(cloning.twins);
}

// A node has its own copy of a child graph, which the application can get and change.
static void embed(void *graph, void *node, void *child) {
    __auto_type ask = RUNTIME_FUNCTION(hipGraphChildGraphNodeGetGraph);
    void *copy;
    if (ask && ask((word)node, (word)&copy, 0, 0, 0, 0) == 0) {
        follow_clone(child, copy);
        add_node(graph, (struct node){.handle = node, .child = copy}, NULL);
    }
}

// Gives the handle of the graph that had the node.
static void *forget_node(void *handle) {
    lock_tables();
    struct graph *graph = NULL;
    struct node *node = find_node(&graph, handle);
    if (node)
        remove_node(graph, node);
    void *owner = graph ? graph->handle : NULL;
    unlock_tables();
    return owner;
}

static void set_child(const struct call *call) {
    void *owner;
    if (call->out)
        embed(call->graph, *call->out, call->child_graph);
    else if (call->graph)
        take_kernels(call->graph, call->node, call->child_graph);
    else if ((owner = forget_node(call->node)))
        embed(owner, call->node, call->child_graph);
}

static void forget_graph(void *handle) {
    struct graph *graph = find_graph(handle);
    for (size_t i = 0; graph && groups.count && i < node_count(&graph->nodes); i++) {
        void *parent = node_at(&graph->nodes, i)->parent;
        const struct task_group *group = map_get(&groups, parent, 0);
        if (group && group->model == handle)
            free(map_remove(&groups, parent, 0));
    }
    remove_graph(handle);
}

static void begin_capture(const struct call *call, bool is_new) {
    // A reset, or a failure that we did not see, may have destroyed an earlier owner of the handle.
    if (is_new) {
        forget_graph(call->graph);
        free(map_remove(&groups, call->graph, 0));
    }
    struct graph *graph = find_or_add_graph(call->graph);
    if (graph) {
        graph->stream = stream_of(call);
        graph->is_capturing = true;
        graph->is_chain = is_new;
    }
}

static void end_capture(const struct call *call, int32_t status) {
    struct graph *graph = status != 0 ? find_capture(stream_of(call)) : find_graph(call->out ? *call->out : NULL);
    if (graph && status != 0)
        forget_graph(graph->handle);
    else if (graph)
        graph->is_capturing = false;
}

static void begin_group(const struct call *call) {
    const struct graph *graph = find_graph(call->graph);
    struct task_group *group = graph ? malloc(sizeof *group) : NULL;
    free(map_remove(&open_groups, call->stream, 0));
    if (group && map_put(&open_groups, call->stream, 0, group))
        *group = (struct task_group){.model = call->graph, .first = node_count(&graph->nodes)};
    else
        free(group);
}

// Until now, the group's nodes have had the group itself in the place of its handle.
static void end_group(const struct call *call) {
    struct task_group *group = map_remove(&open_groups, call->stream, 0);
    const struct graph *graph = group ? find_graph(group->model) : NULL;
    bool has_kernels = false;
    for (size_t i = graph ? group->first : 0; graph && i < node_count(&graph->nodes); i++) {
        struct node *node = node_at(&graph->nodes, i);
        if (node->parent == group) {
            node->parent = *call->out;
            has_kernels = true;
        }
    }
    free(map_remove(&groups, *call->out, 0));
    if (!has_kernels || !map_put(&groups, *call->out, 0, group))
        free(group);
}

static void change_locked(const struct call *call, int32_t status) {
    struct graph *graph = find_graph(call->graph);
    struct task_group *group = map_get(&groups, call->graph, 0);
    struct node *node;
    switch (call->entry->form & VARIETY) {
    case GRAPH_BEGIN_CAPTURE:
    case GRAPH_RESUME_CAPTURE:
        return begin_capture(call, (call->entry->form & VARIETY) == GRAPH_BEGIN_CAPTURE);
    case GRAPH_END_CAPTURE:
        return end_capture(call, status);
    case GRAPH_BIND_STREAM: // a captured model takes no streams, so one that had the handle is gone
        return graph && graph->stream ? forget_graph(call->graph) : (void)0;
    case GRAPH_DESTROY:
        return forget_graph(call->graph);
    case GRAPH_BEGIN_GROUP:
        return begin_group(call);
    case GRAPH_END_GROUP:
        return end_group(call);
    case GRAPH_BEGIN_UPDATE:
        if (group)
            group->next = group->first;
        return;
    case GRAPH_ENABLE_NODE:
        if (graph)
            graph->had_disabled_nodes |= !call->enabled;
        if (graph && (node = find_node(&graph, call->node))) {
            node->disabled = !call->enabled;
            graph->has_changed = true;
        }
    }
}

// Of a handle that the runtime has just given out. A call that we did not see may have destroyed it.
static void forget_earlier_owner(const void *handle) {
    lock_tables();
    remove_graph(handle);
    unlock_tables();
}

void follow_graph_change(const struct call *call, int32_t status) {
    switch (call->entry->form & VARIETY) {
    case GRAPH_CLONE:
        forget_earlier_owner(*call->out);
        return follow_clone(call->source_graph, *call->out);
    case GRAPH_INSTANTIATE:
        forget_earlier_owner(*call->out);
        return take_kernels(*call->out, NULL, call->source_graph);
    case GRAPH_UPDATE:
        return take_kernels(call->graph, NULL, call->source_graph);
    case GRAPH_SET_CHILD:
        return set_child(call);
    case GRAPH_REMOVE_NODE:
        return (void)forget_node(call->node);
    default:
        lock_tables();
        change_locked(call, status);
        unlock_tables();
    }
}

static struct node *next_to_update(struct graph *graph, struct task_group *group, const void *handle) {
    for (; group->next < node_count(&graph->nodes); group->next++)
        if (node_at(&graph->nodes, group->next)->parent == handle)
            return node_at(&graph->nodes, group->next++);
    return NULL;
}

// Where a launch call puts its kernel. Sets `*graph`.
static struct node *place_of(const struct call *call, bool names_its_node, struct graph **graph) {
    struct task_group *updated = names_its_node ? NULL : map_get(&groups, call->graph, 0);
    if (updated)
        return (*graph = find_graph(updated->model)) ? next_to_update(*graph, updated, call->graph) : NULL;
    if (call->graph && !(*graph = find_or_add_graph(call->graph)))
        return NULL;
    if (names_its_node && !call->out)
        return find_node(graph, call->node);
    if (!*graph)
        return NULL;
    (*graph)->is_chain &= !names_its_node && (*graph)->stream == stream_of(call);
    struct node node = {.handle = names_its_node ? *call->out : call->node,
                        .parent = map_get(&open_groups, call->stream, 0)};
    return append_node(&(*graph)->nodes, node);
}

uint32_t add_graph_kernel(const struct call *call, bool names_its_node, struct graph_kernel *kernel) {
    lock_tables();
    struct graph *graph = NULL;
    struct graph_kernel *ours = NULL; // so that it is released if it finds no place
    replace_kernel(&ours, kernel);
    struct node *node = place_of(call, names_its_node, &graph);
    uint32_t position = node ? node - node_at(&graph->nodes, 0) : 0;
    if (node) {
        replace_kernel(&node->kernel, kernel);
        graph->has_changed = true;
    }
    replace_kernel(&ours, NULL);
    unlock_tables();
    return position;
}

uint64_t launch_in_node(const void *handle) {
    lock_tables();
    const struct node *node = find_node(&(struct graph *){NULL}, handle);
    uint64_t index = node && node->kernel ? node->kernel->record.index : UINT64_MAX;
    unlock_tables();
    return index;
}
