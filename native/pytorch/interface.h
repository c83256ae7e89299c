// libinterpose_pytorch.so watches PyTorch from inside the application. It is preloaded after the shim, where a hook can
// use what it learns, and only forwards until the agent starts it. It needs no headers of PyTorch or Python: it calls
// exported functions, and reads a struct only where a self-test has confirmed its layout in this process.
//
// interpose/frameworks/pytorch_abi.py mirrors this file.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MOST_DIMENSIONS = 8 };

// A copy of what a tensor says of itself.
struct view {
    uint64_t identity;              // the address of its TensorImpl, which may be gone
    uint64_t storage, storage_size; // in bytes
    uint64_t offset;                // in elements
    uint64_t seen_at;               // how often the pool had changed by then
    uint16_t dtype;                 // a c10::ScalarType
    uint8_t device_type, rank;
    uint32_t argument; // its position among its operator's
    int64_t sizes[MOST_DIMENSIONS], strides[MOST_DIMENSIONS];
};

// A piece of the caching allocator's pool. A freed one stays until its memory is handed out again.
struct block {
    uint64_t serial, address;
    uint64_t room, size; // with the allocator's rounding and, where `tensor` tells, without it
    uint64_t stream;
    uint64_t changed_at; // comparable with `seen_at`
    uint64_t freed_at;   // in nanoseconds of CLOCK_MONOTONIC; 0 while it is in use
    uint64_t made_by;    // the `id` of the operator that allocated it
    bool has_stream;
    struct view tensor; // the one that it was allocated for, or all zeros
};

// What the calling thread is doing. Null texts are unknown.
struct activity {
    const char *operator_name, *overload, *module, *forward_line;
    uint64_t id; // of this call of the operator; 0 outside of any
    uint32_t input_count, output_count;
    const struct view *views; // of its arguments
    uint32_t view_count;
    bool backward;
};

// Each is switched off by itself.
enum part { OPERATORS, TENSOR_LISTS, MODULES, STREAMS, PART_COUNT };

typedef void block_listener(uint64_t address, uint64_t size, uint64_t stream);

struct pytorch_interface {
    uint64_t own_size, block_size, activity_size;
    // The listener is called before a new tensor is used, outside of the allocator's lock.
    void (*start)(block_listener *listener);
    // False if the process has no PyTorch.
    bool (*describe_activity)(struct activity *activity);
    bool (*find_block)(uint64_t address, struct block *found);
    const char *problems[PART_COUNT]; // why a part is off
};
