// A hash table from a pair of words to a non-null pointer. All zeros is an empty one. It does no locking.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_slot {
    const void *key;
    uint64_t subkey;
    void *value;
};

struct map {
    struct map_slot *slots;
    size_t capacity, count;
};

static inline size_t map_home(const struct map *map, const void *key, uint64_t subkey) {
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    return (((uintptr_t)key ^ subkey * golden_ratio) * golden_ratio >> 32) & (map->capacity - 1);
}

// The slot with this key, or the empty one where it belongs.
static inline struct map_slot *map_slot(const struct map *map, const void *key, uint64_t subkey) {
    for (size_t position = map_home(map, key, subkey);; position = (position + 1) & (map->capacity - 1)) {
        struct map_slot *slot = &map->slots[position];
        if (!slot->value || (slot->key == key && slot->subkey == subkey))
            return slot;
    }
}

static inline void *map_get(const struct map *map, const void *key, uint64_t subkey) {
    return map->count ? map_slot(map, key, subkey)->value : NULL;
}

// False when out of memory.
bool map_put(struct map *map, const void *key, uint64_t subkey, void *value);
// Returns the value that was there, if any.
void *map_remove(struct map *map, const void *key, uint64_t subkey);
void map_clear(struct map *map);
