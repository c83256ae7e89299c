// PyTorch's C++ interface as C sees it. self_test.c confirms every offset before another file uses it.
#pragma once

#include "pytorch/library.h"

#define NAME_OF_RECORD "_ZNK2at14RecordFunction4nameEv"

typedef struct record_function record_function; // at::RecordFunction
typedef struct tensor_impl tensor_impl;         // c10::TensorImpl

// c10::IValue
struct value {
    const void *payload;
    uint32_t tag;
};

// c10::ArrayRef<const IValue>
struct values {
    const struct value *first;
    size_t count;
};

// c10::detail::ListImpl
struct list {
    uintptr_t head[2];
    const struct value *begin, *end;
};

// The start of c10::StorageImpl
struct storage {
    uintptr_t head[2], data, deleter[2];
    int8_t device_type, device_index;
    uint64_t size;
};

// The part of a TensorImpl from its SizesAndStrides on
enum { INLINE_DIMENSIONS = 5 };
struct geometry {
    size_t rank;
    union {
        int64_t inline_numbers[2 * INLINE_DIMENSIONS]; // the sizes, then the strides
        const int64_t *numbers;
    };
    int64_t offset, element_count;
    uint16_t dtype;
};

enum { STORAGE_IN_TENSOR = 16, TAG_NONE = 0, TAG_TENSOR = 1, DEVICE_CPU = 0 };

// at::RecordFunctionCallback. `start` is defined with START_CALLBACK.
enum { SCOPE_FUNCTION, SCOPE_BACKWARD, SCOPE_COUNT = 10 };
struct callback {
    void (*start)(void), (*end)(const record_function *, void *);
    double probability;
    bool scopes[SCOPE_COUNT], needs_inputs;
    char zeros[32]; // also for fields that a later version may add
};

// A start callback returns a null std::unique_ptr, through a hidden pointer that C has no word for.
#ifdef __aarch64__
#define RETURNING_NULL(function) "hint 34\n str xzr, [x8]\n b " #function "\n" // hint 34 lets indirect calls land
#else
#define RETURNING_NULL(function)                                                                                       \
    "endbr64\n movq $0, (%rdi)\n push %rdi\n .cfi_adjust_cfa_offset 8\n mov %rsi, %rdi\n call " #function "\n"         \
    "pop %rax\n .cfi_adjust_cfa_offset -8\n ret\n"
#endif
// Defines `name`, which calls `name##_body` with the record. That function's block follows the macro.
#define START_CALLBACK(name)                                                                                           \
    __attribute__((visibility("hidden"))) void name(void);                                                             \
    __asm__(".pushsection .text\n .p2align 4\n .globl " #name "\n .hidden " #name "\n .type " #name                    \
            ", %function\n" #name ":\n .cfi_startproc\n" RETURNING_NULL(name##_body) ".cfi_endproc\n .popsection");    \
    __attribute__((used)) void name##_body(const record_function *record)

extern struct torch {
    uint64_t (*add_global_callback)(struct callback);
    uint64_t (*thread_id)(void);
    const char *(*name)(const record_function *);
    size_t (*output_count)(const record_function *);
    const char *(*overload)(const record_function *); // null in old versions

    size_t geometry_in_tensor;
    size_t inputs_in_record, sequence_in_record, forward_thread_in_record;
    uint32_t tag_of_lists; // TAG_NONE if unknown
} torch;

// Reads the fields directly, since an accessor may throw, call Python or copy a shared storage.
// False for a tensor without storage, or with too many dimensions.
static inline bool read_view(const tensor_impl *tensor, struct view *view) {
    const struct storage *storage = FIELD(const struct storage *, tensor, STORAGE_IN_TENSOR);
    const struct geometry *geometry = &FIELD(struct geometry, tensor, torch.geometry_in_tensor);
    size_t rank = geometry->rank;
    if (!storage || rank > MOST_DIMENSIONS)
        return false;
    const int64_t *sizes = rank > INLINE_DIMENSIONS ? geometry->numbers : geometry->inline_numbers;
    const int64_t *strides = sizes + (rank > INLINE_DIMENSIONS ? rank : INLINE_DIMENSIONS);
    for (size_t axis = 0; axis < rank; axis++) {
        view->sizes[axis] = sizes[axis];
        view->strides[axis] = strides[axis];
    }
    view->identity = (uintptr_t)tensor;
    view->storage = storage->data;
    view->storage_size = storage->size;
    view->offset = (uint64_t)geometry->offset;
    view->dtype = geometry->dtype;
    view->device_type = (uint8_t)storage->device_type;
    view->rank = (uint8_t)rank;
    return true;
}
