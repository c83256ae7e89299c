/* Loading and unloading binaries, and the ways to name a kernel in one: by stub, name, tiling key or handle. */
#include "standin.h"
#include <search.h>
#include <stdio.h>

enum { OPTION_MAGIC = 2, OPTION_CPU_MODE = 3 };

struct stub {
    const void *address;
    char *name;
    struct kernel *kernel;
    struct stub *next;
};

static struct binary *binaries;
static void *stubs;

static int compare_stubs(const void *left, const void *right) {
    const struct stub *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

struct kernel *kernel_of_stub(const void *address) {
    struct stub **found = tfind(&(struct stub){.address = address}, &stubs, compare_stubs);
    return found ? (*found)->kernel : NULL;
}

struct kernel *kernel_by_key(const struct binary *binary, uint64_t key) {
    struct kernel *kernel = binary->kernels;
    while (kernel && kernel->key != key)
        kernel = kernel->next;
    return kernel;
}

static struct kernel *kernel_by_name(const struct binary *binary, const char *name) {
    struct kernel *kernel = binary->kernels;
    while (kernel && strcmp(kernel->name, name))
        kernel = kernel->next;
    return kernel;
}

const uint32_t *option_value(const rtOptions_t *options, uint32_t id) {
    for (size_t i = 0; options && i < options->count; i++)
        if (options->options[i].id == id)
            return options->options[i].value;
    return NULL;
}

static int unload(struct binary *binary) {
    LOCKED;
    TRY(object_check(binary, BINARY));
    struct binary **link = &binaries;
    while (*link != binary)
        link = &(*link)->next;
    *link = binary->next;
    for (struct stub *stub = binary->stubs, *next; stub; stub = next) {
        next = stub->next;
        tdelete(stub, &stubs, compare_stubs);
        free(stub->name);
        free(stub);
    }
    for (struct kernel *kernel = binary->kernels; kernel; kernel = kernel->next) {
        free(kernel->metadata);
        object_retire(kernel, KERNEL);
    }
    object_retire(binary, BINARY);
    return 0;
}

static struct binary *binary_new(void) {
    LOCKED;
    struct binary *binary = object_new(BINARY, sizeof *binary);
    binary->next = binaries;
    return binaries = binary;
}

/* AI CPU code is not read: it is a library or a .json, and has whichever kernels are asked for. */
static int load_for_cpu(void **handle) {
    struct binary *binary = *handle = binary_new();
    binary->for_cpu = true;
    return 0;
}

/* 8.5 learns the kind of core from the magic or the metadata, and may refuse an image that has neither. */
static int load(const void *data, uint64_t length, uint32_t magic, bool needs_kind, void **handle) {
    REQUIRE(data && length && handle, INVALID);
    struct binary *binary = binary_new();
    binary->magic = magic;
    binary->size = length;
    if (!read_kernels(binary, data, length) || (IS_8_5 && needs_kind && !magic && !binary->has_metadata)) {
        unload(binary);
        return fail(INVALID);
    }
    *handle = binary;
    return 0;
}

static bool is_magic(uint32_t magic) {
    return magic == RT_DEV_BINARY_MAGIC_ELF || magic == RT_DEV_BINARY_MAGIC_ELF_AIVEC ||
           magic == RT_DEV_BINARY_MAGIC_ELF_AICUBE || magic == RT_DEV_BINARY_MAGIC_ELF_AICPU;
}

static int load_image(const rtDevBinary_t *image, void **handle) {
    REQUIRE(image && is_magic(image->magic), INVALID);
    return load(image->data, image->length, image->magic, false, handle);
}

int rtDevBinaryRegister(const rtDevBinary_t *image, void **handle) {
    TRY(load_image(image, handle));
    ((struct binary *)*handle)->by_stub = true;
    return 0;
}

int rtRegisterAllKernel(const rtDevBinary_t *image, void **handle) {
    return load_image(image, handle);
}

int rtBinaryLoad(const rtDevBinary_t *image, void **handle) {
    REQUIRE(current, NO_CONTEXT);
    return load_image(image, handle);
}

int rtBinaryLoadWithoutTilingKey(const void *data, uint64_t length, void **handle) {
    REQUIRE(current, NO_CONTEXT);
    return load(data, length, 0, false, handle);
}

int rtsBinaryLoadFromData(const void *data, uint64_t length, const rtOptions_t *options, void **handle) {
    if (option_value(options, OPTION_CPU_MODE))
        return load_for_cpu(handle);
    const uint32_t *magic = option_value(options, OPTION_MAGIC);
    REQUIRE(!magic || is_magic(*magic), INVALID);
    return load(data, length, magic ? *magic : 0, true, handle);
}

static char *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return NULL;
    fseek(file, 0, SEEK_END);
    *size = ftell(file);
    rewind(file);
    char *bytes = calloc(*size + 1, 1);
    *size = bytes ? fread(bytes, 1, *size, file) : 0;
    fclose(file);
    return bytes;
}

/* The .json beside a kernel file gives its magic, and may ask for the sync slot. */
static void read_description(const char *path, uint32_t *magic, int *cross_core) {
    char json_path[strlen(path) + sizeof ".json"];
    const char *dot = strrchr(path, '.') ?: strchr(path, 0);
    sprintf(json_path, "%.*s.json", (int)(dot - path), path);
    size_t size;
    char *json = read_file(json_path, &size);
    if (!json)
        return;
    *magic = strstr(json, "MAGIC_ELF_AIVEC\"")    ? RT_DEV_BINARY_MAGIC_ELF_AIVEC
             : strstr(json, "MAGIC_ELF_AICUBE\"") ? RT_DEV_BINARY_MAGIC_ELF_AICUBE
                                                  : RT_DEV_BINARY_MAGIC_ELF;
    sscanf(strstr(json, "\"intercoreSync\"") ?: "", "\"intercoreSync\" : %d", cross_core);
    free(json);
}

int rtsBinaryLoadFromFile(const char *path, const rtOptions_t *options, void **handle) {
    REQUIRE(path && !option_value(options, OPTION_MAGIC), INVALID);
    if (option_value(options, OPTION_CPU_MODE))
        return load_for_cpu(handle);
    uint32_t magic = 0;
    int cross_core = 0;
    read_description(path, &magic, &cross_core);
    size_t size = 0;
    char *data = read_file(path, &size);
    int status = load(data, size, magic, true, handle);
    free(data);
    TRY(status);
    for (struct kernel *kernel = ((struct binary *)*handle)->kernels; kernel; kernel = kernel->next)
        kernel->cross_core |= cross_core == 1;
    return 0;
}

int rtDevBinaryUnRegister(void *binary) {
    return unload(binary);
}

int rtBinaryUnLoad(void *binary) {
    return unload(binary);
}

int rtsBinaryUnload(void *binary) {
    return rtBinaryUnLoad(binary);
}

static int add_stub(struct kernel *kernel, const void *address, const char *name) {
    REQUIRE(address, INVALID);
    REQUIRE(kernel, INTERNAL);
    REQUIRE(!kernel_of_stub(address), DUPLICATE);
    struct stub *stub = malloc(sizeof *stub);
    *stub = (struct stub){address, strdup(name ?: ""), kernel, kernel->binary->stubs};
    kernel->binary->stubs = stub;
    tsearch(stub, &stubs, compare_stubs);
    return 0;
}

int rtFunctionRegister(void *handle, const void *stub, const char *stub_name, const void *symbol, uint32_t) {
    LOCKED;
    TRY(object_check(handle, BINARY));
    struct binary *binary = handle;
    const char *name = symbol ?: "";
    if (!*name)
        return add_stub(binary->kernels, stub, stub_name);
    const char *end = strstr(name, "_mix_ai") ?: strchr(name, 0);
    return add_stub(kernel_by_name(binary, strndupa(name, end - name)), stub, stub_name);
}

int rtGetFunctionByName(const char *stub_name, void **address) {
    LOCKED;
    REQUIRE(stub_name && address, INVALID);
    for (struct binary *binary = binaries; binary; binary = binary->next) {
        for (struct stub *stub = binary->stubs; stub; stub = stub->next) {
            if (!strcmp(stub->name, stub_name)) {
                *address = (void *)stub->address;
                return 0;
            }
        }
    }
    return fail(INTERNAL);
}

static int find_function(struct binary *binary, const char *name, uint64_t key, void **function) {
    LOCKED;
    TRY(object_check(binary, BINARY));
    struct kernel *kernel = name ? kernel_by_name(binary, name) : kernel_by_key(binary, key);
    if (!kernel && name && binary->for_cpu) {
        kernel = object_new(KERNEL, sizeof *kernel);
        kernel->binary = binary;
        kernel->name = strdup(name);
        kernel->next = binary->kernels;
        binary->kernels = kernel;
    }
    REQUIRE(kernel && function, INVALID);
    binary->devices |= current ? 1 << current->device : 0;
    *function = kernel;
    return 0;
}

int rtsFuncGetByName(void *binary, const char *name, void **function) {
    return find_function(binary, name ?: "", 0, function);
}

int rtsRegisterCpuFunc(void *binary, const char *, const char *name, void **function) {
    return find_function(binary, name ?: "", 0, function);
}

int rtBinaryGetFunctionByName(void *binary, const char *name, void **function) {
    return find_function(binary, name ?: "", 0, function);
}

int rtsFuncGetByEntry(void *binary, uint64_t key, void **function) {
    return find_function(binary, NULL, key, function);
}

int rtBinaryGetFunction(void *binary, uint64_t key, void **function) {
    return find_function(binary, NULL, key, function);
}

int rtsFuncGetName(void *function, uint32_t capacity, char *name) {
    TRY(object_check(function, KERNEL));
    const struct kernel *kernel = function;
    REQUIRE(name && strlen(kernel->name) < capacity, INVALID);
    strcpy(name, kernel->name);
    return 0;
}

#ifndef CANN_8_5
int rtRegisterFuncSymbol(void *binary, const void *symbol, const char *name, void *) {
    LOCKED;
    TRY(object_check(binary, BINARY));
    return add_stub(kernel_by_name(binary, name ?: ""), symbol, NULL);
}

int rtGetFuncBySymbol(const void *symbol, void **function) {
    LOCKED;
    REQUIRE(function && (*function = kernel_of_stub(symbol)), INVALID);
    return 0;
}

int rtFunctionGetBinary(void *function, void **binary) {
    TRY(object_check(function, KERNEL));
    *binary = ((struct kernel *)function)->binary;
    return 0;
}

/* Device code does not run, so its variables need no memory. */
void rtRegisterVariable(void *, const void *, const char *, size_t, uint32_t, void *) {}

int rtFunctionGetMetaInfoSize(void *function, int type, size_t *size) {
    TRY(object_check(function, KERNEL));
    REQUIRE(size && find_record(function, type, size), INVALID);
    return 0;
}

int rtFunctionGetMetaInfo(void *function, int type, void *data, uint32_t length) {
    TRY(object_check(function, KERNEL));
    size_t size;
    const uint8_t *value = find_record(function, type, &size);
    REQUIRE(data && value && size == length, INVALID);
    memcpy(data, value, size);
    return 0;
}

int rtFunctionGetParamCount(const void *function, size_t *count) {
    TRY(object_check(function, KERNEL));
    const struct kernel *kernel = function;
    REQUIRE(kernel->parameter_count, INVALID);
    *count = kernel->parameter_count;
    return 0;
}

int rtFunctionGetParamInfo(const void *function, size_t index, size_t *offset, size_t *size) {
    TRY(object_check(function, KERNEL));
    const struct kernel *kernel = function;
    REQUIRE(index < kernel->parameter_count, INVALID);
    *offset = kernel->parameters[index].offset;
    *size = kernel->parameters[index].size;
    return 0;
}
#endif
