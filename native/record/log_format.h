// The files that the shim keeps current while the application runs. docs/run-format.md describes them, and
// interpose/model/record.py and interpose/store/ read them. All integers are little-endian.
#pragma once

#include <stdint.h>

enum {
    LOG_FORMAT = 1,
    LOG_HEADER_SIZE = 4096,
    LOG_COUNTER_COUNT = 1 << 16, // launches per kernel id; later ids share the last counter
    LOG_CHUNK_SIZE = 128 << 10,
    LOG_CHUNK_COUNT = 4,
    LOG_ARGUMENT_LIMIT = 48 << 10, // bytes of one launch that the log keeps
    LOG_PATCH_LIMIT = 1024,
    GRAPH_LOG_SIZE = 8 << 20,
};

// A lane is written by one thread at a time, so it needs no lock. lane-N.ring holds this header, the counters and the
// latest chunks. With tracing on, a chunk is appended to lane-N.older before it is overwritten.
struct lane_header {
    char magic[8]; // "IPOSLANE"
    uint32_t format, counter_count, chunk_size, chunk_count;
    uint8_t has_notes;    // 0 in runs from before the fields below
    uint8_t call_failed;  // some launch or wait has returned an error, so a report need not search the others' lanes
    uint8_t holds_launch; // the latest launch is with its hooks, and the real call has not been made
    char hook[253];       // the name of the hook that is running; a kernel's only hook does not take the time to set it
};

struct chunk_header {
    uint64_t sequence; // from 1; 0 while the chunk is unused or being reset
    uint32_t used;     // bytes, this header included; it grows only when a record is complete
    uint32_t thread;   // writer of the records up to the next RECORD_THREAD
};

enum record_type {
    RECORD_LAUNCH = 1, // what the application asked for
    RECORD_SENT,       // what went to the runtime instead; follows the launch with the same index
    RECORD_WAIT,       // work that was on `stream` at `time` has finished, or failed with `status`
    RECORD_THREAD,     // the thread with the id in `task` takes over the lane
};

enum record_flag {
    LAUNCH_CAPTURED = 1,           // went into a graph and did not run; not in the counters
    LAUNCH_WORK_ITEMS = 2,         // `grid` is in work-items, not blocks
    LAUNCH_HAS_TILING = 4,         // the application declared the first patch as tiling
    LAUNCH_ARGUMENTS_DEVICE = 8,   // the payload starts with the device address of the arguments
    LAUNCH_ARGUMENTS_UNKNOWN = 16, // the payload has no argument bytes
    LAUNCH_NAME_INLINE = 32,       // Python was out of reach: the kernel's symbol stands in for the argument bytes
    LAUNCH_SKIPPED = 64,
    LAUNCH_PLACEHOLDERS = 128, // the patches are placeholders, and any of them may be tiling
    WAIT_WHOLE_DEVICE = 1,
};

#define STATUS_NOT_RETURNED INT32_MIN

struct record {
    uint16_t words; // size in 8-byte words, payload included
    uint8_t type, flags;
    uint16_t call; // position in "calls" of process.json
    int16_t device;
    uint64_t time; // CLOCK_MONOTONIC, in nanoseconds
    uint64_t stream;
    int32_t status;
    uint32_t task; // CANN: the runtime's id of the submitted task
};

// CANN stores the device address of the byte at data_offset in the word at address_offset.
struct patch {
    uint32_t address_offset, data_offset;
};

enum attribute_id {
    ATTRIBUTE_SCHEDULE_MODE = 1, // CANN
    ATTRIBUTE_UB_SIZE,
    ATTRIBUTE_ENGINE,
    ATTRIBUTE_BLOCK_OFFSET,
    ATTRIBUTE_COOPERATIVE, // HIP
    ATTRIBUTE_CLUSTER_X,
    ATTRIBUTE_CLUSTER_Y,
    ATTRIBUTE_CLUSTER_Z,
    ATTRIBUTE_RING_INDEX, // CANN: the low half of the index of the thread's latest entry in the DFX ring
};

// An attribute that has its default value is left out.
struct attribute {
    uint32_t id, value;
};

// The payload follows: [device address], argument bytes padded to 8, patches, and attributes up to the record's end.
struct launch_record {
    struct record head;
    uint64_t index;
    uint32_t kernel; // id of a "kernel" line in events.jsonl; 0 with LAUNCH_NAME_INLINE
    uint32_t shared_memory;
    uint32_t grid[3], block[3];
    uint32_t argument_size; // before LOG_ARGUMENT_LIMIT cuts it
    uint16_t patch_count;
    uint16_t task_stream; // CANN: the runtime's id of the stream
};

// graphs.ring holds this header, and from LOG_HEADER_SIZE on the latest `size` bytes of an endless sequence of entries.
// With tracing on, graphs.older holds the sequence from its start.
struct graph_log_header {
    char magic[8]; // "IPOSGRPH"
    uint32_t format, size;
    uint64_t written; // the length of the sequence
};

// A launch record follows: the kernel that is now at this position of the graph, as it is sent.
struct graph_entry {
    uint32_t graph, position;
};

// The argument bytes of a graph launch. The graph's entries from `start` to `end` list it whole, and then its changes.
struct graph_reference {
    uint64_t start, end;
    uint32_t graph, count;
    uint64_t running; // while hooks wait for one of its kernels: the index of that kernel, plus 1
};

enum memory_kind { MEMORY_DEVICE = 1, MEMORY_MANAGED, MEMORY_PINNED, MEMORY_MAPPED, MEMORY_GRAPH };

// allocations.bin is an array of these. A freed one stays until ALLOCATIONS_REMEMBERED more have been freed.
struct allocation_record {
    uint64_t serial; // from 1; 0 while the slot is unused or being rewritten
    uint64_t address, size;
    uint64_t allocated_at, freed_at; // as record.time; freed_at is 0 while it lives
    uint32_t guard;                  // bytes on each side that belong to us, not to the application
    int16_t device;
    uint8_t kind, runtime; // runtime: 0 HIP, 1 CANN
};

enum { ALLOCATIONS_REMEMBERED = 1 << 14 };
