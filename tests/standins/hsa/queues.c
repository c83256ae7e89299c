// AQL queues. A packet is logged when its doorbell rings, and run in order by the queue's own thread.
#include "standin.h"

#include <unistd.h>

union packet {
    _Atomic uint16_t header;
    hsa_kernel_dispatch_packet_t dispatch;
    hsa_barrier_and_packet_t barrier;
    hsa_amd_barrier_value_packet_t barrier_value;
};

struct queue {
    hsa_queue_t public;
    char amd_queue_fields[256]; // HIP takes a queue for an amd_queue_t
    int device;
    void (*on_error)(hsa_status_t, hsa_queue_t *, void *);
    void *error_data;
    union packet *ring;
    const struct symbol **kernels;                 // for each slot; a module may be unloaded while its kernel waits
    _Atomic uint64_t written, submitted, finished; // counts of packets
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    bool has_thread, busy, destroyed;
    struct queue *next;
};

static struct queue *_Atomic queues;

static union packet *slot(struct queue *queue, uint64_t index) {
    return &queue->ring[index % queue->public.size];
}

static hsa_packet_type_t type_of(const union packet *packet) {
    return packet->header & 0xff;
}

static struct dispatch dispatch_at(struct queue *queue, uint64_t index) {
    return (struct dispatch){queue->device, queue->kernels[index % queue->public.size], &slot(queue, index)->dispatch,
                             queue};
}

// ROCr suspends the queue for good, and tells its owner. No system event is raised.
void raise_queue_error(struct queue *queue, hsa_status_t status) {
    if (queue->on_error)
        queue->on_error(status, &queue->public, queue->error_data);
    for (;;)
        pause();
}

static bool is_blocked(const union packet *packet) {
    const hsa_amd_barrier_value_packet_t *wait = &packet->barrier_value;
    if (type_of(packet) == HSA_PACKET_TYPE_VENDOR_SPECIFIC)
        return !signal_satisfies(wait->signal, wait->cond, wait->value, wait->mask);
    if (type_of(packet) == HSA_PACKET_TYPE_BARRIER_AND)
        for (size_t i = 0; i < COUNT(packet->barrier.dep_signal); i++)
            if (!signal_satisfies(packet->barrier.dep_signal[i], HSA_SIGNAL_CONDITION_EQ, 0, -1))
                return true;
    return false;
}

static void run_next_packet(struct queue *queue) {
    union packet *packet = slot(queue, queue->finished);
    const hsa_amd_barrier_value_packet_t *wait = &packet->barrier_value;
    hsa_signal_t completion = packet->dispatch.completion_signal; // in the same place in every kind
    uint64_t started = completion.handle ? now_ns() : 0;

    if (type_of(packet) == HSA_PACKET_TYPE_KERNEL_DISPATCH) {
        struct dispatch dispatch = dispatch_at(queue, queue->finished);
        if (dispatch.kernel->is_runtimes_own)
            run_runtime_kernel(dispatch);
        else if (dispatch.kernel->twin)
            run_twin(dispatch);
    } else if (type_of(packet) == HSA_PACKET_TYPE_BARRIER_AND) {
        for (size_t i = 0; i < COUNT(packet->barrier.dep_signal); i++)
            await_signal(packet->barrier.dep_signal[i], HSA_SIGNAL_CONDITION_EQ, 0, -1);
    } else if (type_of(packet) == HSA_PACKET_TYPE_VENDOR_SPECIFIC &&
               wait->header.AmdFormat == HSA_AMD_PACKET_TYPE_BARRIER_VALUE) {
        await_signal(wait->signal, wait->cond, wait->value, wait->mask);
    } else {
        die("unknown packet type", __func__);
    }
    packet->header = HSA_PACKET_TYPE_INVALID;
    queue->finished++;
    complete_signal(completion, started);
}

// The application's kernels start late, so that whoever forgets to wait for them reads stale data.
static void run_batch(struct queue *queue, uint64_t end) {
    for (bool delayed = false; queue->finished < end; run_next_packet(queue)) {
        if (delayed || type_of(slot(queue, queue->finished)) != HSA_PACKET_TYPE_KERNEL_DISPATCH)
            continue;
        delayed = !dispatch_at(queue, queue->finished).kernel->is_runtimes_own;
        if (delayed && settings.latency_us)
            usleep(settings.latency_us);
    }
}

static void *serve(void *argument) {
    struct queue *queue = argument;
    pthread_mutex_lock(&queue->lock);
    while (!queue->destroyed) {
        queue->busy = queue->finished < queue->submitted;
        if (queue->busy) {
            uint64_t end = queue->submitted;
            pthread_mutex_unlock(&queue->lock);
            run_batch(queue, end);
            pthread_mutex_lock(&queue->lock);
        } else {
            pthread_cond_wait(&queue->has_work, &queue->lock);
        }
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

static void accept_packets(struct queue *queue) {
    for (; queue->submitted < queue->written; queue->submitted++) {
        uint64_t index = queue->submitted;
        const union packet *packet = slot(queue, index);
        if (index - queue->finished == queue->public.size || type_of(packet) == HSA_PACKET_TYPE_INVALID)
            return;
        if (type_of(packet) == HSA_PACKET_TYPE_KERNEL_DISPATCH) {
            queue->kernels[index % queue->public.size] = kernel_at(queue->device, packet->dispatch.kernel_object);
            if (settings.log)
                log_dispatch(dispatch_at(queue, index));
        }
    }
}

void ring_doorbell(struct queue *queue) {
    pthread_mutex_lock(&queue->lock);
    accept_packets(queue);
    if (settings.run_inline && !queue->busy)
        while (queue->finished < queue->submitted && !is_blocked(slot(queue, queue->finished)))
            run_next_packet(queue);
    if (queue->finished < queue->submitted) {
        if (!queue->has_thread)
            start_thread(serve, queue);
        queue->has_thread = true;
        pthread_cond_signal(&queue->has_work);
    }
    pthread_mutex_unlock(&queue->lock);
}

void queues_after_fork(void) {
    for (struct queue *queue = queues; queue; queue = queue->next) {
        pthread_mutex_init(&queue->lock, NULL);
        pthread_cond_init(&queue->has_work, NULL);
        queue->has_thread = queue->busy = false;
        for (; queue->finished < queue->written; queue->finished++)
            slot(queue, queue->finished)->header = HSA_PACKET_TYPE_INVALID;
        queue->submitted = queue->finished;
    }
}

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                              void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *error_data, uint32_t,
                              uint32_t, hsa_queue_t **created) {
    static atomic_ulong next_id;
    struct queue *queue = calloc(1, sizeof *queue);
    queue->device = device_of(agent);
    queue->on_error = on_error;
    queue->error_data = error_data;
    queue->ring = aligned_alloc(sizeof *queue->ring, size * sizeof *queue->ring);
    queue->kernels = calloc(size, sizeof *queue->kernels);
    for (uint32_t i = 0; i < size; i++)
        queue->ring[i].dispatch = (hsa_kernel_dispatch_packet_t){.header = HSA_PACKET_TYPE_INVALID};
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->has_work, NULL);
    queue->public = (hsa_queue_t){
        .type = type,
        .features = HSA_QUEUE_FEATURE_KERNEL_DISPATCH,
        .base_address = queue->ring,
        .doorbell_signal = create_doorbell(queue),
        .size = size,
        .id = next_id++,
    };
    while (!atomic_compare_exchange_weak(&queues, &queue->next, queue))
        continue;
    *created = &queue->public;
    return HSA_STATUS_SUCCESS;
}

// The memory stays: the queue's thread may be inside a kernel that never ends.
hsa_status_t hsa_queue_destroy(hsa_queue_t *public) {
    struct queue *queue = (struct queue *)public;
    pthread_mutex_lock(&queue->lock);
    queue->destroyed = true;
    pthread_cond_signal(&queue->has_work);
    pthread_mutex_unlock(&queue->lock);
    return HSA_STATUS_SUCCESS;
}

uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t *queue, uint64_t count) {
    return atomic_fetch_add(&((struct queue *)queue)->written, count);
}

uint64_t hsa_queue_load_write_index_relaxed(const hsa_queue_t *queue) {
    return ((struct queue *)queue)->written;
}

uint64_t hsa_queue_load_read_index_relaxed(const hsa_queue_t *queue) {
    return ((struct queue *)queue)->finished;
}

uint64_t hsa_queue_load_read_index_scacquire(const hsa_queue_t *queue) {
    return hsa_queue_load_read_index_relaxed(queue);
}
