/* A program's arguments name its scenarios, which run in that order. It ends with a status of its own. */
#pragma once
#include "work.h"

enum { OWN_STATUS = 7 };

struct scenario {
    const char *name;
    void (*run)(void);
};

#define SCENARIO(name) {#name, name}
#define MAIN(...)                                                                                                      \
    int main(int, char **names) {                                                                                      \
        return run_scenarios(names + 1, (struct scenario[]){SCENARIO(add), __VA_ARGS__, {0}});                         \
    }

static inline int run_scenarios(char **names, const struct scenario *scenarios) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (; *names; names++) {
        const struct scenario *scenario = scenarios;
        while (scenario->name && strcmp(scenario->name, *names) != 0)
            scenario++;
        REQUIRE(scenario->name != NULL);
        scenario->run();
        printf("%s is done\n", *names);
    }
    return OWN_STATUS;
}

static inline void *call_function(void *function) {
    ((void (*)(void))function)();
    return NULL;
}

/* A `stack_size` of 0 is the default. */
static inline pthread_t start_thread(void (*function)(void), size_t stack_size) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (stack_size)
        SUCCEEDS(pthread_attr_setstacksize(&attributes, stack_size));
    pthread_t thread;
    SUCCEEDS(pthread_create(&thread, &attributes, call_function, function));
    pthread_attr_destroy(&attributes);
    return thread;
}

static inline void join(pthread_t thread) {
    SUCCEEDS(pthread_join(thread, NULL));
}

static inline void in_threads(void (*function)(void), int count) {
    pthread_t threads[count];
    for (int i = 0; i < count; i++)
        threads[i] = start_thread(function, 0);
    for (int i = 0; i < count; i++)
        join(threads[i]);
}

/* Writes a line of /proc/self/status, in KiB, to the end of the file "memory". */
static inline void note_memory(const char *field) {
    FILE *status = fopen("/proc/self/status", "r"), *notes = fopen("memory", "a");
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, field, strlen(field)) == 0)
            fprintf(notes, "%ld\n", atol(line + strlen(field) + 1));
    fclose(status);
    fclose(notes);
}
