#include "record/allocations.h"

#include "base/clock.h"
#include "base/thread.h"
#include "record/files.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

// Whole pages of any size, so that the file can be mapped piece by piece.
enum { RECORDS_PER_PIECE = 4096, PIECE_SIZE = RECORDS_PER_PIECE * sizeof(struct allocation_record) };

struct node {
    uint64_t start, end;
    struct allocation_record *record;
    char *uploaded; // mirrors the allocation; valid from `uploaded_start` to `uploaded_end`
    uint64_t uploaded_start, uploaded_end;
    uint64_t access; // a bit for each device that may use it
};

static struct {
    void *tree;
    void *spans; // nodes that each cover a row of adjacent, accessible mappings, of which there can be thousands
    uint64_t lowest, highest, serial;
    struct allocation_record *piece;
    size_t records_used;
    struct allocation_record *freed[ALLOCATIONS_REMEMBERED], *spare[ALLOCATIONS_REMEMBERED];
    size_t freed_count, spare_count;
} table;

static void free_node(void *node) {
    free(((struct node *)node)->uploaded);
    free(node);
}

void allocations_forget(void) {
    tdestroy(table.tree, free_node);
    tdestroy(table.spans, free);
    table.tree = table.spans = table.piece = NULL;
    table.lowest = table.highest = table.serial = table.records_used = table.freed_count = table.spare_count = 0;
}

// Ranges that overlap compare equal.
static int compare(const void *left, const void *right) {
    const struct node *a = left, *b = right;
    return a->end <= b->start ? -1 : b->end <= a->start;
}

static struct node *search(void *const *tree, uint64_t start, uint64_t size) {
    struct node **found = tfind(&(struct node){.start = start, .end = start + size}, tree, compare);
    return found ? *found : NULL;
}

static struct node *node_within(uint64_t start, uint64_t size) {
    return search(&table.tree, start, size);
}

// The search gives any node in a range, so narrow it down to the lowest.
static struct node *first_node(uint64_t start, uint64_t end) {
    struct node *node = start < end ? node_within(start, end - start) : NULL, *lower;
    while (node && node->start > start && (lower = node_within(start, node->start - start)))
        node = lower;
    return node;
}

static void add_span(uint64_t start, uint64_t end) {
    struct node *span = start < end ? malloc(sizeof *span) : NULL;
    if (span)
        *span = (struct node){.start = start, .end = end};
    if (span && !tsearch(span, &table.spans, compare))
        free(span);
}

// Takes out the span around an address, if there is one, and widens `range` to cover it.
static void take_span(uint64_t address, struct node *range) {
    struct node *span = search(&table.spans, address, 1);
    if (!span)
        return;
    range->start = span->start < range->start ? span->start : range->start;
    range->end = span->end > range->end ? span->end : range->end;
    tdelete(span, &table.spans, compare);
    free(span);
}

static void leave_span(const struct node *node) {
    struct node span = *node;
    take_span(node->start, &span);
    add_span(span.start, node->start);
    add_span(node->end, span.end);
}

static void join_spans(const struct node *node) {
    struct node span = *node;
    const struct node *before = node_within(node->start - 1, 1), *after = node_within(node->end, 1);
    if (before && before->access & node->access)
        take_span(before->start, &span);
    if (after && after->access & node->access)
        take_span(after->start, &span);
    add_span(span.start, span.end);
}

static struct allocation_record *unused_record(void) {
    if (table.spare_count)
        return table.spare[--table.spare_count];
    size_t position = table.records_used % RECORDS_PER_PIECE;
    if (!position && !(table.piece = map_file("allocations.bin", table.records_used * sizeof *table.piece, PIECE_SIZE)))
        return NULL;
    table.records_used++;
    return &table.piece[position];
}

static void remove_within(uint64_t start, uint64_t size) {
    for (struct node *node; (node = node_within(start, size));) {
        leave_span(node);
        tdelete(node, &table.tree, compare);
        node->record->freed_at = now();
        struct allocation_record **oldest = &table.freed[table.freed_count % ALLOCATIONS_REMEMBERED];
        if (table.freed_count++ >= ALLOCATIONS_REMEMBERED && table.spare_count < ALLOCATIONS_REMEMBERED)
            table.spare[table.spare_count++] = *oldest;
        *oldest = node->record;
        free_node(node);
    }
}

static void publish(struct allocation_record *record, struct allocation_record contents) {
    uint64_t serial = contents.serial;
    record->serial = contents.serial = 0;
    atomic_thread_fence(memory_order_release);
    *record = contents;
    atomic_thread_fence(memory_order_release);
    record->serial = serial;
}

void allocations_add(struct allocation_record *allocation) {
    struct node *node = malloc(sizeof *node);
    if (!node)
        return;
    lock_tables();
    remove_within(allocation->address, allocation->size);
    *node = (struct node){allocation->address, allocation->address + allocation->size, .record = unused_record(),
                          .access = UINT64_MAX};
    if (node->record && tsearch(node, &table.tree, compare)) {
        allocation->serial = ++table.serial;
        allocation->allocated_at = now();
        publish(node->record, *allocation);
        table.lowest = table.lowest && table.lowest < node->start ? table.lowest : node->start;
        table.highest = table.highest > node->end ? table.highest : node->end;
    } else {
        free(node);
    }
    unlock_tables();
}

void allocations_remove(uint64_t address, uint64_t size) {
    lock_tables();
    remove_within(address, size ? size : 1);
    unlock_tables();
}

void allocations_remove_on(uint8_t runtime, int device) {
    lock_tables();
    uint64_t address = table.lowest;
    for (const struct node *node; (node = first_node(address, table.highest));) {
        address = node->end;
        if (node->record->runtime == runtime && node->record->device == device)
            remove_within(node->start, 1);
    }
    unlock_tables();
}

void allocations_set_access(uint64_t address, uint64_t size, uint64_t devices, bool allowed) {
    lock_tables();
    for (struct node *node = first_node(address, address + size); node; node = first_node(node->end, address + size)) {
        leave_span(node);
        node->access = allowed ? node->access | devices : node->access & ~devices;
        if (node->access)
            join_spans(node);
    }
    unlock_tables();
}

bool is_accessible(uint64_t address, int32_t device) {
    lock_tables();
    const struct node *node = node_within(address, 1);
    bool accessible = node && node->access >> (device & 63) & 1;
    unlock_tables();
    return accessible;
}

bool allocation_around(uint64_t address, struct allocation_record *found) {
    lock_tables();
    const struct node *node = node_within(address, 1);
    if (node)
        *found = *node->record;
    unlock_tables();
    return node != NULL;
}

static const struct allocation_record *latest_freed_around(uint64_t address) {
    for (size_t age = 1; age <= table.freed_count && age <= ALLOCATIONS_REMEMBERED; age++) {
        const struct allocation_record *record = table.freed[(table.freed_count - age) % ALLOCATIONS_REMEMBERED];
        if (address - record->address < record->size)
            return record;
    }
    return NULL;
}

bool find_allocation(uint64_t address, bool freed, struct allocation_record *found) {
    lock_tables();
    const struct node *node = node_within(address, 1);
    const struct allocation_record *record = node ? node->record : freed ? latest_freed_around(address) : NULL;
    if (record)
        *found = *record;
    const struct node *span = search(&table.spans, address, 1);
    if (span) {
        *found = *node_within(span->start, 1)->record;
        found->size = span->end - span->start;
    }
    unlock_tables();
    return record != NULL;
}

size_t find_pointers(const uint64_t *words, size_t count, uint32_t *positions) {
    size_t found = 0;
    lock_tables();
    uint64_t lowest = table.lowest, span = table.highest - table.lowest;
    for (size_t i = 0; i < count; i++)
        if (words[i] - lowest < span && node_within(words[i], 1))
            positions[found++] = (uint32_t)i;
    unlock_tables();
    return found;
}

void remember_upload(uint64_t address, const void *data, size_t size) {
    lock_tables();
    struct node *node = node_within(address, 1);
    if (node && node->record->kind != MEMORY_PINNED && node->record->size <= LARGEST_REMEMBERED_UPLOAD) {
        if (!data || size > node->end - address ||
            (!node->uploaded && !(node->uploaded = malloc(node->record->size)))) {
            node->uploaded_start = node->uploaded_end = 0;
        } else {
            memcpy(node->uploaded + (address - node->start), data, size);
            bool joins = address <= node->uploaded_end && node->uploaded_start <= address + size;
            node->uploaded_start = joins && node->uploaded_start < address ? node->uploaded_start : address;
            node->uploaded_end = joins && node->uploaded_end > address + size ? node->uploaded_end : address + size;
        }
    }
    unlock_tables();
}

bool recall_upload(uint64_t address, size_t size, void *data) {
    lock_tables();
    const struct node *node = node_within(address, 1);
    bool known = node && node->uploaded_start <= address && address + size <= node->uploaded_end;
    if (known)
        memcpy(data, node->uploaded + (address - node->start), size);
    unlock_tables();
    return known;
}
