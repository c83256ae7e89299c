#include "record/graph_log.h"

#include "python/agent.h"
#include "record/files.h"

#include <stdlib.h>
#include <string.h>

// A graph is written whole again before the ring drops its start, and so that a reader has few changes to apply.
enum { SAVED_AT_ONCE = 1 << 20, LEAST_CHANGES = 64 << 10, CHANGES_PER_WHOLE = 8 };

static struct graph_log_header *header;
static uint64_t saved; // bytes that have been offered to graphs.older
static bool saving_failed;
static uint32_t graph_count;

void graph_log_forget(void) {
    header = NULL;
    saved = saving_failed = 0;
}

static bool open_log(void) {
    if (!header && (header = map_file("graphs.ring", 0, LOG_HEADER_SIZE + GRAPH_LOG_SIZE)))
        *header = (struct graph_log_header){{'I', 'P', 'O', 'S', 'G', 'R', 'P', 'H'}, LOG_FORMAT, GRAPH_LOG_SIZE, 0};
    return header;
}

static void write_bytes(const void *data, size_t size) {
    char *ring = (char *)header + LOG_HEADER_SIZE;
    // After a failure the file stays as it is: anything more would lie at the wrong offset.
    for (; agent.trace && !saving_failed && header->written + size > saved + GRAPH_LOG_SIZE; saved += SAVED_AT_ONCE)
        saving_failed = !append_file("graphs.older", ring + saved % GRAPH_LOG_SIZE, SAVED_AT_ONCE);
    size_t offset = header->written % GRAPH_LOG_SIZE;
    size_t first = size < GRAPH_LOG_SIZE - offset ? size : GRAPH_LOG_SIZE - offset;
    // First, so that a reader can tell whether what it has read was being overwritten.
    header->written += size;
    atomic_thread_fence(memory_order_release);
    memcpy(ring + offset, data, first);
    if (first < size)
        memcpy(ring, (const char *)data + first, size - first);
}

static void write_kernel(struct listing *listing, uint32_t position) {
    const struct launch_record *record = &listing->kernels[position]->record;
    write_bytes(&(struct graph_entry){listing->reference.graph, position}, sizeof(struct graph_entry));
    write_bytes(record, record->head.words * 8);
    listing->reference.end = header->written;
}

void drop_listing(struct listing *listing) {
    for (uint32_t i = 0; i < listing->reference.count; i++)
        replace_kernel(&listing->kernels[i], NULL);
    free(listing->kernels);
    *listing = (struct listing){0};
}

static bool resize(struct listing *listing, uint32_t count) {
    drop_listing(listing);
    listing->kernels = calloc(count, sizeof *listing->kernels);
    listing->reference = (struct graph_reference){.graph = ++graph_count, .count = listing->kernels ? count : 0};
    return listing->kernels;
}

static bool must_write_whole(const struct graph *graph) {
    const struct listing *listing = &graph->listing;
    uint64_t since = header->written - listing->reference.start;
    return !listing->size || since > GRAPH_LOG_SIZE / 2 ||
           (graph->has_changed && since > LEAST_CHANGES && since > CHANGES_PER_WHOLE * listing->size);
}

void list_graph(struct graph *graph) {
    struct listing *listing = &graph->listing;
    if (!open_log() || (!graph->has_changed && !must_write_whole(graph)))
        return;
    size_t total = node_count(&graph->nodes);
    uint32_t count = 0;
    for (size_t i = 0; i < total; i++)
        count += runs_kernel(node_at(&graph->nodes, i));
    if (count != listing->reference.count && !resize(listing, count))
        return;

    bool whole = must_write_whole(graph);
    if (whole)
        listing->reference.start = listing->reference.end = header->written;
    for (uint32_t i = 0, position = 0; i < total; i++) {
        const struct node *node = node_at(&graph->nodes, i);
        if (runs_kernel(node) && (whole || listing->kernels[position] != node->kernel)) {
            replace_kernel(&listing->kernels[position], node->kernel);
            write_kernel(listing, position);
        }
        position += runs_kernel(node);
    }
    if (whole)
        listing->size = listing->reference.end - listing->reference.start;
    graph->has_changed = false;
}
