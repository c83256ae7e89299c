/* Loads a kernel on its first use. As aclnn does, this reads the file itself, so the runtime never sees its path or
 * the .json beside it. */
#include "executor.h"
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TILING_KEY = 1, MAX_FILE_SIZE = 4096 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct loaded {
    struct loaded *next;
    char *path;
    int32_t device;
    void *function;
} *loaded;

static int load(const char *path, uint32_t magic, void **function) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return ACLNN_ERR_INNER_FIND_KERNEL_ERROR;
    char image[MAX_FILE_SIZE];
    size_t size = fread(image, 1, sizeof image, file);
    fclose(file);
    aclrtBinaryLoadOption option = {ACL_RT_BINARY_LOAD_OPT_MAGIC, {.magic = magic}};
    void *binary;
    return aclrtBinaryLoadFromData(image, size, &(aclrtBinaryLoadOptions){&option, 1}, &binary)
               ?: aclrtBinaryGetFunctionByEntry(binary, TILING_KEY, function);
}

static int find_or_load(const char *path, uint32_t magic, int32_t device, void **function) {
    for (struct loaded *entry = loaded; entry; entry = entry->next) {
        if (entry->device == device && !strcmp(entry->path, path)) {
            *function = entry->function;
            return 0;
        }
    }
    int status = load(path, magic, function);
    if (status)
        return status;
    struct loaded *entry = malloc(sizeof *entry);
    *entry = (struct loaded){loaded, strdup(path), device, *function};
    loaded = entry;
    return 0;
}

int find_function(const struct step *step, void **function) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s_%s.o", getenv("ASCEND_OPP_PATH") ?: ".", step->operator,
             step->tensors[0].dtype == ACL_FLOAT16 ? "float16" : "float32");
    uint32_t magic = step->is_mixed ? ACL_RT_BINARY_MAGIC_ELF_AICORE : ACL_RT_BINARY_MAGIC_ELF_VECTOR_CORE;
    int32_t device;
    pthread_mutex_lock(&lock);
    int status = aclrtGetDevice(&device) ?: find_or_load(path, magic, device, function);
    pthread_mutex_unlock(&lock);
    return status;
}
