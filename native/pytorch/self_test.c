#include "pytorch/self_test.h"

#include <dlfcn.h>
#include <string.h>

enum { INT32 = 3, INT64 = 4, NO_INDEX = -1, LARGEST_OFFSET = 512, WORD = sizeof(uintptr_t) };

typedef tensor_impl **handle; // AtenTensorHandle

struct torch torch;

// These return 0 on success.
static struct {
    int (*empty)(int64_t rank, const int64_t *sizes, const int64_t *strides, int32_t dtype, int32_t device_type,
                 int32_t device_index, handle *out);
    int (*view)(handle, int64_t rank, const int64_t *sizes, const int64_t *strides, int64_t offset, handle *out);
    int (*sizes)(handle, const int64_t **out);
    int (*data)(handle, uintptr_t *out);
    int (*index_put)(handle out, handle self, const handle *indices, uint32_t count, handle values, bool accumulate);
    int (*delete)(handle);
} stable;

static uint64_t (*add_local_callback)(struct callback), (*next_sequence_number)(void);

static struct {
    handle made[8];
    size_t made_count;
    handle self, index; // the first two arguments of the operator under test
    uint64_t sequence_number;
} test;

#define FIND(function, name) (function = dlsym(library, name))

static bool find_functions(void *library) {
    FIND(torch.overload, "_ZNK2at14RecordFunction13overload_nameEv");
    return FIND(torch.add_global_callback, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE") &&
           FIND(add_local_callback, "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE") &&
           FIND(torch.thread_id, "_ZN2at14RecordFunction15currentThreadIdEv") && FIND(torch.name, NAME_OF_RECORD) &&
           FIND(torch.output_count, "_ZNK2at14RecordFunction11num_outputsEv") &&
           FIND(next_sequence_number, "_ZN2at15sequence_number17get_and_incrementEv") &&
           FIND(stable.empty, "aoti_torch_empty_strided") && FIND(stable.view, "aoti_torch__reinterpret_tensor") &&
           FIND(stable.sizes, "aoti_torch_get_sizes") && FIND(stable.data, "aoti_torch_get_data_ptr") &&
           FIND(stable.index_put, "aoti_torch_index_put_out") && FIND(stable.delete, "aoti_torch_delete_tensor_object");
}

static handle new_vector(int64_t length, int32_t dtype) {
    handle *made = &test.made[test.made_count];
    return stable.empty(1, &length, &(int64_t){1}, dtype, DEVICE_CPU, NO_INDEX, made) ? NULL
                                                                                      : (test.made_count++, *made);
}

static handle new_view(handle base, int64_t rank, const int64_t *sizes, const int64_t *strides, int64_t offset) {
    handle *made = &test.made[test.made_count];
    return stable.view(base, rank, sizes, strides, offset, made) ? NULL : (test.made_count++, *made);
}

// One view keeps its sizes inside its TensorImpl, and one has too many for that.
static bool confirm_tensors(void) {
    enum { LENGTH = 1000, OFFSET = 9, RANK = INLINE_DIMENSIONS + 1 };
    const int64_t sizes[RANK] = {2, 3, 4, 1, 5, 6}, strides[RANK] = {101, 31, 7, 13, 2, 1};
    handle base = new_vector(LENGTH, INT32);
    uintptr_t data, storage;
    if (!base || stable.data(base, &data))
        return false;
    for (size_t rank = RANK - 1; rank <= RANK; rank++) {
        handle tensor = new_view(base, (int64_t)rank, sizes, strides, OFFSET);
        const int64_t *own_sizes;
        if (!tensor || stable.sizes(tensor, &own_sizes))
            return false;
        uintptr_t start = (uintptr_t)*tensor;
        if (rank <= INLINE_DIMENSIONS)
            torch.geometry_in_tensor = (uintptr_t)own_sizes - offsetof(struct geometry, numbers) - start;
        uintptr_t geometry = start + torch.geometry_in_tensor;
        bool can_be_read = torch.geometry_in_tensor < LARGEST_OFFSET && word_is(geometry, rank) &&
                           (rank <= INLINE_DIMENSIONS || word_is(geometry + WORD, (uintptr_t)own_sizes)) &&
                           peek(start + STORAGE_IN_TENSOR, &storage) &&
                           word_is(storage + offsetof(struct storage, data), data) &&
                           word_is(storage + offsetof(struct storage, size), LENGTH * sizeof(int32_t));
        struct view view;
        if (!can_be_read || !read_view(*tensor, &view) || view.offset != OFFSET || view.dtype != INT32 ||
            view.device_type != DEVICE_CPU || ((const struct storage *)storage)->device_index != NO_INDEX ||
            memcmp(view.sizes, sizes, rank * sizeof *sizes) || memcmp(view.strides, strides, rank * sizeof *strides))
            return false;
    }
    return true;
}

static bool holds_tensor(uintptr_t value, handle tensor) {
    uintptr_t tag;
    return word_is(value, (uintptr_t)*tensor) && peek(value + offsetof(struct value, tag), &tag) &&
           (uint32_t)tag == TAG_TENSOR;
}

static void confirm_list(const struct value *value) {
    uintptr_t list = (uintptr_t)value->payload, begin;
    if (peek(list + offsetof(struct list, begin), &begin) && holds_tensor(begin, test.index) &&
        word_is(list + offsetof(struct list, end), begin + sizeof *value))
        torch.tag_of_lists = value->tag;
}

// After the inputs come an std::unordered_map in most versions, an std::vector, and then this number. No operator sets
// it outside a backward pass. But it is only ever compared, so a wrong place would give no module and never a wrong
// one.
static size_t forward_thread_after(uintptr_t record, size_t offset) {
    enum { MAP_SIZE = 7 * WORD, VECTOR_SIZE = 3 * WORD };
    bool is_empty_map = word_is(record + offset, record + offset + MAP_SIZE - WORD);
    return offset + (is_empty_map ? MAP_SIZE : 0) + VECTOR_SIZE;
}

START_CALLBACK(on_test_operator) {
    enum { INPUT_COUNT = 5 };
    uintptr_t start = (uintptr_t)record, first;
    for (size_t at = WORD; at < LARGEST_OFFSET && !torch.inputs_in_record; at += WORD) {
        if (word_is(start + at + WORD, INPUT_COUNT) && word_is(start + at - WORD, test.sequence_number) &&
            peek(start + at, &first) && holds_tensor(first, test.self)) {
            torch.inputs_in_record = at;
            torch.sequence_in_record = at - WORD;
            torch.forward_thread_in_record = forward_thread_after(start, at + sizeof(struct values));
            confirm_list((const struct value *)first + 1);
        }
    }
}

// aten::index_put takes a tensor and then a list of them. With no indices it changes nothing.
static bool confirm_operators(void) {
    handle out = new_vector(1, INT32), values = new_vector(0, INT32);
    test.self = new_vector(1, INT32);
    test.index = new_vector(0, INT64);
    if (!out || !values || !test.self || !test.index)
        return false;
    while (test.sequence_number < 77) // any number that nothing else in a record is likely to be
        test.sequence_number = next_sequence_number() + 1;
    add_local_callback((struct callback){
        .start = on_test_operator, .probability = 1, .scopes[SCOPE_FUNCTION] = true, .needs_inputs = true});
    return !stable.index_put(out, test.self, &test.index, 1, values, false) && torch.inputs_in_record;
}

const char *self_test(void *library) {
    if (!find_functions(library))
        return "this version lacks a function that is needed";
    const char *problem = !confirm_tensors()     ? "this version lays out its tensors in an unknown way"
                          : !confirm_operators() ? "this version describes its operators in an unknown way"
                                                 : NULL;
    if (!problem && torch.tag_of_lists == TAG_NONE)
        switch_off(TENSOR_LISTS, "this version lays out its lists in an unknown way");
    while (test.made_count)
        stable.delete(test.made[--test.made_count]);
    return problem;
}
