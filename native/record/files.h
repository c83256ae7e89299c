// Messages, and files in the process's folder. No descriptor stays open, and a failure is reported once.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

#define SAY_ONCE(...)                                                                                                  \
    do {                                                                                                               \
        static atomic_flag said = ATOMIC_FLAG_INIT;                                                                    \
        if (!atomic_flag_test_and_set(&said))                                                                          \
            say(__VA_ARGS__);                                                                                          \
    } while (0)

// Zeroed memory that is `size` bytes of the file from `offset` on or, where that fails, ordinary memory. A forked child
// does not inherit it.
void *map_file(const char *name, size_t offset, size_t size);
// Returns an errno, or 0. It raises no signal.
int write_all(int file, const char *data, size_t size);
bool append_file(const char *name, const void *data, size_t size);
// Adds a line to events.jsonl. `fields` is JSON: nothing, or members that each start with a comma.
void append_event(const char *event, const char *fields);
