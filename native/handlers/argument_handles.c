// CANN's argument handles are opaque, so we follow what the application puts into each.
#include "handlers/launch.h"

#include <stdlib.h>
#include <string.h>

enum { SLOT = 8 };

struct item {
    const void *handle;
    uint32_t offset, size;
    bool is_placeholder;
    const void *data; // a placeholder's, in the runtime's memory: the application fills it later
    uint32_t data_offset, data_size;
};

struct contents {
    struct bytes parameters, items;
    uint32_t data_size;
    // An older LaunchArgs handle is built in the application's own buffer.
    const char *buffer;
    uint32_t buffer_size, slots_used;
};

static struct map handles;

static uint32_t aligned(size_t size) {
    return (size + SLOT - 1) & ~(size_t)(SLOT - 1);
}

static struct item *items_begin(const struct contents *contents) {
    return (struct item *)contents->items.data;
}

static size_t item_count(const struct contents *contents) {
    return contents->items.size / sizeof(struct item);
}

static struct item *find_item(const struct contents *contents, const void *handle) {
    for (size_t i = 0; contents && i < item_count(contents); i++)
        if (items_begin(contents)[i].handle == handle)
            return &items_begin(contents)[i];
    return NULL;
}

static void add_item(struct contents *contents, struct item item) {
    if (bytes_extend(&contents->items, contents->items.size + sizeof item))
        items_begin(contents)[item_count(contents) - 1] = item;
}

// One thread uses a handle at a time, so only the table needs the lock.
static struct contents *contents_of(const void *handle) {
    lock_tables();
    struct contents *contents = map_get(&handles, handle, 0);
    unlock_tables();
    return contents;
}

static struct contents *contents_after(word result, const struct call *call) {
    return status_of(result) == 0 ? contents_of(call->args_handle) : NULL;
}

static void drop_contents(struct contents *contents) {
    if (contents) {
        free(contents->parameters.data);
        free(contents->items.data);
        free(contents);
    }
}

word on_arguments_init(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    struct contents *contents = status_of(result) == 0 ? calloc(1, sizeof *contents) : NULL;
    if (!contents)
        return result;
    *contents = (struct contents){.buffer = call->buffer, .buffer_size = call->size + call->host_input_size};
    const void *handle = call->out ? *call->out : call->args_handle;
    lock_tables();
    drop_contents(map_remove(&handles, handle, 0));
    if (!map_put(&handles, handle, 0, contents))
        drop_contents(contents);
    unlock_tables();
    return result;
}

word on_arguments_reset(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    struct contents *contents = contents_after(result, call);
    if (contents)
        contents->items.size = contents->slots_used = 0;
    return result;
}

word on_arguments_destroy(struct thread *thread, struct call *call) {
    lock_tables();
    drop_contents(map_remove(&handles, call->args_handle, 0));
    unlock_tables();
    return forward(thread, call);
}

// A value or, with no `value`, a placeholder.
word on_arguments_append(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    struct contents *contents = contents_after(result, call);
    if (!contents)
        return result;
    struct item item = {.handle = *call->out,
                        .offset = aligned(contents->parameters.size),
                        .size = call->value ? call->size : SLOT,
                        .is_placeholder = !call->value};
    if (bytes_extend(&contents->parameters, item.offset + item.size)) {
        if (call->value)
            memcpy(contents->parameters.data + item.offset, call->value, item.size);
        add_item(contents, item);
    }
    return result;
}

word on_arguments_buffer(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    struct contents *contents = contents_after(result, call);
    struct item *item = find_item(contents, call->parameter);
    if (item) {
        item->data = *call->out;
        item->data_offset = aligned(contents->data_size);
        item->data_size = call->size;
        contents->data_size = item->data_offset + item->data_size;
    }
    return result;
}

word on_arguments_update(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    struct contents *contents = contents_after(result, call);
    const struct item *item = find_item(contents, call->parameter);
    if (item && !item->is_placeholder)
        memcpy(contents->parameters.data + item->offset, call->value,
               call->size < item->size ? call->size : item->size);
    return result;
}

// Adds an address or, with `out`, a host input to a LaunchArgs handle.
word on_arguments_build(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    struct contents *contents = contents_after(result, call);
    if (!contents)
        return result;
    if (call->out)
        add_item(contents, (struct item){.offset = contents->slots_used,
                                         .data = *call->out,
                                         .data_offset = (const char *)*call->out - contents->buffer});
    contents->slots_used += SLOT;
    return result;
}

static void list_patches(struct thread *thread, const struct contents *contents, uint32_t parameters_start,
                         uint32_t data_start, struct arguments *arguments) {
    if (!bytes_extend(&thread->patches, item_count(contents) * sizeof(struct patch)))
        return;
    struct patch *patches = (struct patch *)thread->patches.data;
    arguments->patches = patches;
    for (size_t i = 0; i < item_count(contents); i++) {
        const struct item *item = &items_begin(contents)[i];
        if (item->data)
            patches[arguments->patch_count++] =
                (struct patch){parameters_start + item->offset, data_start + item->data_offset};
    }
}

static struct arguments built_arguments(struct thread *thread, const struct contents *contents) {
    if (!item_count(contents)) // without a host input, the runtime passes the pointer on untouched
        return arguments_on_device(thread, contents->buffer, contents->buffer_size);
    struct arguments arguments = {.data = contents->buffer, .size = contents->buffer_size};
    list_patches(thread, contents, 0, 0, &arguments);
    return arguments;
}

// As the device gets them: [sync slot] parameters, overflow slot, placeholder data. The runtime fills the two slots.
struct arguments arguments_of_handle(struct thread *thread, const struct call *call, const struct plan *plan) {
    const struct contents *contents = contents_of(call->args_handle);
    if (!contents)
        return (struct arguments){0};
    if ((call->entry->form & VARIETY) == ARGS_BUILT)
        return built_arguments(thread, contents);

    uint32_t start = plan ? plan->sync_slot_size : 0;
    uint32_t data_start = start + aligned(contents->parameters.size) + SLOT;
    struct bytes *block = &thread->assembled;
    block->size = 0;
    if (!bytes_extend(block, data_start + contents->data_size))
        return (struct arguments){0};
    if (contents->parameters.size)
        memcpy(block->data + start, contents->parameters.data, contents->parameters.size);
    for (size_t i = 0; i < item_count(contents); i++) {
        const struct item *item = &items_begin(contents)[i];
        if (item->data)
            memcpy(block->data + data_start + item->data_offset, item->data, item->data_size);
    }
    struct arguments arguments = {.data = block->data, .size = block->size};
    list_patches(thread, contents, start, data_start, &arguments);
    arguments.flags = arguments.patch_count ? LAUNCH_PLACEHOLDERS : 0;
    return arguments;
}
