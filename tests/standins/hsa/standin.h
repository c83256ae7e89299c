// A stand-in for ROCr (libhsa-runtime64.so.1), on which the real HIP runtime runs with no GPU.
#pragma once

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PAGE ((size_t)4096)
#define GPU_MEMORY ((size_t)64 << 30)
#define MAX_GPUS 8
#define HOST (-1) // in place of a device number
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

// Ends a query whose output parameter is called value.
#define ANSWER(type, ...) (memcpy(value, &(type){__VA_ARGS__}, sizeof(type)), HSA_STATUS_SUCCESS)

static inline size_t round_up(size_t size, size_t multiple) {
    return (size + multiple - 1) / multiple * multiple;
}

// system.c
extern struct settings {
    const char *isa, *log, *twins;
    int gpus;
    int latency_us;  // from a doorbell to the start of the application's kernels
    bool run_inline; // packets run inside the doorbell store
} settings;

uint64_t now_ns(void);
void start_thread(void *(*run)(void *), void *argument);
_Noreturn void die(const char *problem, const char *detail);
_Noreturn void raise_memory_fault(int device, uintptr_t address);

// agents.c
static inline hsa_agent_t agent_of(int device) {
    return (hsa_agent_t){0x1001 + device};
}

static inline int device_of(hsa_agent_t agent) {
    return (int)agent.handle - 0x1001;
}

// address_space.c
struct region {
    uintptr_t base;
    size_t size;
    char *backing;    // where the bytes are; the same as base only for host memory
    int owner;        // a device, or HOST
    unsigned readers; // one bit for each device whose kernels may use it
};

void address_space_init(void);
char *map_lazy_pages(size_t size);
uintptr_t reserve_addresses(size_t size);
void release_addresses(uintptr_t base, size_t size);
void add_region(struct region region);
void remove_region(uintptr_t base);
bool find_region(uintptr_t address, struct region *found);
void allow_access(uintptr_t address, int device);
void copy_memory(int device, uintptr_t to, uintptr_t from, size_t size);

// pools.c
bool allocate_region(int owner, size_t size, struct region *region);
void free_region(struct region region);
size_t available_memory(int device);
int pool_owner(hsa_amd_memory_pool_t pool);

// pinning.c
bool is_pinned(uintptr_t host_address);
void pinning_after_fork(void);

// signals.c
struct queue;
hsa_signal_t create_doorbell(struct queue *queue);
bool signal_satisfies(hsa_signal_t signal, hsa_signal_condition_t condition, int64_t operand, int64_t mask);
void await_signal(hsa_signal_t signal, hsa_signal_condition_t condition, int64_t operand, int64_t mask);
void complete_signal(hsa_signal_t signal, uint64_t started);
void signals_after_fork(void);

// queues.c
void ring_doorbell(struct queue *queue);
_Noreturn void raise_queue_error(struct queue *queue, hsa_status_t status);
void queues_after_fork(void);

// loader.c
struct symbol {
    char *name; // of a kernel, without ".kd"
    uintptr_t address;
    size_t size;
    bool is_kernel;
    bool is_runtimes_own; // a kernel that HIP itself launches, to copy or fill
    uint32_t kernarg_size;
    struct executable *executable;
    void *twin;        // a kernel's entry point, or what the twin takes for a variable's address
    bool has_barriers; // its work-items must be interleaved
    bool runs_groups;  // its twin takes a whole workgroup, and schedules the work-items itself
};

struct executable {
    struct region image;
    int code_object_version;
    struct symbol *symbols;
    size_t symbol_count;
    uintptr_t twin_start, twin_end;
};

const struct symbol *kernel_at(int device, uintptr_t descriptor);

struct dispatch {
    int device;
    const struct symbol *kernel;
    const hsa_kernel_dispatch_packet_t *packet;
    struct queue *queue;
};

// packet_log.c
void log_dispatch(struct dispatch dispatch);

// runtime_kernels.c
#define RUNTIME_PREFIX "__amd_rocclr_"
void run_runtime_kernel(struct dispatch dispatch);

// twins.c
void attach_twin(struct executable *executable, const void *code_object, size_t size);
void run_twin(struct dispatch dispatch);
void twins_after_fork(void);
