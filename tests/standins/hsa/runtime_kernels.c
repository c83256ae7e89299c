// The kernels that HIP compiles for itself, to fill and copy device memory.
#include "standin.h"

// Only one of the typed pointers is set. It gives the size of an element, the unit of all the counts.
struct typed_fill {
    uintptr_t as_8_bits, as_16_bits, as_32_bits, as_64_bits, pattern;
    uint32_t pattern_length;
    uint64_t offset, width, height, pitch; // the last two in the 2D kernel only
};

struct fill_v6 {
    uintptr_t start, pattern;
    uint32_t pattern_length, element_size;
    uintptr_t end;
};

struct copy_v5 {
    uintptr_t from, to;
    uint64_t from_offset, to_offset, count;
    union {
        uint32_t remainder;    // copyBuffer
        uint32_t element_size; // copyBufferAligned
    };
};

struct copy_v6 {
    uintptr_t from, to;
    uint64_t size;
};

struct rectangle_copy {
    uintptr_t from, to, padding[2];
    struct {
        uint64_t row_pitch, slice_pitch, start, unused;
    } source, target;
    uint64_t width, rows, slices, element_size;
};

static void fill(int device, uintptr_t start, size_t size, uintptr_t pattern, size_t pattern_size) {
    size_t done = pattern_size < size ? pattern_size : size;
    copy_memory(device, start, pattern, done);
    for (; done < size; done *= 2)
        copy_memory(device, start + done, start, done < size - done ? done : size - done);
}

static void fill_typed(int device, const struct typed_fill *job, bool is_2d) {
    size_t element = job->as_64_bits ? 8 : job->as_32_bits ? 4 : job->as_16_bits ? 2 : 1;
    uintptr_t start = (job->as_8_bits | job->as_16_bits | job->as_32_bits | job->as_64_bits) + job->offset * element;
    size_t pattern_size = job->pattern_length * element;
    if (!is_2d)
        fill(device, start, job->width * pattern_size, job->pattern, pattern_size);
    for (size_t row = 0; is_2d && row < job->height; row++)
        fill(device, start + row * job->pitch * element, job->width * element, job->pattern, pattern_size);
}

static void copy_rectangle(int device, const struct rectangle_copy *job, size_t element) {
    for (size_t slice = 0; slice < job->slices; slice++) {
        for (size_t row = 0; row < job->rows; row++) {
            size_t from = job->source.start + row * job->source.row_pitch + slice * job->source.slice_pitch;
            size_t to = job->target.start + row * job->target.row_pitch + slice * job->target.slice_pitch;
            copy_memory(device, job->to + to * element, job->from + from * element, job->width * element);
        }
    }
}

void run_runtime_kernel(struct dispatch dispatch) {
    const char *name = dispatch.kernel->name + strlen(RUNTIME_PREFIX);
    const void *arguments = dispatch.packet->kernarg_address;
    int device = dispatch.device;
    // Two kernels changed their parameters between HIP 5 and HIP 6, which builds them as a newer kind of code object.
    bool is_v6 = dispatch.kernel->executable->code_object_version >= 5;

    if (!strcmp(name, "fillBufferAligned") && is_v6) {
        const struct fill_v6 *job = arguments;
        fill(device, job->start, job->end - job->start, job->pattern, job->pattern_length * job->element_size);
    } else if (!strcmp(name, "fillBufferAligned")) {
        fill_typed(device, arguments, false);
    } else if (!strcmp(name, "fillBufferAligned2D")) {
        fill_typed(device, arguments, true);
    } else if (!strcmp(name, "copyBuffer") && is_v6) {
        const struct copy_v6 *job = arguments;
        copy_memory(device, job->to, job->from, job->size);
    } else if (!strcmp(name, "copyBuffer")) {
        const struct copy_v5 *job = arguments;
        size_t size = 4 * (job->count - 1) + job->remainder;
        copy_memory(device, job->to + job->to_offset, job->from + job->from_offset, size);
    } else if (!strcmp(name, "copyBufferAligned")) {
        const struct copy_v5 *job = arguments;
        size_t element = job->element_size;
        copy_memory(device, job->to + job->to_offset * element, job->from + job->from_offset * element,
                    job->count * element);
    } else if (!strcmp(name, "copyBufferRect")) {
        copy_rectangle(device, arguments, 1);
    } else if (!strcmp(name, "copyBufferRectAligned")) {
        const struct rectangle_copy *job = arguments;
        copy_rectangle(device, job, job->element_size);
    } else if (strcmp(name, "initHeap") && strcmp(name, "gwsInit")) {
        die("no twin for the runtime's kernel", name);
    }
}
