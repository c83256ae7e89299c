// The order in which HIP runs the nodes of a graph.
#include "handlers/graphs.h"

#include "loader/routes.h"

#include <stdlib.h>

struct ranked_node {
    void *handle;
    size_t depth, place;
};

static int by_depth(const void *one, const void *other) {
    const struct ranked_node *a = one, *b = other;
    return a->depth != b->depth ? (a->depth < b->depth ? -1 : 1) : (a->place < b->place ? -1 : 1);
}

// A node's depth is the length of the longest path to it.
static void find_depths(void *graph, struct ranked_node *nodes, size_t count) {
    __auto_type ask = RUNTIME_FUNCTION(hipGraphGetEdges);
    size_t edges = 0;
    void **ends = ask && ask((word)graph, 0, 0, (word)&edges, 0, 0) == 0 && edges ? calloc(2 * edges, 8) : NULL;
    bool has_changed = ends && ask((word)graph, (word)ends, (word)(ends + edges), (word) & (size_t){edges}, 0, 0) == 0;
    struct map by_handle = {0};
    for (size_t i = 0; has_changed && i < count; i++)
        map_put(&by_handle, nodes[i].handle, 0, &nodes[i]);
    for (size_t pass = 0; has_changed && pass < count; pass++) {
        has_changed = false;
        for (size_t i = 0; i < edges; i++) {
            struct ranked_node *from = map_get(&by_handle, ends[i], 0), *to = map_get(&by_handle, ends[edges + i], 0);
            if (from && to && to->depth <= from->depth) {
                to->depth = from->depth + 1;
                has_changed = true;
            }
        }
    }
    map_clear(&by_handle);
    free(ends);
}

// HIP runs nodes by depth. Newer releases also list them so, but HIP 5.2 lists them as they were added.
size_t list_graph_nodes(void *graph, void **handles, size_t capacity) {
    __auto_type ask = RUNTIME_FUNCTION(hipGraphGetNodes);
    size_t count = capacity;
    if (!ask || ask((word)graph, (word)handles, (word)&count, 0, 0, 0) != 0)
        return 0;
    if (!handles)
        return count;
    struct ranked_node *nodes = calloc(count + 1, sizeof *nodes);
    if (!nodes)
        return 0;
    for (size_t i = 0; i < count; i++)
        nodes[i] = (struct ranked_node){.handle = handles[i], .place = i};
    find_depths(graph, nodes, count);
    qsort(nodes, count, sizeof *nodes, by_depth);
    for (size_t i = 0; i < count; i++)
        handles[i] = nodes[i].handle;
    free(nodes);
    return count;
}
