/* What the files of libruntime.so share. One lock guards it all; functions here expect it held unless they say not. */
#pragma once
#include "runtime/rt.h"
#include "twin.h"
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

#ifdef CANN_8_5
enum { IS_8_5 = 1 };
#else
enum { IS_8_5 = 0 };
#endif

enum { DEVICES = 2, GRANULE = 2 << 20, MAX_PARAMETERS = 128, STREAM_ATTRIBUTES = 5 };

enum status {
    INVALID = 107000,
    BAD_DEVICE = 107001,
    NO_CONTEXT = 107002,
    OTHER_CONTEXT = 107003,
    NO_TIMESTAMP = 107006,
    BAD_HANDLE = 107017,
    STREAM_CAPTURED = 107027,
    EVENT_CAPTURED = 107028,
    NOT_CAPTURED = 107029,
    BARRED_BY_CAPTURE = 107030,
    GROUP_STATE = 107033,
    WRONG_THREAD = 107038,
    UNSUPPORTED = 207000,
    OUT_OF_MEMORY = 207001,
    INTERNAL = 507000,
    STREAM_BUSY = 507004,
    EVENT_BUSY = 507006,
    MODEL_FAILED = 507011,
    AI_CORE_FAULT = 507015,
    DUPLICATE = 507028,
    VECTOR_CORE_FAULT = 507035,
    STREAM_TIMEOUT = 507046,
    EVENT_TIMEOUT = 507047,
    DRIVER_ERROR = 507899,
};

/* Return from the calling function, leaving the code as the last error of the thread and of its context. */
#define REQUIRE(condition, code)                                                                                       \
    do {                                                                                                               \
        if (!(condition))                                                                                              \
            return fail(code);                                                                                         \
    } while (0)
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        int failure = (call);                                                                                          \
        if (failure)                                                                                                   \
            return failure;                                                                                            \
    } while (0)
/* Hold the lock to the end of the scope. */
#define LOCKED __attribute__((cleanup(unlock_scope), unused)) int locked = pthread_mutex_lock(&lock)

static inline uint64_t align_up(uint64_t value, uint64_t unit) {
    return (value + unit - 1) / unit * unit;
}

/* Every handle points to one of these. A retired handle is given out again, as a heap would. */
enum kind { CONTEXT, STREAM, EVENT, NOTIFY, MODEL, GROUP, BINARY, KERNEL, PHYSICAL, POOL, LAUNCH_ARGS, KINDS };
struct object {
    uint64_t magic;
    struct object *next_retired;
};

struct context {
    struct object object;
    int device;
    _Atomic int last_error;
    uint64_t overflow;
    struct stream *default_stream;
};

struct kernel {
    struct object object;
    struct binary *binary;
    struct kernel *next;
    const char *name; /* the symbol without its mix suffix; never freed, since tasks outlive an unload */
    uint64_t key;
    bool mix, vector, cross_core;
    uint8_t *metadata; /* a copy of its .ascend.meta section */
    size_t metadata_size;
    uint32_t dfx_records, parameter_count;
    struct {
        uint32_t offset, size;
    } *parameters;
    void (*twin)(const npu_core *core);
};

struct binary {
    struct object object;
    struct binary *next;
    struct kernel *kernels;
    struct stub *stubs;
    uint32_t magic, size;
    uint32_t devices; /* a bit for each on which a function was looked up, which copies the code there */
    bool has_metadata, by_stub, for_cpu;
    bool sync_in_variable; /* its kernels read the sync address from g_sysFftsAddr, not from their first word */
};

/* What a launch may ask for beside its block count. Each is 0 unless the caller gives it. */
struct attributes {
    uint32_t schedule_mode, ub_size, engine, block_offset;
};

struct task {
    struct task *next;
    void (*run)(struct task *task, struct stream *stream); /* called without the lock */
    double submitted;
    uint32_t id, stream_id, thread;
    /* A launch */
    const char *call;
    struct kernel kernel;
    struct attributes attributes;
    npu_core core;
    uint32_t args_size;
    bool owns_args, device_args, logged, captured, update;
    uint64_t index;
    void *stream_handle, *model;
    rtArgsSizeInfo_t size_info;
    /* A copy, fill, free or event */
    void *to;
    const void *from;
    uint64_t size, value;
};

struct model {
    struct object object;
    struct task *first, *last;
    struct stream *origin; /* the stream that began the capture, until it ends */
    int mode;
    pthread_t thread;
};

struct stream {
    struct object object;
    struct stream *next;
    struct context *context;
    uint32_t id, flags, next_task_id;
    uint32_t attributes[STREAM_ATTRIBUTES][4]; /* only kept, for callers to read back */
    struct task *first, *last;
    uint64_t submitted, wanted, finished; /* counts of tasks */
    bool has_worker, updating;
    int error;
    struct model *model; /* tasks go here while the stream is captured or bound */
    struct group *group;
};

/* context.c */
extern pthread_mutex_t lock;
extern __thread struct context *current;
void unlock_scope(int *unused);
int fail(int code);
void *object_new(enum kind kind, size_t size);
void object_retire(void *object, enum kind kind);
bool object_is(const void *handle, enum kind kind);
int object_check(const void *handle, enum kind kind);
long setting(const char *name, long fallback);
bool has_sync_slot(const struct kernel *kernel);
uint64_t sync_address(void);

/* address_space.c */
enum use { APPLICATION, RUNTIME, RESERVED, PINNED };
struct range {
    uint64_t start, size, span;
    enum use use;
    int device;
    struct range *next_free;
};
uint64_t range_allocate(uint64_t size, enum use use, int device); /* 0 when memory is full */
struct range *range_at(uint64_t address);
void range_free(struct range *range);
void count_users(uint64_t start, uint64_t size, int device, int change);
bool is_device_address(uint64_t address);                     /* needs no lock */
void *backing(uint64_t address);                              /* needs no lock */
void *host_view(uint64_t address, uint64_t size, int device); /* needs no lock; null if unmapped; device -1 is any */

/* streams.c */
extern struct stream *streams;
double now(void);
struct stream *stream_new(struct context *context, uint32_t flags);
int stream_resolve(void *handle, struct stream **stream);
void stream_number(struct stream *stream, struct task *task);
void stream_submit(struct stream *stream, const struct task *task);
bool stream_wait(struct stream *stream, uint64_t count, int32_t timeout); /* false on timeout */
int stream_synchronize(struct stream *stream, int32_t timeout);

/* graphs.c */
void graph_add(struct stream *stream, const struct task *task);
bool is_capturing(const struct stream *stream);
bool capture_bars_copies(void);

/* elf.c, binaries.c */
bool read_kernels(struct binary *binary, const uint8_t *image, size_t size);
const uint8_t *find_record(const struct kernel *kernel, uint16_t type, size_t *size);
struct kernel *kernel_of_stub(const void *stub);
struct kernel *kernel_by_key(const struct binary *binary, uint64_t key);
const uint32_t *option_value(const rtOptions_t *options, uint32_t id);

/* arguments.c */
int arguments_of_handle(void *handle, rtArgsEx_t *args);
int arguments_of_launch_args(void *handle, rtArgsEx_t *args);

/* execute.c, log.c */
int launch(const char *call, const struct kernel *kernel, uint32_t blocks, struct attributes attributes,
           const rtArgsEx_t *args, void *stream);
void log_launch(struct task *task, const struct stream *stream);
uint64_t next_log_index(void);
