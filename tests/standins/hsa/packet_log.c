// One line of JSON for each dispatch packet: what the runtime really submitted.
#include "standin.h"

#include <fcntl.h>
#include <unistd.h>

enum { ASSUMED_KERNARG_SIZE = 512 };

// The descriptors of rocBLAS's assembly kernels give no size. Only their metadata does, which the stand-in never reads.
static size_t logged_kernarg_size(struct dispatch dispatch) {
    uintptr_t start = (uintptr_t)dispatch.packet->kernarg_address;
    struct region region;
    if (dispatch.kernel->kernarg_size || !find_region(start, &region))
        return dispatch.kernel->kernarg_size;
    size_t rest = region.base + region.size - start;
    return rest < ASSUMED_KERNARG_SIZE ? rest : ASSUMED_KERNARG_SIZE;
}

void log_dispatch(struct dispatch dispatch) {
    const hsa_kernel_dispatch_packet_t *packet = dispatch.packet;
    char *line;
    size_t length;
    FILE *text = open_memstream(&line, &length);
    fprintf(text, "{\"pid\": %d, \"device\": %d, \"kernel\": \"", getpid(), dispatch.device);
    for (const char *letter = dispatch.kernel->name; *letter; letter++)
        fprintf(text, (unsigned char)*letter < ' ' || strchr("\"\\", *letter) ? "\\u%04x" : "%c", *letter);
    fprintf(text, "\", \"grid\": [%u, %u, %u], \"workgroup\": [%u, %u, %u], \"lds\": %u, \"kernarg\": \"",
            packet->grid_size_x, packet->grid_size_y, packet->grid_size_z, packet->workgroup_size_x,
            packet->workgroup_size_y, packet->workgroup_size_z, packet->group_segment_size);
    for (size_t i = 0, size = logged_kernarg_size(dispatch); i < size; i++)
        fprintf(text, "%02x", ((const uint8_t *)packet->kernarg_address)[i]);
    fputs("\"}\n", text);
    fclose(text);

    // One append for each line, so that processes can share the log, and no descriptor for the application to close.
    int log = open(settings.log, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (log < 0 || write(log, line, length) != (ssize_t)length)
        die("cannot write the packet log", settings.log);
    close(log);
    free(line);
}
