/* Finds the kernels of a device ELF, their metadata and their twins. Embedded images are not aligned. */
#include "standin.h"
#include <dlfcn.h>
#include <elf.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define META ".ascend.meta"
enum { KERNEL_TYPE = 1, CROSS_CORE = 2, DFX = 4, TILING_KEY = 14, PARAMETER = 17 };
enum { CUBE = 2, VECTOR = 3, CUBE_FALLBACK = 6, VECTOR_FALLBACK = 7 };
enum { IMPLICIT_ADDRESS = 4, SYNC_VARIABLE = 2 }; /* in the file's own section */

struct record {
    uint16_t type, size;
    const uint8_t *value;
};

struct elf {
    uint8_t *bytes; /* an aligned copy that ends in a NUL */
    size_t size;
    const Elf64_Ehdr *header;
    const Elf64_Shdr *sections;
};

static uint64_t little_endian(const uint8_t *bytes, size_t size) {
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return value;
}

static bool is_whole(struct elf *elf) {
    const Elf64_Ehdr *header = elf->header = (void *)elf->bytes;
    if (elf->size < sizeof *header || memcmp(header, ELFMAG, SELFMAG) || header->e_shoff > elf->size ||
        header->e_shnum * sizeof(Elf64_Shdr) > elf->size - header->e_shoff || header->e_shstrndx >= header->e_shnum)
        return false;
    elf->sections = (void *)(elf->bytes + header->e_shoff);
    for (const Elf64_Shdr *s = elf->sections; s < elf->sections + header->e_shnum; s++)
        if (s->sh_type != SHT_NOBITS && (s->sh_offset > elf->size || s->sh_size > elf->size - s->sh_offset))
            return false;
    return true;
}

static const char *string(const struct elf *elf, uint32_t table, uint32_t offset) {
    if (table >= elf->header->e_shnum || offset >= elf->sections[table].sh_size)
        return "";
    return (char *)elf->bytes + elf->sections[table].sh_offset + offset;
}

static const Elf64_Shdr *section(const struct elf *elf, const char *prefix, const char *rest) {
    for (const Elf64_Shdr *s = elf->sections; s < elf->sections + elf->header->e_shnum; s++) {
        const char *name = string(elf, elf->header->e_shstrndx, s->sh_name);
        if (!strncmp(name, prefix, strlen(prefix)) && (!rest || !strcmp(name + strlen(prefix), rest)))
            return s;
    }
    return NULL;
}

static uint32_t count_dfx_records(const uint8_t *value, size_t size) {
    uint32_t count = 0;
    for (size_t at = 0; at + 4 <= size; at += 4 + 8 * (value[at + 2] << 8 | value[at + 3]))
        count += value[at + 1] == 5;
    return count;
}

/* Steps over one record: a 16-bit type and size, and then the value. */
static bool next_record(const uint8_t **at, const uint8_t *end, struct record *record) {
    if (end - *at < 4)
        return false;
    *record = (struct record){little_endian(*at, 2), little_endian(*at + 2, 2), *at + 4};
    *at += 4 + record->size;
    return *at <= end;
}

const uint8_t *find_record(const struct kernel *kernel, uint16_t type, size_t *size) {
    struct record record;
    for (const uint8_t *at = kernel->metadata; next_record(&at, kernel->metadata + kernel->metadata_size, &record);) {
        if (record.type == type) {
            *size = record.size;
            return record.value;
        }
    }
    return NULL;
}

static bool asks_for_sync_variable(const struct elf *elf) {
    const Elf64_Shdr *meta = section(elf, META, "");
    if (!meta)
        return false;
    const uint8_t *at = elf->bytes + meta->sh_offset, *end = at + meta->sh_size;
    for (struct record record; next_record(&at, end, &record);)
        if (record.type == IMPLICIT_ADDRESS && record.size >= 4 && little_endian(record.value, 4) == SYNC_VARIABLE)
            return true;
    return false;
}

/* A cube or vector kernel is mixed only if it synchronises across cores, whatever suffix its symbol has. */
static void apply_kernel_type(struct kernel *kernel, uint32_t type) {
    bool is_vector = type == VECTOR || type == VECTOR_FALLBACK;
    if (is_vector || type == CUBE || type == CUBE_FALLBACK)
        kernel->mix = kernel->cross_core;
    if (type)
        kernel->vector = is_vector;
}

static void read_metadata(struct kernel *kernel, const uint8_t *at, const uint8_t *end) {
    kernel->metadata_size = end - at;
    kernel->metadata = memcpy(malloc(end - at), at, end - at);
    uint32_t kernel_type = 0;
    for (struct record record; next_record(&at, end, &record);) {
        const uint8_t *value = record.value;
        uint16_t type = record.type, size = record.size;
        if (type == KERNEL_TYPE && size >= 4)
            kernel_type = little_endian(value, 4);
        else if (type == CROSS_CORE && size >= 4)
            kernel->cross_core = little_endian(value, 4) == 1;
        else if (type == DFX)
            kernel->dfx_records = count_dfx_records(value, size);
        else if (type == TILING_KEY && size >= 12 && value[0] != 0x80)
            kernel->key = little_endian(value + 4, 8);
        else if (type == PARAMETER && size >= 16) {
            kernel->parameters =
                reallocarray(kernel->parameters, kernel->parameter_count + 1, sizeof *kernel->parameters);
            memcpy(&kernel->parameters[kernel->parameter_count++], value + 8, sizeof *kernel->parameters);
        }
    }
    apply_kernel_type(kernel, kernel_type);
}

/* The twins of an image are in the library named after the CRC-32 of its code. */
static void *open_twins(const struct elf *elf) {
    const Elf64_Shdr *text = section(elf, ".text", "");
    if (!text || !getenv("NPU_TWINS"))
        return NULL;
    uint32_t crc = ~0U;
    for (size_t i = 0; i < text->sh_size; i++) {
        crc ^= elf->bytes[text->sh_offset + i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    }
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%08x.so", getenv("NPU_TWINS"), ~crc);
    return access(path, R_OK) ? NULL : dlopen(path, RTLD_NOW);
}

static void add_kernel(struct binary *binary, const struct elf *elf, const char *symbol, void *twins) {
    size_t length = strlen(symbol);
    bool mix = length > 8 && (!strcmp(symbol + length - 8, "_mix_aic") || !strcmp(symbol + length - 8, "_mix_aiv"));
    char *name = strndup(symbol, mix ? length - 8 : length);
    struct kernel **link = &binary->kernels;
    for (; *link; link = &(*link)->next) {
        if (!strcmp((*link)->name, name)) { /* the other half of a mixed kernel */
            free(name);
            return;
        }
    }
    struct kernel *kernel;
    {
        LOCKED;
        kernel = *link = object_new(KERNEL, sizeof *kernel);
    }
    kernel->binary = binary;
    kernel->name = name;
    kernel->mix = mix;
    kernel->vector = binary->magic == RT_DEV_BINARY_MAGIC_ELF_AIVEC;
    char *suffix = strrchr(name, '_');
    bool has_key = suffix && suffix[1] && !suffix[1 + strspn(suffix + 1, "0123456789")];
    kernel->key = has_key ? strtoull(suffix + 1, NULL, 10) : 0;
    const Elf64_Shdr *meta = section(elf, META ".", symbol);
    if (meta)
        read_metadata(kernel, elf->bytes + meta->sh_offset, elf->bytes + meta->sh_offset + meta->sh_size);
    if (twins && !(kernel->twin = dlsym(twins, name)) && has_key) {
        kernel->twin = dlsym(twins, strndupa(name, suffix - name));
        dlerror();
    }
}

/* Called without the lock: the dynamic loader has its own, which a registering constructor already holds. */
bool read_kernels(struct binary *binary, const uint8_t *image, size_t size) {
    struct elf elf = {.bytes = memcpy(calloc(size + 1, 1), image, size), .size = size};
    const Elf64_Shdr *table = is_whole(&elf) ? section(&elf, ".symtab", "") : NULL;
    if (table) {
        binary->has_metadata = section(&elf, META, NULL);
        binary->sync_in_variable = asks_for_sync_variable(&elf);
        void *twins = open_twins(&elf);
        const Elf64_Sym *symbols = (void *)(elf.bytes + table->sh_offset);
        for (const Elf64_Sym *s = symbols; s < symbols + table->sh_size / sizeof *s; s++)
            if (s->st_info == ELF64_ST_INFO(STB_GLOBAL, STT_FUNC) && ELF64_ST_VISIBILITY(s->st_other) != STV_HIDDEN)
                add_kernel(binary, &elf, string(&elf, table->sh_link, s->st_name), twins);
    }
    free(elf.bytes);
    return table;
}
