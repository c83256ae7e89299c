#include "loader/objects.h"

#include <link.h>
#include <stddef.h>

RUNS_EARLY bool same_text(const char *a, const char *b) {
    while (*a && *a == *b)
        a++, b++;
    return *a == *b;
}

struct symbol_table {
    const ElfW(Sym) * symbols;
    const char *names;
    const uint32_t *gnu_hash, *classic_hash;
};

RUNS_EARLY static struct symbol_table symbol_table(ElfW(Addr) base, const ElfW(Dyn) * dynamic) {
    struct symbol_table table = {0};
    for (; dynamic->d_tag != DT_NULL; dynamic++) {
        // The loader relocates these addresses, except where the dynamic section is read-only.
        const void *address = (const void *)(dynamic->d_un.d_ptr + (dynamic->d_un.d_ptr < base ? base : 0));
        if (dynamic->d_tag == DT_SYMTAB)
            table.symbols = address;
        else if (dynamic->d_tag == DT_STRTAB)
            table.names = address;
        else if (dynamic->d_tag == DT_GNU_HASH)
            table.gnu_hash = address;
        else if (dynamic->d_tag == DT_HASH)
            table.classic_hash = address;
    }
    return table;
}

RUNS_EARLY static bool defines(const struct symbol_table *table, uint32_t index, const char *name) {
    const ElfW(Sym) *symbol = &table->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
           same_text(table->names + symbol->st_name, name);
}

// Zero when the table has no such function.
RUNS_EARLY static uint32_t symbol_index(const struct symbol_table *table, const char *name) {
    if (!table->gnu_hash) {
        uint32_t count = table->classic_hash ? table->classic_hash[1] : 0;
        for (uint32_t index = 1; index < count; index++)
            if (defines(table, index, name))
                return index;
        return 0;
    }
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    uint32_t bucket_count = table->gnu_hash[0], first_hashed = table->gnu_hash[1], filter_words = table->gnu_hash[2];
    const uint32_t *buckets = table->gnu_hash + 4 + 2 * filter_words, *chain = buckets + bucket_count;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        if (defines(table, index, name))
            return index;
        if (chain[index - first_hashed] & 1)
            break;
    }
    return 0;
}

RUNS_EARLY static void *symbol_in(ElfW(Addr) base, const ElfW(Dyn) * dynamic, const char *name) {
    struct symbol_table table = symbol_table(base, dynamic);
    uint32_t index = symbol_index(&table, name);
    return index ? (void *)(base + table.symbols[index].st_value) : NULL;
}

RUNS_EARLY void *symbol_of(const struct link_map *object, const char *name) {
    return symbol_in(object->l_addr, object->l_ld, name);
}

RUNS_EARLY static const struct link_map *the_shim(void) {
    const struct link_map *object = _r_debug.r_map;
    while (object && object->l_ld != _DYNAMIC)
        object = object->l_next;
    return object;
}

void *own_symbol(const char *name) {
    return symbol_of(the_shim(), name);
}

RUNS_EARLY void *next_initial_symbol(const char *name) {
    const struct link_map *object = the_shim();
    void *found = NULL;
    while (!found && object && (object = object->l_next))
        found = symbol_of(object, name);
    return found;
}

struct symbol_search {
    const char *name;
    bool past_shim;
    void *found;
};

static int search_object(struct dl_phdr_info *object, size_t size, void *state) {
    (void)size;
    struct symbol_search *search = state;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        const ElfW(Dyn) *dynamic = (const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
        if (search->past_shim)
            search->found = symbol_in(object->dlpi_addr, dynamic, search->name);
        search->past_shim |= dynamic == _DYNAMIC;
    }
    return search->found != NULL;
}

void *next_loaded_symbol(const char *name) {
    struct symbol_search search = {.name = name};
    dl_iterate_phdr(search_object, &search);
    return search.found;
}

struct address_search {
    uintptr_t address;
    struct object *found;
};

static int measure_object(struct dl_phdr_info *object, size_t size, void *state) {
    (void)size;
    struct address_search *search = state;
    bool is_inside = false; // of a segment: other objects may lie between those that the kernel mapped
    struct object extent = {.start = UINTPTR_MAX, .path = object->dlpi_name};
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD) {
            extent.start = start < extent.start ? start : extent.start;
            extent.end = start + segment->p_memsz;
            is_inside |= search->address - start < segment->p_memsz;
        }
    }
    *search->found = extent;
    return is_inside;
}

bool object_around(const void *address, struct object *object) {
    struct address_search search = {(uintptr_t)address, object};
    return dl_iterate_phdr(measure_object, &search);
}

bool object_holds(const struct object *object, const void *address) {
    struct object found;
    return object->start <= (uintptr_t)address && (uintptr_t)address < object->end && object_around(address, &found) &&
           found.start == object->start;
}

bool is_in_shim(const void *address) {
    struct object shim;
    return object_around(_DYNAMIC, &shim) && object_holds(&shim, address);
}
