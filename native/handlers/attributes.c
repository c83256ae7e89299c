// Reads a launch's attributes, from each form in which the runtimes take them.
#include "handlers/launch.h"

// hipLaunchAttribute
struct hip_attribute {
    uint32_t id, padding, value[16];
};

enum { HIP_COOPERATIVE = 2, HIP_CLUSTER_DIMENSION = 4 };

// rtTaskCfgInfo_t
struct task_config {
    uint8_t qos, part, schedule_mode, crosses_dies;
    uint32_t block_offset;
    uint8_t dump, never_times_out, profiling, reserved;
    uint32_t ub_size;
};

// aclrtLaunchKernelCfg
struct option_list {
    const struct {
        uint32_t id, value[4];
    } *options;
    size_t count;
};

enum { OPTION_SCHEDULE_MODE = 1, OPTION_UB_SIZE, OPTION_ENGINE, OPTION_BLOCK_OFFSET };

// rtLaunchConfig_t, which numbers the same things in another way.
struct launch_attributes {
    const struct {
        uint32_t id, value[2];
    } *attributes;
    uint32_t count;
};

enum { EX_BLOCKS, EX_UB_SIZE, EX_QOS = 3, EX_PART, EX_SCHEDULE_MODE, EX_BLOCK_OFFSET, EX_DUMP };

static void from_hip(const struct hip_attribute *list, uint32_t count, uint32_t values[]) {
    for (const struct hip_attribute *each = list; each < list + count; each++) {
        if (each->id == HIP_COOPERATIVE)
            values[ATTRIBUTE_COOPERATIVE] = each->value[0] != 0;
        for (int axis = 0; each->id == HIP_CLUSTER_DIMENSION && axis < 3; axis++)
            values[ATTRIBUTE_CLUSTER_X + axis] = each->value[axis] > 1 ? each->value[axis] : 0;
    }
}

static void from_task_config(const struct task_config *config, uint32_t values[]) {
    values[ATTRIBUTE_SCHEDULE_MODE] = config->schedule_mode;
    values[ATTRIBUTE_BLOCK_OFFSET] = config->block_offset;
    if (cann_structs() == STRUCTS_CURRENT) // the older struct ends before it
        values[ATTRIBUTE_UB_SIZE] = config->ub_size;
}

static void from_options(const struct option_list *list, uint32_t values[]) {
    for (size_t i = 0; list->options && i < list->count; i++) {
        uint32_t id = list->options[i].id, value = list->options[i].value[0];
        if (id == OPTION_SCHEDULE_MODE) // one byte of a union, whose others need not be clear
            values[ATTRIBUTE_SCHEDULE_MODE] = (uint8_t)value;
        else if (id == OPTION_UB_SIZE)
            values[ATTRIBUTE_UB_SIZE] = value;
        else if (id == OPTION_ENGINE)
            values[ATTRIBUTE_ENGINE] = value;
        else if (id == OPTION_BLOCK_OFFSET)
            values[ATTRIBUTE_BLOCK_OFFSET] = value;
    }
}

static void from_call(const struct call *call, uint32_t values[]) {
    uint32_t variety = call->entry->form & VARIETY;
    if (call->entry->runtime == HIP)
        from_hip(call->launch_options, call->option_count, values);
    else if (variety == ARGS_EX || variety == ARGS_BUILT)
        from_task_config(call->launch_options, values);
    else
        from_options(call->launch_options, values);
}

// Not inlined, so that a launch without attributes does not pay for it.
__attribute__((noinline)) size_t list_attributes(const struct thread *thread, const struct call *call,
                                                 struct attribute list[ATTRIBUTE_RING_INDEX]) {
    uint32_t values[ATTRIBUTE_RING_INDEX] = {0};
    if (call->launch_options)
        from_call(call, values);
    size_t count = 0;
    for (uint32_t id = 1; id < ATTRIBUTE_RING_INDEX; id++)
        if (values[id])
            list[count++] = (struct attribute){id, values[id]};
    if (thread->dfx_words && call->entry->runtime == CANN)
        list[count++] = (struct attribute){ATTRIBUTE_RING_INDEX, (uint32_t)thread->dfx_index};
    return count;
}

// A changed launch goes through a call that takes an rtTaskCfgInfo_t, so the attributes are brought into that form.
word on_attributed_launch(struct thread *thread, struct call *call) {
    const struct launch_attributes *list = call->attributes;
    struct task_config config = {0};
    for (uint32_t i = 0; list && list->attributes && i < list->count; i++) {
        uint32_t id = list->attributes[i].id, value = list->attributes[i].value[0];
        if (id == EX_BLOCKS) {
            call->grid.x = value;
            continue;
        }
        call->launch_options = &config;
        if (id == EX_UB_SIZE)
            config.ub_size = value;
        else if (id == EX_QOS)
            config.qos = value;
        else if (id == EX_PART)
            config.part = value;
        else if (id == EX_SCHEDULE_MODE)
            config.schedule_mode = value;
        else if (id == EX_BLOCK_OFFSET)
            config.block_offset = value;
        else if (id == EX_DUMP)
            config.dump = value;
        else
            call->other_attribute_count++;
    }
    return on_launch(thread, call);
}
