#include "handlers/code.h"

#include "base/stack.h"
#include "handlers/devices.h"
#include "handlers/launch.h"
#include "loader/objects.h"
#include "loader/routes.h"
#include "python/agent.h"

#include <stdlib.h>
#include <string.h>

struct dev_binary {
    uint32_t magic, version;
    const void *data;
    uint64_t size;
};

struct load_options {
    const struct {
        uint32_t id, value[4];
    } *options;
    size_t count;
};

#define MAGIC_PLAIN_AICPU 0xabceed51
enum { LOAD_OPTION_MAGIC = 2, LOAD_OPTION_CPU_MODE = 3, LARGEST_CANN_CODE = 1 << 30 };

static struct map binaries, aliases, sources, cann_libraries;
static _Atomic uint64_t binaries_made;
// Holds the functions of binaries that we did not see load.
static struct binary unknown_binary;

// CANN copies the code too, so the caller may overwrite it at once.
static void copy_code(struct binary *binary, const void *data, uint64_t size) {
    void *copy = data && size <= LARGEST_CANN_CODE ? malloc(size) : NULL;
    binary->data = copy ? memcpy(copy, data, size) : NULL;
    binary->size = size;
    binary->origin = data;
    struct object library;
    if (object_around(data, &library)) {
        lock_tables();
        map_put(&cann_libraries, (void *)library.start, 0, &cann_libraries);
        unlock_tables();
    }
}

bool gave_cann_code(const void *address) {
    struct object library;
    if (!object_around(address, &library))
        return false;
    lock_tables();
    bool gave = map_get(&cann_libraries, (void *)library.start, 0);
    unlock_tables();
    return gave;
}

static uint32_t magic_of_options(const struct load_options *list) {
    uint32_t magic = 0;
    for (size_t i = 0; list && list->options && i < list->count; i++) {
        if (list->options[i].id == LOAD_OPTION_CPU_MODE)
            return MAGIC_PLAIN_AICPU;
        if (list->options[i].id == LOAD_OPTION_MAGIC)
            magic = list->options[i].value[0];
    }
    return magic;
}

static void describe_binary(const struct call *call, struct binary *binary) {
    binary->id = ++binaries_made;
    binary->runtime = call->entry->runtime;
    binary->form = call->entry->form;
    binary->origin = call->image ? call->image : call->caller;
    if (binary->form == FROM_FILE) {
        binary->path = call->name ? realpath(call->name, NULL) : NULL;
        binary->magic = magic_of_options(call->load_options);
    } else if (binary->form == FROM_DESCRIPTOR && call->descriptor) {
        binary->magic = call->descriptor->magic;
        copy_code(binary, call->descriptor->data, call->descriptor->size);
    } else if (binary->form == FROM_BYTES) {
        binary->magic = magic_of_options(call->load_options);
        copy_code(binary, call->image, call->size);
    } else {
        binary->data = call->image;
    }
}

static void drop_sources(struct source *source) {
    while (source) {
        struct source *next = source->next;
        if (map_get(&sources, source->handle, 0) == source)
            map_remove(&sources, source->handle, 0);
        free(source);
        source = next;
    }
}

static void drop_binary(struct thread *thread, struct binary *binary) {
    if (!binary)
        return;
    // Python holds no copy of a fat binary, and these go at exit by the thousand.
    if (binary->seen_by_python && binary->form != FAT_BINARY && agent_is_open)
        agent_rare_upcall(thread, agent.unload, &(struct upcall){.binary = binary}, NULL);
    lock_tables();
    if (binary->alias && map_get(&aliases, binary->alias, 0) == binary)
        map_remove(&aliases, binary->alias, 0);
    drop_sources(binary->sources);
    drop_sources(binary->variables);
    unlock_tables();
    if (binary->runtime == CANN)
        free((void *)binary->data);
    free(binary->path);
    free(binary);
    forget_plans();
}

// A constructor's registration waits for its first launch: a program that never launches then starts no Python. Code
// with no size cannot wait, since only Python can measure it.
static bool is_explicit_load(struct thread *thread, const struct binary *binary) {
    return binary->form == FROM_POINTER ||
           (binary->form != FAT_BINARY && main_has_started && !called_by_loader(thread));
}

word on_load(struct thread *thread, struct call *call) {
    struct binary *binary = calloc(1, sizeof *binary);
    if (!binary)
        return forward(thread, call);
    describe_binary(call, binary);
    // Before the real call, since HIP 5 aborts on code for another device, and that deserves an explanation.
    struct upcall upcall = {.call = call, .binary = binary};
    python_object *resume = NULL;
    if (is_explicit_load(thread, binary) && agent_ready(thread)) {
        upcall.device = binary->runtime == HIP ? current_device(thread, HIP) : DEVICE_UNKNOWN;
        resume = agent_rare_upcall(thread, agent.load, &upcall, NULL);
        binary->seen_by_python = true;
    }
    if (binary->form == FROM_POINTER)
        binary->data = NULL;

    thread->loading = binary;
    word result = forward(thread, call);
    thread->loading = NULL;
    upcall.status = status_of(result);
    agent_resume(thread, resume, &upcall);
    binary->handle = binary->form == FAT_BINARY ? (void *)result : status_of(result) == 0 ? *call->out : NULL;
    struct binary *replaced = binary;
    lock_tables();
    if (binary->handle) {
        replaced = map_remove(&binaries, binary->handle, 0);
        map_put(&binaries, binary->handle, 0, binary);
    }
    unlock_tables();
    drop_binary(thread, replaced);
    return result;
}

word on_unload(struct thread *thread, struct call *call) {
    // Take it out first: once the runtime has freed the handle, another thread may get the same one.
    lock_tables();
    struct binary *binary = map_remove(&binaries, call->binary, 0);
    unlock_tables();
    word result = forward(thread, call);
    if (binary && call->entry->form != FAT_BINARY && status_of(result) != 0) {
        lock_tables();
        map_put(&binaries, call->binary, 0, binary);
        unlock_tables();
    } else {
        drop_binary(thread, binary);
    }
    return result;
}

// A fat binary's names live as long as it does, and there can be a hundred thousand of them.
static struct source *copy_source(const struct source *model, struct source **list) {
    bool borrows_name = !model->name || (model->binary && model->binary->form == FAT_BINARY);
    struct source *source = malloc(sizeof *source + (borrows_name ? 0 : strlen(model->name) + 1));
    if (!source)
        return NULL;
    *source = *model;
    if (!borrows_name)
        source->name = strcpy((char *)(source + 1), model->name);
    source->next = *list;
    return *list = source;
}

static bool same_source(const struct source *a, const struct source *b) {
    return a->binary == b->binary && a->key == b->key &&
           (a->name && b->name ? strcmp(a->name, b->name) == 0 : a->name == b->name);
}

// With the tables locked.
static void add_source(const struct source *model) {
    const struct source *earlier = map_get(&sources, model->handle, 0);
    if (earlier && same_source(earlier, model)) // generated stubs look their function up for every launch
        return;
    struct source *source = copy_source(model, &(model->binary ? model->binary : &unknown_binary)->sources);
    if (source)
        map_put(&sources, source->handle, 0, source);
    if (earlier)
        forget_plans();
}

static struct source source_of(const struct call *call, const void *handle) {
    struct binary *binary = map_get(&binaries, call->binary, 0);
    return (struct source){.name = call->name && *call->name ? call->name : NULL,
                           .key = call->key,
                           .by_key = (call->entry->form & BY_KEY) != 0,
                           .binary = binary ? binary : map_get(&aliases, call->binary, 0),
                           .handle = handle};
}

word on_register_function(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    lock_tables();
    struct source source = source_of(call, call->function);
    // HIP returns nothing, and keeps the first of two registrations.
    const struct source *earlier = map_get(&sources, call->function, 0);
    if (call->entry->runtime == HIP ? !earlier || !earlier->binary : status_of(result) == 0)
        add_source(&source);
    unlock_tables();
    return result;
}

word on_register_variable(struct thread *thread, struct call *call) {
    lock_tables();
    struct source source = source_of(call, call->variable);
    if (source.binary && source.name)
        copy_source(&source, &source.binary->variables);
    unlock_tables();
    return forward(thread, call);
}

word on_get_function(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    bool found = status_of(result) == 0;
    lock_tables();
    struct source source = source_of(call, found ? *call->out : NULL);
    if (found)
        add_source(&source);
    else if (source.by_key && source.binary)
        source.binary->seen_by_python = true;
    unlock_tables();
    if (!found && source.by_key && source.binary && agent_ready(thread))
        agent_rare_upcall(thread, agent.lookup_failed, &(struct upcall){.call = call, .binary = source.binary}, NULL);
    return result;
}

word on_list_functions(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    __auto_type get_count = RUNTIME_FUNCTION(hipLibraryGetKernelCount);
    __auto_type get_name = RUNTIME_FUNCTION(hipKernelGetName);
    uint32_t count = 0;
    if (status_of(result) == 0 && get_count && get_name)
        get_count((word)&count, (word)call->binary, 0, 0, 0, 0);
    for (size_t i = 0; i < count && i < call->capacity; i++) {
        if (get_name((word)&call->name, (word)call->out[i], 0, 0, 0, 0) != 0)
            break;
        lock_tables();
        struct source source = source_of(call, call->out[i]);
        add_source(&source);
        unlock_tables();
    }
    return result;
}

word on_alias_binary(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    lock_tables();
    struct binary *binary = map_get(&binaries, call->binary, 0);
    if (binary && status_of(result) == 0 && !binary->alias && map_put(&aliases, *call->out, 0, binary))
        binary->alias = *call->out;
    unlock_tables();
    return result;
}

word on_alias_function(struct thread *thread, struct call *call) {
    word result = forward(thread, call);
    lock_tables();
    const struct source *original = map_get(&sources, call->function, 0);
    if (original && status_of(result) == 0) {
        struct source alias = *original;
        alias.handle = *call->out;
        add_source(&alias);
    }
    unlock_tables();
    return result;
}

void find_code(const struct call *call, struct upcall *upcall) {
    lock_tables();
    struct binary *binary = NULL;
    if (call->entry->form & BY_KEY) {
        binary = map_get(&binaries, call->launched_binary, 0);
    } else if ((upcall->source = map_get(&sources, call->function, 0))) {
        binary = upcall->source->binary;
    } else {
        // Remember that we did not know it, so that its plan is dropped if it is registered later.
        add_source(&(struct source){.handle = call->function});
    }
    if (binary)
        binary->seen_by_python = true;
    upcall->binary = binary;
    unlock_tables();
}

void explain_fat_binaries(struct thread *thread) {
    for (size_t slot = 0, slots = 1; slot < slots; slot++) {
        lock_tables();
        slots = binaries.capacity;
        const struct binary *binary = slot < slots ? binaries.slots[slot].value : NULL;
        struct binary copy = binary ? *binary : (struct binary){0};
        unlock_tables();
        if (copy.runtime == HIP && copy.form == FAT_BINARY)
            agent_rare_upcall(thread, agent.lookup_failed, &(struct upcall){.binary = &copy}, NULL);
    }
}

const void *host_variable(const struct binary *binary, const char *name) {
    lock_tables();
    const struct source *variable = binary->variables;
    while (variable && strcmp(variable->name, name) != 0)
        variable = variable->next;
    unlock_tables();
    return variable ? variable->handle : NULL;
}
