// Loads code objects into device memory and answers questions about their symbols.
#include "standin.h"

#include <elf.h>
#include <hsa/hsa_ven_amd_loader.h>

enum { R_AMDGPU_ABS64 = 3, R_AMDGPU_RELATIVE64 = 13 };
enum { DESCRIPTOR_KERNARG_SIZE = 8, DESCRIPTOR_RESERVED = 24 }; // offsets in a kernel descriptor

#define DESCRIPTOR_SUFFIX ".kd"

hsa_status_t hsa_code_object_reader_create_from_memory(const void *code_object, size_t,
                                                       hsa_code_object_reader_t *reader) {
    reader->handle = (uintptr_t)code_object;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_create_alt(hsa_profile_t, hsa_default_float_rounding_mode_t, const char *,
                                       hsa_executable_t *created) {
    created->handle = (uintptr_t)calloc(1, sizeof(struct executable));
    return HSA_STATUS_SUCCESS;
}

// The symbols stay, for packets that are still queued.
hsa_status_t hsa_executable_destroy(hsa_executable_t handle) {
    struct executable *executable = (struct executable *)handle.handle;
    if (executable->image.base)
        free_region(executable->image);
    return HSA_STATUS_SUCCESS;
}

static bool load_segments(struct executable *executable, const char *file, int device) {
    const Elf64_Ehdr *header = (const void *)file;
    const Elf64_Phdr *segments = (const void *)(file + header->e_phoff);
    size_t size = 0;
    for (int i = 0; i < header->e_phnum; i++)
        if (segments[i].p_type == PT_LOAD) // they are sorted by address
            size = segments[i].p_vaddr + segments[i].p_memsz;
    if (!allocate_region(device, size, &executable->image))
        return false;
    for (int i = 0; i < header->e_phnum; i++)
        if (segments[i].p_type == PT_LOAD)
            memcpy(executable->image.backing + segments[i].p_vaddr, file + segments[i].p_offset, segments[i].p_filesz);
    return true;
}

static void relocate(struct region image, const Elf64_Rela *relocations, size_t count, const Elf64_Sym *symbols) {
    for (const Elf64_Rela *entry = relocations; entry < relocations + count; entry++) {
        uint64_t value = image.base + symbols[ELF64_R_SYM(entry->r_info)].st_value + entry->r_addend;
        if (ELF64_R_TYPE(entry->r_info) == R_AMDGPU_ABS64 || ELF64_R_TYPE(entry->r_info) == R_AMDGPU_RELATIVE64)
            memcpy(image.backing + entry->r_offset, &value, sizeof value);
    }
}

static void add_symbol(struct executable *executable, const char *name, const Elf64_Sym *entry) {
    struct symbol *symbol = &executable->symbols[executable->symbol_count++];
    *symbol = (struct symbol){
        .name = strdup(name),
        .address = executable->image.base + entry->st_value,
        .size = entry->st_size,
        .executable = executable,
    };
    char *suffix = strrchr(symbol->name, '.');
    if (!suffix || strcmp(suffix, DESCRIPTOR_SUFFIX))
        return;
    *suffix = '\0';
    symbol->is_kernel = true;
    symbol->is_runtimes_own = !strncmp(name, RUNTIME_PREFIX, strlen(RUNTIME_PREFIX));
    char *descriptor = executable->image.backing + entry->st_value;
    memcpy(&symbol->kernarg_size, descriptor + DESCRIPTOR_KERNARG_SIZE, sizeof symbol->kernarg_size);
    memcpy(descriptor + DESCRIPTOR_RESERVED, &symbol, sizeof symbol); // the way back, for kernel_at
}

const struct symbol *kernel_at(int device, uintptr_t descriptor) {
    const struct symbol *kernel;
    copy_memory(device, (uintptr_t)&kernel, descriptor + DESCRIPTOR_RESERVED, sizeof kernel);
    return kernel;
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t handle, hsa_agent_t agent,
                                                   hsa_code_object_reader_t reader, const char *,
                                                   hsa_loaded_code_object_t *) {
    struct executable *executable = (struct executable *)handle.handle;
    const char *file = (const char *)reader.handle;
    const Elf64_Ehdr *header = (const void *)file;
    if (memcmp(file, ELFMAG, SELFMAG) || header->e_machine != EM_AMDGPU)
        return HSA_STATUS_ERROR_INVALID_CODE_OBJECT;
    if (!load_segments(executable, file, device_of(agent)))
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    executable->code_object_version = header->e_ident[EI_ABIVERSION] + 2;

    const Elf64_Shdr *sections = (const void *)(file + header->e_shoff);
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        const void *contents = file + section->sh_offset;
        if (section->sh_type == SHT_RELA) {
            const void *symbols = file + sections[section->sh_link].sh_offset;
            relocate(executable->image, contents, section->sh_size / sizeof(Elf64_Rela), symbols);
        } else if (section->sh_type == SHT_DYNSYM) {
            const Elf64_Sym *entries = contents;
            const char *names = file + sections[section->sh_link].sh_offset;
            size_t count = section->sh_size / sizeof *entries;
            executable->symbols = calloc(count, sizeof(struct symbol));
            for (size_t i = 0; i < count; i++)
                if (ELF64_ST_TYPE(entries[i].st_info) == STT_OBJECT && entries[i].st_shndx != SHN_UNDEF)
                    add_symbol(executable, names + entries[i].st_name, &entries[i]);
        }
    }
    attach_twin(executable, file, header->e_shoff + header->e_shnum * sizeof *sections);
    return HSA_STATUS_SUCCESS;
}

static const char *suffix_of(const struct symbol *symbol) {
    return symbol->is_kernel ? DESCRIPTOR_SUFFIX : "";
}

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t handle, const char *name, const hsa_agent_t *,
                                               hsa_executable_symbol_t *found) {
    const struct executable *executable = (struct executable *)handle.handle;
    for (size_t i = 0; i < executable->symbol_count; i++) {
        const struct symbol *symbol = &executable->symbols[i];
        size_t length = strlen(symbol->name);
        if (!strncmp(name, symbol->name, length) && !strcmp(name + length, suffix_of(symbol))) {
            found->handle = (uintptr_t)symbol;
            return HSA_STATUS_SUCCESS;
        }
    }
    return HSA_STATUS_ERROR_INVALID_SYMBOL_NAME;
}

hsa_status_t hsa_executable_iterate_symbols(hsa_executable_t handle,
                                            hsa_status_t (*visit)(hsa_executable_t, hsa_executable_symbol_t, void *),
                                            void *data) {
    const struct executable *executable = (struct executable *)handle.handle;
    hsa_status_t status = HSA_STATUS_SUCCESS;
    for (size_t i = 0; i < executable->symbol_count && status == HSA_STATUS_SUCCESS; i++)
        status = visit(handle, (hsa_executable_symbol_t){(uintptr_t)&executable->symbols[i]}, data);
    return status;
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t handle, hsa_executable_symbol_info_t attribute,
                                            void *value) {
    const struct symbol *symbol = (struct symbol *)handle.handle;
    switch (attribute) {
    case HSA_EXECUTABLE_SYMBOL_INFO_TYPE:
        return ANSWER(hsa_symbol_kind_t, symbol->is_kernel ? HSA_SYMBOL_KIND_KERNEL : HSA_SYMBOL_KIND_VARIABLE);
    case HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH:
        return ANSWER(uint32_t, strlen(symbol->name) + strlen(suffix_of(symbol)));
    case HSA_EXECUTABLE_SYMBOL_INFO_NAME: // with no terminator
        memcpy(mempcpy(value, symbol->name, strlen(symbol->name)), suffix_of(symbol), strlen(suffix_of(symbol)));
        return HSA_STATUS_SUCCESS;
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT:
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS:
        return ANSWER(uint64_t, symbol->address);
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE:
        return ANSWER(uint32_t, symbol->size);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE:
        return ANSWER(uint32_t, symbol->kernarg_size);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT:
        return ANSWER(uint32_t, 16);
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_IS_CONST:
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK:
        return ANSWER(bool, false);
    default:
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}

static hsa_status_t query_host_address(const void *address, const void **on_host) {
    struct region region;
    if (!find_region((uintptr_t)address, &region))
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    *on_host = region.backing + ((uintptr_t)address - region.base);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_system_get_major_extension_table(uint16_t extension, uint16_t, size_t size, void *table) {
    if (extension != HSA_EXTENSION_AMD_LOADER)
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    memset(table, 0, size);
    ((hsa_ven_amd_loader_1_00_pfn_t *)table)->hsa_ven_amd_loader_query_host_address = query_host_address;
    return HSA_STATUS_SUCCESS;
}
