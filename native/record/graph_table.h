// Which kernels each graph holds, since a graph's kernels pass through no launch call when it runs.
// Every function here expects the lock on the tables.
#pragma once

#include "base/thread.h"

// A captured launch. Graphs, their clones and their executables share it.
struct graph_kernel {
    size_t references;
    struct plan *watcher; // its plan, if Python has kept the launch too
    struct graph_kernel *next_released;
    struct launch_record record; // as it was sent; the payload follows
};

// Nodes of other types are not kept.
struct node {
    void *handle; // in an executable graph, the one that the node had in its source
    void *parent; // HIP: in an executable graph, the child graph node that it came from. CANN: its task group
    void *child;  // the handle of a child graph; otherwise there is a kernel
    struct graph_kernel *kernel;
    bool disabled;
};

// What the graph log has of a graph.
struct listing {
    struct graph_reference reference;
    struct graph_kernel **kernels;
    size_t size; // in the log, when written whole
};

struct graph {
    void *handle;
    struct bytes nodes;
    size_t last_found;
    void *stream;       // the one that began its capture
    bool is_capturing;  // that capture has not ended
    bool is_chain;      // that stream gave it all its nodes, so they are in the order in which they run
    bool is_executable; // on HIP; a CANN model is its own executable
    bool had_disabled_nodes;
    bool missed_change; // Python was not told of one, so what it keeps of this graph may be stale
    bool has_changed;   // since it was listed
    struct listing listing;
};

// Kernels with a watcher, those that Python has yet to take as released included.
extern _Atomic size_t watched_graph_kernels;

static inline size_t node_count(const struct bytes *nodes) {
    return nodes->size / sizeof(struct node);
}

static inline struct node *node_at(const struct bytes *nodes, size_t position) {
    return (struct node *)nodes->data + position;
}

static inline bool runs_kernel(const struct node *node) {
    return node->kernel && !node->disabled;
}

// These three give null when out of memory. The first two need no lock.
struct graph_kernel *new_graph_kernel(const struct launch_record *record, struct plan *watcher);
struct node *append_node(struct bytes *nodes, struct node node);
struct graph *find_or_add_graph(void *handle);

struct graph *find_graph(const void *handle);
struct graph *find_capture(const void *stream);
// Searches `*graph` or, if that is null, all graphs that are not executable, and then sets it.
struct node *find_node(struct graph **graph, const void *handle);
// Moves a reference from the kernel that `place` holds to `kernel`. Either may be null.
void replace_kernel(struct graph_kernel **place, struct graph_kernel *kernel);
void remove_node(struct graph *graph, struct node *node);
void remove_graph(const void *handle);

// The index of a watched launch that no graph holds any more, or UINT64_MAX. This takes the lock itself.
uint64_t take_released_kernel(void);
// In a forked child.
void graphs_forget(void);
