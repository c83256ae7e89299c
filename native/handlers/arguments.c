// Finds a launch's argument bytes, for each way in which they can come.
#include "handlers/graphs.h"
#include "handlers/launch.h"
#include "loader/routes.h"
#include "record/allocations.h"
#include "record/files.h"
#include "record/log.h"

#include <string.h>

// rtArgsEx_t
struct args_ex {
    const void *data;
    const struct patch *host_inputs;
    uint32_t size;
    struct patch tiling;
    uint16_t host_input_count;
    uint8_t has_tiling, on_device;
};

// The same up to version 1.10 of ACL's interface.
struct old_args_ex {
    const void *data;
    const uint16_t (*host_inputs)[2];
    uint32_t size;
    uint16_t tiling[2], host_input_count;
    uint8_t has_tiling, on_device;
};

enum { EXTRA_BUFFER = 1, EXTRA_SIZE = 2, LAST_16_BIT_MINOR_VERSION = 10 };

static const struct arguments unknown;

static void copy_parameter(char *to, const void *from, uint32_t size) {
    if (size == 8)
        memcpy(to, from, 8);
    else if (size == 4)
        memcpy(to, from, 4);
    else
        memcpy(to, from, size);
}

// Where the launch's record will have its arguments, if they fit there, which saves copying them.
static char *zeroed_block(struct thread *thread, size_t size) {
    if (size > LOG_ARGUMENT_LIMIT) {
        thread->assembled.size = 0;
        return bytes_extend(&thread->assembled, size) ? thread->assembled.data : NULL;
    }
    struct launch_record *record = log_reserve(thread, sizeof *record + log_padded(size));
    return record ? memset(record + 1, 0, log_padded(size)) : NULL;
}

// Padding stays zero, whatever the application has in it. `buffer` is used where `params` is null.
static struct arguments assemble(struct thread *thread, const struct plan *plan, void *const *params,
                                 const char *buffer, size_t buffer_size) {
    char *block = zeroed_block(thread, plan->parameters_size);
    if (!block)
        return unknown;
    for (uint32_t i = 0; i < plan->parameter_count; i++) {
        struct parameter parameter = plan->parameters[i];
        const void *value = params                                             ? params[i]
                            : parameter.offset + parameter.size <= buffer_size ? buffer + parameter.offset
                                                                               : NULL;
        if (value)
            copy_parameter(block + parameter.offset, value, parameter.size);
    }
    return (struct arguments){.data = block, .size = plan->parameters_size};
}

static struct arguments from_buffer(struct thread *thread, const struct plan *plan, const void *buffer, size_t size) {
    if (plan && plan->parameters)
        return assemble(thread, plan, NULL, buffer, buffer ? size : 0);
    return size <= LOG_ARGUMENT_LIMIT ? (struct arguments){.data = buffer, .size = size} : unknown;
}

static struct arguments from_pointers(struct thread *thread, const struct call *call, const struct plan *plan) {
    void *const *extra = call->extra;
    if (!call->params && extra && extra[0] == (void *)EXTRA_BUFFER && extra[2] == (void *)EXTRA_SIZE && extra[3])
        return from_buffer(thread, plan, extra[1], *(const size_t *)extra[3]);
    return plan && plan->parameters ? assemble(thread, plan, call->params, NULL, 0) : unknown;
}

struct arguments arguments_on_device(struct thread *thread, const void *address, size_t size) {
    bool known = size && size <= LARGEST_REMEMBERED_UPLOAD && bytes_extend(&thread->assembled, size) &&
                 recall_upload((word)address, size, thread->assembled.data);
    return (struct arguments){.data = known ? thread->assembled.data : NULL,
                              .size = size,
                              .flags = LAUNCH_ARGUMENTS_DEVICE,
                              .device_address = (word)address};
}

static struct arguments from_host(struct thread *thread, const struct call *call) {
    // On a stream that is bound to a model, rtKernelLaunch takes a device address.
    struct allocation_record allocation;
    if (may_be_capturing() && allocation_around((word)call->args, &allocation) && allocation.kind != MEMORY_PINNED)
        return arguments_on_device(thread, call->args, call->size);
    uint32_t count = call->placeholders ? call->placeholder_count : 0;
    return (struct arguments){call->args, call->size, count ? LAUNCH_PLACEHOLDERS : 0, call->placeholders, count, 0};
}

__attribute__((noinline)) static enum cann_structs ask_for_cann_structs(void) {
    if (runtime_function("rtsFuncGetByName")) // the rts calls came after the change
        return STRUCTS_CURRENT;
    __auto_type get_version = RUNTIME_FUNCTION(aclrtGetVersion);
    int32_t major, minor, patch;
    if (!get_version || get_version((word)&major, (word)&minor, (word)&patch, 0, 0, 0) != 0)
        return STRUCTS_UNKNOWN;
    return major == 1 && minor <= LAST_16_BIT_MINOR_VERSION ? STRUCTS_16_BIT : STRUCTS_CURRENT;
}

enum cann_structs cann_structs(void) {
    static _Atomic enum cann_structs known;
    return known ? known : (known = ask_for_cann_structs());
}

__attribute__((noinline)) static struct arguments from_old_ex(struct thread *thread, const struct old_args_ex *ex) {
    if (cann_structs() == STRUCTS_UNKNOWN) {
        SAY_ONCE("this CANN is older than 8.5, and without libascendcl.so it does not tell which form of rtArgsEx_t it "
                 "takes, so those arguments are not recorded; link the program to libascendcl.so");
        return unknown;
    }
    if (ex->on_device)
        return arguments_on_device(thread, ex->data, ex->size);
    uint32_t inputs = ex->host_inputs ? ex->host_input_count : 0, count = 0;
    if (!bytes_extend(&thread->patches, (inputs + 1) * sizeof(struct patch)))
        return unknown;
    struct patch *patches = (struct patch *)thread->patches.data;
    if (ex->has_tiling)
        patches[count++] = (struct patch){ex->tiling[0], ex->tiling[1]};
    for (uint32_t i = 0; i < inputs; i++)
        patches[count++] = (struct patch){ex->host_inputs[i][0], ex->host_inputs[i][1]};
    return (struct arguments){ex->data, ex->size, ex->has_tiling ? LAUNCH_HAS_TILING : 0, patches, count, 0};
}

static struct arguments from_ex(struct thread *thread, const struct args_ex *ex) {
    if (!ex)
        return unknown;
    if (cann_structs() != STRUCTS_CURRENT)
        return from_old_ex(thread, (const struct old_args_ex *)ex);
    if (ex->on_device)
        return arguments_on_device(thread, ex->data, ex->size);
    uint32_t count = ex->host_inputs ? ex->host_input_count : 0;
    if (!ex->has_tiling)
        return (struct arguments){ex->data, ex->size, 0, ex->host_inputs, count, 0};
    if (!bytes_extend(&thread->patches, (count + 1) * sizeof(struct patch)))
        return unknown;
    struct patch *patches = (struct patch *)thread->patches.data;
    patches[0] = ex->tiling;
    for (uint32_t i = 0; i < count; i++)
        patches[i + 1] = ex->host_inputs[i];
    return (struct arguments){ex->data, ex->size, LAUNCH_HAS_TILING, patches, count + 1, 0};
}

struct arguments find_arguments(struct thread *thread, const struct call *call, const struct plan *plan) {
    switch (call->entry->form & VARIETY) {
    case ARGS_POINTERS:
        return from_pointers(thread, call, plan);
    case ARGS_STAGED:
        return from_buffer(thread, call->entry->runtime == HIP ? plan : NULL, call->args, call->size);
    case ARGS_HOST:
        return from_host(thread, call);
    case ARGS_DEVICE:
        return arguments_on_device(thread, call->args, call->size);
    case ARGS_EX:
        return from_ex(thread, call->args_ex);
    case ARGS_GRAPH:
        return (struct arguments){.data = call->args, .size = call->size};
    case ARGS_HANDLE:
    case ARGS_BUILT:
        return arguments_of_handle(thread, call, plan);
    default:
        return unknown;
    }
}
