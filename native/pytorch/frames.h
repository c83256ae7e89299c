// The calling thread's frames in the application's own Python. That thread is inside PyTorch, so they stand still.
//
// They are read without the GIL, once a self-test has compared them with what Python's own functions say. The GIL is
// taken only at an operator's start, and only to look at an object for the first time.
#pragma once

#include "pytorch/library.h"

#include <sys/types.h>

typedef struct python_object object;
typedef struct python_frame frame;

struct python_position {
    const frame *frame; // null if there is none, or if frames cannot be read
    int offset;         // in its bytecode
};

extern struct python {
    void *(*this_thread)(void);
    void (*clear_error)(void), (*retain)(object *), (*release)(object *);
    object *(*attribute)(object *, const char *), *(*plain_attribute)(object *, object *);
    object *(*item)(object *, const char *), *(*type_of)(object *);
    object *(*new_text)(const char *), *(*new_weak_reference)(object *, object *);
    const char *(*utf8)(object *);
    int (*next_item)(object *, ssize_t *, object **, object **), (*line_at)(object *, int);

    const char *torch_folder; // with its last slash
} python;

// Once, before the others.
void find_python(void);
void give_up_on_frames(void);

struct python_position python_position(bool may_take_gil);
const frame *caller_of(const frame *frame);
// Null for the interpreter's own frames.
object *code_of(const frame *frame);
int offset_in(const frame *frame);
// `self`, if this is a frame of Module._call_impl.
object *module_called_in(const frame *frame, bool may_take_gil);
