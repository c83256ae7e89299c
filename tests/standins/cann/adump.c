/* libascend_dump.so: the host rings in which callers describe their next launch's arguments. */
#include "runtime/rt.h"
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { RING_WORDS = 60000 };

struct ring {
    uint64_t words[RING_WORDS];
    uint32_t next, wraps, requests;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ring sizes, dynamic_shapes, static_shapes;
static _Atomic bool has_scene;

/* Given the text of aclInit's file. Every dump scene turns the rings of shapes on. */
int AdumpSetDumpConfig(const char *json) {
    has_scene = strstr(json, "\"dump_scene\"");
    return 0;
}

static uint64_t *take(struct ring *ring, uint32_t words, uint32_t *wraps, uint32_t *request) {
    pthread_mutex_lock(&lock);
    if (ring->next + words > RING_WORDS) {
        ring->next = 0;
        ring->wraps++;
    }
    uint64_t *start = ring->words + ring->next;
    ring->next += words;
    *wraps = ring->wraps;
    *request = ring->requests++;
    pthread_mutex_unlock(&lock);
    return start;
}

void *AdumpGetSizeInfoAddr(uint32_t words, uint32_t *index) {
    if (words > 1000)
        return NULL;
    uint32_t wraps;
    uint64_t *start = take(&sizes, words, &wraps, index);
    *index += 0x2000;
    return start;
}

static void *take_dfx(struct ring *ring, uint32_t words, uint64_t *index) {
    if (words > 4000 || !(has_scene || getenv("ASCEND_DUMP_SCENE")))
        return NULL;
    uint32_t wraps, request;
    uint64_t *start = take(ring, words, &wraps, &request);
    *index =
        0xA5A5A5A5ULL << 32 | (uint64_t)(ring == &static_shapes) << 31 | (wraps & 0x7f) << 24 | (start - ring->words);
    return start;
}

void *AdumpGetDFXInfoAddrForDynamic(uint32_t words, uint64_t *index) {
    return take_dfx(&dynamic_shapes, words, index);
}

void *AdumpGetDFXInfoAddrForStatic(uint32_t words, uint64_t *index) {
    return take_dfx(&static_shapes, words, index);
}
