#include "record/files.h"

#include "base/clock.h"
#include "base/signals.h"
#include "python/agent.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Where reserve.jsonl takes each of our lines. Python's line follows them.
enum { LONGEST_EVENT = 512 };
enum reserve_place { RESERVE_FAILURE = 0, RESERVE_EXIT = LONGEST_EVENT, RESERVE_FAULT = 2 * LONGEST_EVENT };

int write_all(int file, const char *data, size_t size) {
    sigset_t signals = hold_write_signals();
    int error = 0;
    while (size && !error) {
        ssize_t written = write(file, data, size);
        if (written >= 0)
            data += written, size -= written;
        else if (errno != EINTR)
            error = errno;
    }
    release_write_signals(&signals, error);
    return error;
}

void say(const char *format, ...) {
    UNCANCELLABLE;
    int saved_errno = errno;
    char line[1024] = "interpose: ";
    size_t length = strlen(line);
    va_list values;
    va_start(values, format);
    vsnprintf(line + length, sizeof line - length - 1, format, values);
    va_end(values);
    for (; line[length]; length++)
        if ((unsigned char)line[length] < ' ')
            line[length] = '?';
    line[length++] = '\n';
    write_all(STDERR_FILENO, line, length);
    errno = saved_errno;
}

static int open_file(const char *name, int flags) {
    char *path;
    if (asprintf(&path, "%s/%s", agent.folder, name) < 0)
        return -1;
    int file = open(path, flags | O_CREAT | O_CLOEXEC, 0600);
    free(path);
    return file;
}

// The file got its space when the folder was made, so this works on a full disk.
static void write_to_reserve(enum reserve_place place, const char *line) {
    int file = open_file("reserve.jsonl", O_WRONLY);
    if (file < 0)
        return;
    if (lseek(file, place, SEEK_SET) >= 0)
        write_all(file, line, strlen(line));
    close(file);
}

static void report_failure(int error) {
    if (atomic_exchange(&agent.storage_failed, 1))
        return;
    say("cannot write in %s: %s; the application goes on, but its run is incomplete; choose another folder with -o",
        agent.folder, strerror(error));
    char line[LONGEST_EVENT];
    snprintf(line, sizeof line, "{\"event\": \"storage_failed\", \"time\": %" PRIu64 ", \"errno\": %d}\n", now(),
             error);
    write_to_reserve(RESERVE_FAILURE, line);
}

// Space is claimed first, since a store to a mapped hole on a full disk would end the process with SIGBUS.
static void *map_reserved(int file, size_t offset, size_t size) {
    sigset_t signals = hold_write_signals();
    int error = posix_fallocate(file, (off_t)offset, (off_t)size);
    release_write_signals(&signals, error);
    return error ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
}

void *map_file(const char *name, size_t offset, size_t size) {
    UNCANCELLABLE;
    int file = open_file(name, O_RDWR);
    void *memory = file < 0 ? MAP_FAILED : map_reserved(file, offset, size);
    if (memory == MAP_FAILED) {
        report_failure(errno);
        memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    if (file >= 0)
        close(file);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_DONTFORK);
    return memory;
}

bool append_file(const char *name, const void *data, size_t size) {
    UNCANCELLABLE;
    int file = open_file(name, O_WRONLY | O_APPEND);
    off_t whole_size = file < 0 ? 0 : lseek(file, 0, SEEK_END);
    int error = file < 0 ? errno : write_all(file, data, size);
    if (error)
        report_failure(error);
    // Take back a partial write, which would shift whatever follows once there is room again.
    bool intact = !error || file < 0 || ftruncate(file, whole_size) == 0;
    if (file >= 0)
        close(file);
    return intact && !error;
}

void append_event(const char *event, const char *fields) {
    static atomic_flag has_fault = ATOMIC_FLAG_INIT;
    char line[LONGEST_EVENT];
    snprintf(line, sizeof line, "{\"event\": \"%s\", \"time\": %" PRIu64 "%s}\n", event, now(), fields);
    if (append_file("events.jsonl", line, strlen(line)))
        return;
    UNCANCELLABLE;
    if (!strcmp(event, "exit"))
        write_to_reserve(RESERVE_EXIT, line);
    else if (!strcmp(event, "fault") && !atomic_flag_test_and_set(&has_fault))
        write_to_reserve(RESERVE_FAULT, line);
}
