#include "pytorch/modules.h"

#include "base/map.h"
#include "pytorch/gil.h"

#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_NESTED_MODULES = 64, MOST_LEVELS_SEARCHED = 8, MOST_MODULES_SEARCHED = 100000, LONGEST_PATH = 512 };
enum { TARGET_IN_WEAK_REFERENCE = 16, IMMORTAL = 1 << 29 };

// What we have learnt of a Python object. A module is looked up together with its parent's path, and code with an
// offset.
struct note {
    object *weak; // tells whether the address still means that object; null for one that never dies
    const char *text;
    bool is_class; // the text is an outermost module's class, with which no path starts
};

static struct map notes;
static void *texts; // a search tree

static int compare_texts(const void *a, const void *b) {
    return strcmp(a, b);
}

// One lasting copy of each text.
static const char *kept(const char *text) {
    char *copy = strdup(text);
    lock();
    char **found = copy ? tsearch(copy, &texts, compare_texts) : NULL;
    const char *result = found ? *found : NULL;
    unlock();
    if (result != copy)
        free(copy);
    return result;
}

static bool recall(object *subject, uint64_t context, struct note *found) {
    lock();
    const struct note *note = map_get(&notes, subject, context);
    bool is_known = note && (!note->weak || FIELD(object *, note->weak, TARGET_IN_WEAK_REFERENCE) == subject);
    if (is_known)
        *found = *note;
    unlock();
    return is_known;
}

// With the GIL. Some immortal objects lie in read-only memory, where a weak reference could not be registered.
static void remember(object *subject, uint64_t context, struct note note) {
    bool is_immortal = FIELD(uint32_t, subject, 0) >= IMMORTAL;
    note.weak = is_immortal ? NULL : python.new_weak_reference(subject, NULL);
    if (!is_immortal && (!note.weak || FIELD(object *, note.weak, TARGET_IN_WEAK_REFERENCE) != subject)) {
        give_up_on_frames();
        return python.release(note.weak);
    }
    lock();
    struct note *stored = map_get(&notes, subject, context);
    if (!stored && (stored = calloc(1, sizeof *stored)) && !map_put(&notes, subject, context, stored)) {
        free(stored);
        stored = NULL;
    }
    object *unused = stored ? stored->weak : note.weak;
    if (stored)
        *stored = note;
    unlock();
    python.release(unused);
}

struct search {
    object *wanted, *attribute;
    int modules_left;
    char path[LONGEST_PATH];
};

// Appends to the path at `length`. It runs no bytecode, so torch.compile sees nothing of it.
static bool search_children(struct search *search, object *parent, size_t length, int levels) {
    object *children = python.plain_attribute(parent, search->attribute), *key, *child;
    bool is_found = false;
    python.clear_error();
    for (ssize_t position = 0; children && !is_found && python.next_item(children, &position, &key, &child);) {
        if (search->modules_left-- <= 0)
            break;
        const char *name = child == search->wanted || levels > 1 ? python.utf8(key) : NULL;
        size_t room = sizeof search->path - length;
        size_t added = name ? (size_t)snprintf(search->path + length, room, "%s%s", length ? "." : "", name) : room;
        is_found =
            added < room && (child == search->wanted || search_children(search, child, length + added, levels - 1));
    }
    python.release(children);
    return is_found;
}

// The shortest path wins, since a module may have several parents. Null if it is not below this one.
static const char *path_below(object *parent, struct note of_parent, object *module) {
    struct search search = {module, python.new_text("_modules"), MOST_MODULES_SEARCHED, ""};
    bool is_found = false;
    for (int levels = 1; search.attribute && !is_found && levels <= MOST_LEVELS_SEARCHED; levels++) {
        snprintf(search.path, sizeof search.path, "%s", of_parent.is_class ? "" : of_parent.text);
        is_found = search_children(&search, parent, strlen(search.path), levels);
    }
    python.release(search.attribute);
    return is_found ? kept(search.path) : NULL;
}

// The text of an attribute, or null.
static const char *kept_attribute(object *owner, const char *name) {
    object *value = python.attribute(owner, name);
    const char *text = value ? python.utf8(value) : NULL;
    text = text ? kept(text) : NULL;
    python.release(value);
    return text;
}

struct module_question {
    object *module, *parent;
    struct note of_parent, answer;
};

static void learn_module(void *context) {
    struct module_question *question = context;
    struct note note = {.is_class = !question->parent};
    if (question->parent) {
        // It keeps this name when it is called by itself, as a checkpoint does.
        if ((note.text = path_below(question->parent, question->of_parent, question->module)))
            remember(question->module, 0, note);
    } else {
        object *class = python.type_of(question->module);
        note.text = kept_attribute(class, "__name__");
        python.release(class);
    }
    remember(question->module, (uintptr_t)question->of_parent.text, note);
    question->answer = note;
}

// A module that has no name in its caller, such as one made on the spot, counts as part of that caller.
const char *current_module(struct python_position position, bool may_take_gil) {
    object *modules[MOST_NESTED_MODULES], *parent = NULL;
    int count = 0;
    for (const frame *running = position.frame; running && count < MOST_NESTED_MODULES; running = caller_of(running))
        count += (modules[count] = module_called_in(running, may_take_gil)) != NULL;
    struct note of_parent = {0};
    while (count--) {
        struct module_question question = {.module = modules[count], .parent = parent, .of_parent = of_parent};
        bool is_known = recall(question.module, (uintptr_t)of_parent.text, &question.answer);
        if (!is_known && may_take_gil && !with_gil(learn_module, &question))
            return NULL;
        if (question.answer.text) {
            parent = question.module;
            of_parent = question.answer;
        }
    }
    return of_parent.text;
}

static bool is_users_file(const char *file) {
    // The interpreter's own frames have the last two names.
    return strncmp(file, python.torch_folder, strlen(python.torch_folder)) && !strstr(file, "<frozen ") &&
           strcmp(file, "<shim>") && strcmp(file, "__init__");
}

struct line_question {
    object *code;
    int offset;
    struct note answer;
};

static void learn_line(void *context) {
    struct line_question *question = context;
    const char *file = kept_attribute(question->code, "co_filename");
    char text[PATH_MAX];
    if (file && is_users_file(file)) {
        snprintf(text, sizeof text, "%s:%d", file, python.line_at(question->code, question->offset));
        question->answer.text = kept(text);
    }
    remember(question->code, (uint64_t)question->offset, question->answer);
}

const char *current_line(struct python_position position) {
    for (const frame *running = position.frame; running; running = caller_of(running)) {
        object *code = code_of(running);
        if (!code)
            continue;
        struct line_question question = {.code = code, .offset = offset_in(running)};
        if (!recall(code, (uint64_t)question.offset, &question.answer) && !with_gil(learn_line, &question))
            return NULL;
        if (question.answer.text)
            return question.answer.text;
    }
    return NULL;
}
