#include "pytorch/frames.h"

#include "pytorch/gil.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { WORD = sizeof(uintptr_t), TYPE_IN_OBJECT = 8, CONTENTS_IN_CELL = 16, TAG_BITS = 3, NONE = -1 };
enum { LARGEST_FRAME = 1024, FRAMES_TESTED = 32 };

// Offsets from CPython's headers, for builds with a GIL.
struct layout {
    int top, top_in_cframe; // from the thread's state to its innermost frame
    int previous, code, position;
    int instructions; // in a code object. From 3.11 a position points into them, and before that it counts
    int count_unit;   // in bytes
};

enum { OLDEST_MINOR = 9, NEWEST_MINOR = 14 };
static const struct layout layouts[] = {
    {24, NONE, 24, 32, 104, NONE, 1}, {24, NONE, 24, 32, 96, NONE, 2}, {56, 8, 48, 32, 56, 184, 0},
    {56, 0, 8, 0, 56, 192, 0},        {72, NONE, 8, 0, 56, 200, 0},    {72, NONE, 8, 0, 56, 208, 0},
};

struct python python;

// What only the self-tests need.
static struct {
    const char *(*version)(void);
    object *(*top_frame)(void *thread), *(*caller_of)(object *), *(*code_of)(object *), *(*modules)(void);
    int (*line_of)(object *);
} public;

static _Atomic enum { UNTESTED, CONFIRMED, UNUSABLE } state;
static struct layout layout;
static const void *code_type, *cell_type;
static object *call_impl; // the code of Module._call_impl
static _Atomic int self_in_frame;
static bool self_is_in_cell;

static bool find_functions(void) {
    return find_gil_functions() && FIND(python.clear_error, "PyErr_Clear") && FIND(python.retain, "Py_IncRef") &&
           FIND(python.release, "Py_DecRef") && FIND(python.attribute, "PyObject_GetAttrString") &&
           FIND(python.plain_attribute, "PyObject_GenericGetAttr") && FIND(python.item, "PyMapping_GetItemString") &&
           FIND(python.type_of, "PyObject_Type") && FIND(python.new_text, "PyUnicode_FromString") &&
           FIND(python.new_weak_reference, "PyWeakref_NewRef") && FIND(python.utf8, "PyUnicode_AsUTF8") &&
           FIND(python.next_item, "PyDict_Next") && FIND(python.line_at, "PyCode_Addr2Line") &&
           FIND(public.version, "Py_GetVersion") && FIND(public.top_frame, "PyThreadState_GetFrame") &&
           FIND(public.caller_of, "PyFrame_GetBack") && FIND(public.code_of, "PyFrame_GetCode") &&
           FIND(public.modules, "PyImport_GetModuleDict") && FIND(public.line_of, "PyFrame_GetLineNumber") &&
           FIND(code_type, "PyCode_Type") && FIND(cell_type, "PyCell_Type");
}

void find_python(void) {
    if (!FIND(python.this_thread, "PyGILState_GetThisThreadState")) {
        state = UNUSABLE; // a C++ program
        return;
    }
    int minor = find_functions() && !strncmp(public.version(), "3.", 2) ? atoi(public.version() + 2) : 0;
    if (OLDEST_MINOR <= minor && minor <= NEWEST_MINOR)
        layout = layouts[minor - OLDEST_MINOR];
    else
        give_up_on_frames();
}

void give_up_on_frames(void) {
    state = UNUSABLE;
    switch_off(MODULES, "this version or build of Python lays out its objects in an unknown way");
}

const frame *caller_of(const frame *inner) {
    return FIELD(const frame *, inner, layout.previous);
}

static uintptr_t untagged(const void *base, int offset) {
    return FIELD(uintptr_t, base, offset) & ~(uintptr_t)TAG_BITS;
}

object *code_of(const frame *running) {
    object *code = (object *)untagged(running, layout.code);
    return code && FIELD(void *, code, TYPE_IN_OBJECT) == code_type ? code : NULL;
}

int offset_in(const frame *running) {
    if (layout.instructions == NONE)
        return FIELD(int, running, layout.position) * layout.count_unit;
    return (int)(FIELD(uintptr_t, running, layout.position) - untagged(running, layout.code)) - layout.instructions;
}

// The next frame that runs this code, found without trusting the layout. The interpreter's own frames may come first.
static uintptr_t peek_frame_of(uintptr_t running, object *code) {
    uintptr_t word;
    for (int skipped = 0; skipped < 4 && peek(running + layout.code, &word); skipped++) {
        if ((word & ~(uintptr_t)TAG_BITS) == (uintptr_t)code)
            return word_is((uintptr_t)code + TYPE_IN_OBJECT, (uintptr_t)code_type) ? running : 0;
        if (!peek(running + layout.previous, &running))
            break;
    }
    return 0;
}

// Takes over the reference.
static object *public_caller_of(object *public_frame) {
    object *caller = public.caller_of(public_frame);
    python.release(public_frame);
    return caller;
}

// A borrowed reference, which the frame keeps alive.
static object *public_code_of(object *public_frame) {
    object *code = public.code_of(public_frame);
    python.release(code);
    return code;
}

static bool frames_agree(void *thread, object *public_frame) {
    uintptr_t running;
    bool agree = peek((uintptr_t)thread + layout.top, &running) &&
                 (layout.top_in_cframe == NONE || peek(running + layout.top_in_cframe, &running));
    python.retain(public_frame);
    for (int count = 0; agree && public_frame && count < FRAMES_TESTED; count++) {
        object *code = public_code_of(public_frame);
        agree = (running = peek_frame_of(running, code));
        // Under a debugger, the two may differ further out.
        if (agree && !count) {
            int offset = offset_in((const frame *)running);
            agree = 0 <= offset && offset < 1 << 24 && python.line_at(code, offset) == public.line_of(public_frame);
        }
        running = agree ? (uintptr_t)caller_of((const frame *)running) : 0;
        public_frame = public_caller_of(public_frame);
    }
    python.release(public_frame);
    return agree;
}

// Takes over the reference, which may be null.
static object *attribute_of(object *owner, const char *name) {
    object *found = owner ? python.attribute(owner, name) : NULL;
    python.release(owner);
    return found;
}

static bool find_call_impl(void) {
    static const char file_in_torch[] = "nn/modules/module.py";
    object *file = python.item(public.modules(), "torch.nn.modules.module");
    call_impl = attribute_of(attribute_of(attribute_of(file, "Module"), "_call_impl"), "__code__");
    object *name = call_impl ? python.attribute(call_impl, "co_filename") : NULL;
    const char *path = name ? python.utf8(name) : NULL, *end = path ? strstr(path, file_in_torch) : NULL;
    python.torch_folder = end ? strndup(path, (size_t)(end - path)) : NULL;
    python.release(name);
    return python.torch_folder;
}

static void test_frames(void *thread) {
    object *top = state == UNTESTED ? public.top_frame(thread) : NULL;
    if (top && !frames_agree(thread, top))
        give_up_on_frames();
    else if (top && find_call_impl())
        state = CONFIRMED;
    python.release(top);
}

// It stays untested while the thread runs no Python or torch is not imported, so it is tried less and less often.
static bool is_time_to_test(void) {
    static THREAD_LOCAL uint64_t attempts;
    attempts++;
    return !(attempts & (attempts - 1));
}

struct python_position python_position(bool may_take_gil) {
    void *thread = state == UNUSABLE ? NULL : python.this_thread();
    if (thread && state == UNTESTED && may_take_gil && is_time_to_test())
        with_gil(test_frames, thread);
    if (!thread || state != CONFIRMED)
        return (struct python_position){0};
    const void *top = FIELD(void *, thread, layout.top);
    top = layout.top_in_cframe == NONE ? top : FIELD(void *, top, layout.top_in_cframe);
    return (struct python_position){top, top ? offset_in(top) : 0};
}

// A thread's innermost call of a module.
struct module_call {
    void *thread;
    const frame *running;
};

// Where `self` lies depends on the versions of both Python and PyTorch.
static void find_self(void *context) {
    const struct module_call *call = context;
    object *public_frame = public.top_frame(call->thread);
    while (public_frame && public_code_of(public_frame) != call_impl)
        public_frame = public_caller_of(public_frame);
    object *locals = attribute_of(public_frame, "f_locals"), *self = locals ? python.item(locals, "self") : NULL;
    uintptr_t word;
    for (int at = WORD; self && !self_in_frame && at < LARGEST_FRAME && peek((uintptr_t)call->running + at, &word);
         at += WORD) {
        word &= ~(uintptr_t)TAG_BITS;
        self_is_in_cell =
            word_is(word + TYPE_IN_OBJECT, (uintptr_t)cell_type) && word_is(word + CONTENTS_IN_CELL, (uintptr_t)self);
        if (self_is_in_cell || word == (uintptr_t)self)
            self_in_frame = at;
    }
    if (!self_in_frame)
        give_up_on_frames();
    python.release(self);
    python.release(locals);
}

object *module_called_in(const frame *running, bool may_take_gil) {
    if (untagged(running, layout.code) != (uintptr_t)call_impl)
        return NULL;
    if (!self_in_frame && may_take_gil && state == CONFIRMED)
        with_gil(find_self, &(struct module_call){python.this_thread(), running});
    const void *self = self_in_frame ? (const void *)untagged(running, self_in_frame) : NULL;
    // A frame that is only just starting has no cell yet.
    if (self && self_is_in_cell)
        self = FIELD(void *, self, TYPE_IN_OBJECT) == cell_type ? FIELD(void *, self, CONTENTS_IN_CELL) : NULL;
    return (object *)self;
}
