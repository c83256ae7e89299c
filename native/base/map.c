#include "base/map.h"

#include <stdlib.h>

static bool grow(struct map *map) {
    struct map grown = {.capacity = map->capacity ? map->capacity * 2 : 16, .count = map->count};
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const struct map_slot *slot = &map->slots[i];
        if (slot->value)
            *map_slot(&grown, slot->key, slot->subkey) = *slot;
    }
    free(map->slots);
    *map = grown;
    return true;
}

bool map_put(struct map *map, const void *key, uint64_t subkey, void *value) {
    if (map->count * 4 >= map->capacity && !grow(map))
        return false;
    struct map_slot *slot = map_slot(map, key, subkey);
    map->count += !slot->value;
    *slot = (struct map_slot){key, subkey, value};
    return true;
}

void *map_remove(struct map *map, const void *key, uint64_t subkey) {
    void *value = map_get(map, key, subkey);
    if (!value)
        return NULL;
    struct map_slot *hole = map_slot(map, key, subkey);
    hole->value = NULL;
    map->count--;
    // The entries that follow may have probed past the hole, so place them again.
    size_t mask = map->capacity - 1;
    for (size_t next = (hole - map->slots + 1) & mask; map->slots[next].value; next = (next + 1) & mask) {
        struct map_slot moved = map->slots[next];
        map->slots[next].value = NULL;
        *map_slot(map, moved.key, moved.subkey) = moved;
    }
    return value;
}

void map_clear(struct map *map) {
    free(map->slots);
    *map = (struct map){0};
}
