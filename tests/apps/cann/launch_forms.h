/* One launch, and the ways to make it. */
#pragma once
#include "app.h"
#include <stdbool.h>

enum { MAX_SLOTS = 16 };

struct launch {
    const char *file, *symbol; /* symbol may be null: the kernel with this tiling key */
    uint64_t key;
    bool mix, overflow_slot, device_args;
    void *stream;
    /* A slot holds an address or, if it has a size, data that travels with the arguments. The last is the tiling. */
    struct slot {
        const void *value;
        uint32_t size;
    } slots[MAX_SLOTS];
    int slot_count;
};

/* Loads the kernel as users of the named call do. The other functions then use that call and kernel. */
void load_kernel(const char *call, const struct launch *launch);
void unload_kernel(void);
/* Packs the arguments, and uploads what the call cannot carry. */
void prepare_launch(const struct launch *launch);
int make_launch(void);
