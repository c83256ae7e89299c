/* The task log: one JSON line per launch, appended to NPU_TASK_LOG with one write so that processes can share it. */
#include "standin.h"
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

uint64_t next_log_index(void) {
    static uint64_t index;
    return index++;
}

static const char *boolean(bool value) {
    return value ? "true" : "false";
}

static void write_name(FILE *line, const char *name) {
    fputs(", \"kernel\": \"", line);
    for (const unsigned char *c = (const void *)name; *c; c++)
        fprintf(line, *c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
    fputc('"', line);
}

static void write_args(FILE *line, const uint8_t *bytes, uint32_t size) {
    fputs(bytes ? ", \"args\": \"" : ", \"args\": null", line);
    if (!bytes)
        return;
    for (uint32_t i = 0; i < size; i++) {
        fputc("0123456789abcdef"[bytes[i] >> 4], line);
        fputc("0123456789abcdef"[bytes[i] & 15], line);
    }
    fputc('"', line);
}

static void write_size_info(FILE *line, const uint64_t *words) {
    fputs(words ? ", \"size_info\": [" : ", \"size_info\": null", line);
    if (!words)
        return;
    for (uint32_t i = 0; i < 2 + (uint32_t)words[1] && i < 1000; i++)
        fprintf(line, "%s%" PRIu64, i ? ", " : "", words[i]);
    fputc(']', line);
}

/* Needs no lock. */
void log_launch(struct task *task, const struct stream *stream) {
    task->logged = true;
    const char *path = getenv("NPU_TASK_LOG");
    if (!path)
        return;
    char *text;
    size_t length;
    FILE *line = open_memstream(&text, &length);
    fprintf(line, "{\"pid\": %d, \"index\": %" PRIu64 ", \"call\": \"%s\"", getpid(), task->index, task->call);
    write_name(line, task->kernel.name);
    fprintf(line, ", \"tiling_key\": %" PRIu64 ", \"mix\": %s, \"twin\": %s", task->kernel.key,
            boolean(task->kernel.mix), boolean(task->kernel.twin));
    fprintf(line, ", \"blocks\": %u, \"block_offset\": %u", task->core.blocks, task->core.block_offset);
    fprintf(line, ", \"schedule_mode\": %u, \"ub_size\": %u, \"engine\": %u", task->attributes.schedule_mode,
            task->attributes.ub_size, task->attributes.engine);
    fprintf(line, ", \"device\": %d, \"stream\": %" PRIuPTR, stream->context->device, (uintptr_t)task->stream_handle);
    fprintf(line, ", \"stream_id\": %u, \"task_id\": %u", task->stream_id, task->id);
    fprintf(line, ", \"captured\": %s, \"update\": %s, \"graph\": %" PRIuPTR, boolean(task->captured),
            boolean(task->update), (uintptr_t)task->model);
    fprintf(line, ", \"device_args\": %s, \"address\": %" PRIu64, boolean(task->device_args), task->core.args);
    write_args(line, host_view(task->core.args, task->args_size, -1), task->args_size);
    write_size_info(line, task->size_info.infoAddr);
    fputs("}\n", line);
    fclose(line);
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    if (file < 0 || write(file, text, length) != (ssize_t)length)
        perror("CANN stand-in: NPU_TASK_LOG");
    close(file);
    free(text);
}
