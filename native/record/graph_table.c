#include "record/graph_table.h"

#include "record/graph_log.h"

#include <stdlib.h>
#include <string.h>

_Atomic size_t watched_graph_kernels;

static struct map graphs;
static struct graph *last_searched;
static struct graph_kernel *released;

struct graph_kernel *new_graph_kernel(const struct launch_record *record, struct plan *watcher) {
    size_t size = record->head.words * 8;
    struct graph_kernel *kernel = malloc(offsetof(struct graph_kernel, record) + size);
    if (!kernel)
        return NULL;
    kernel->references = 0;
    if ((kernel->watcher = watcher))
        watched_graph_kernels++;
    memcpy((char *)kernel + offsetof(struct graph_kernel, record), record, size);
    return kernel;
}

void replace_kernel(struct graph_kernel **place, struct graph_kernel *kernel) {
    struct graph_kernel *old = *place;
    if ((*place = kernel))
        kernel->references++;
    if (!old || --old->references)
        return;
    if (old->watcher) {
        old->next_released = released;
        released = old;
    } else {
        free(old);
    }
}

uint64_t take_released_kernel(void) {
    lock_tables();
    struct graph_kernel *kernel = released;
    if (kernel)
        released = kernel->next_released;
    unlock_tables();
    if (!kernel)
        return UINT64_MAX;
    uint64_t index = kernel->record.index;
    free(kernel);
    watched_graph_kernels--;
    return index;
}

struct node *append_node(struct bytes *nodes, struct node node) {
    size_t position = node_count(nodes);
    if (!bytes_extend(nodes, nodes->size + sizeof node))
        return NULL;
    *node_at(nodes, position) = node;
    return node_at(nodes, position);
}

struct graph *find_graph(const void *handle) {
    return map_get(&graphs, handle, 0);
}

struct graph *find_or_add_graph(void *handle) {
    struct graph *graph = find_graph(handle);
    if (graph || !(graph = calloc(1, sizeof *graph)))
        return graph;
    graph->handle = handle;
    if (map_put(&graphs, handle, 0, graph))
        return graph;
    free(graph);
    return NULL;
}

struct graph *find_capture(const void *stream) {
    for (size_t i = 0; i < graphs.capacity; i++) {
        struct graph *graph = graphs.slots[i].value;
        if (graph && graph->is_capturing && graph->stream == stream)
            return graph;
    }
    return NULL;
}

// Applications change nodes in order, so a search that begins at the last one found is short.
static struct node *search(struct graph *graph, const void *handle) {
    size_t count = node_count(&graph->nodes);
    for (size_t tried = 0, position = graph->last_found; tried < count; tried++, position++) {
        position = position < count ? position : 0;
        if (node_at(&graph->nodes, position)->handle == handle)
            return node_at(&graph->nodes, graph->last_found = position);
    }
    return NULL;
}

struct node *find_node(struct graph **graph, const void *handle) {
    if (*graph)
        return search(*graph, handle);
    struct node *node = last_searched ? search(last_searched, handle) : NULL;
    for (size_t i = 0; !node && i < graphs.capacity; i++) {
        struct graph *other = graphs.slots[i].value;
        if (other && !other->is_executable && (node = search(other, handle)))
            last_searched = other;
    }
    *graph = node ? last_searched : NULL;
    return node;
}

static void empty_node(struct node *node) {
    replace_kernel(&node->kernel, NULL);
    if (node->child)
        remove_graph(node->child);
}

void remove_node(struct graph *graph, struct node *node) {
    empty_node(node);
    graph->nodes.size -= sizeof *node;
    memmove(node, node + 1, graph->nodes.data + graph->nodes.size - (char *)node);
}

void remove_graph(const void *handle) {
    struct graph *graph = map_remove(&graphs, handle, 0);
    if (!graph)
        return;
    if (graph == last_searched)
        last_searched = NULL;
    for (size_t i = 0; i < node_count(&graph->nodes); i++)
        empty_node(node_at(&graph->nodes, i));
    drop_listing(&graph->listing);
    free(graph->nodes.data);
    free(graph);
}

// The kernels' ids mean nothing in the child's run.
void graphs_forget(void) {
    graphs = (struct map){0};
    last_searched = NULL;
    released = NULL;
    watched_graph_kernels = 0;
    graph_log_forget();
}
