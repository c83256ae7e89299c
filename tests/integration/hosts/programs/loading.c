/* A program that is not linked to a runtime. The variable PLUGIN names a build of plugin.c. */
#include "scenario.h"
#include <dlfcn.h>

static void *plugin;

static void open_plugin(int flags) {
    REQUIRE((plugin = dlopen(getenv("PLUGIN"), RTLD_NOW | flags)) != NULL);
}

static void open_local(void) {
    open_plugin(RTLD_LOCAL);
}

static void open_global(void) {
    open_plugin(RTLD_GLOBAL);
}

static void open_deep(void) {
    open_plugin(RTLD_DEEPBIND);
}

static void open_runtime_deep(void) {
    REQUIRE(dlsym(dlopen("libascendcl.so", RTLD_NOW | RTLD_DEEPBIND), "aclInit") != NULL);
}

static void use(void) {
    call_function(dlsym(plugin, "plugin_add"));
}

static void close_plugin(void) {
    SUCCEEDS(dlclose(plugin));
    printf("still loaded: %d\n", dlopen(getenv("PLUGIN"), RTLD_NOW | RTLD_NOLOAD) != NULL);
}

/* The second name is newer than CANN 8.5, and the last is none of ours. */
static const char *const probed[] = {"aclrtMalloc", "aclrtLaunchKernelWithArgsArray", "hipMalloc", "aclInit", NULL};

static void probe(void) {
    void *scopes[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen(NULL, RTLD_NOW), plugin ?: dlopen("libc.so.6", RTLD_NOW)};
    for (const char *const *name = probed; *name; name++) {
        printf("%s:", *name);
        for (size_t i = 0; i < sizeof scopes / sizeof *scopes; i++) {
            void *found = dlsym(scopes[i], *name);
            printf(" %s/%s", found ? "found" : "absent", dlerror() ? "error" : "fine");
        }
        printf("\n");
    }
}

/* These depend on who asks. Only the plugin's RUNPATH leads to libwrapper.so. */
static void ask_from_plugin(void) {
    int (*finds)(void *, const char *) = dlsym(plugin, "plugin_finds");
    int (*opens)(const char *) = dlsym(plugin, "plugin_opens");
    for (const char *const *name = probed; *name; name++)
        printf("%s: %d %d\n", *name, finds(RTLD_DEFAULT, *name), finds(RTLD_NEXT, *name));
    REQUIRE(finds(RTLD_DEFAULT, "plugin_add") && !finds(RTLD_NEXT, "plugin_add") && finds(RTLD_NEXT, "aclInit"));
    REQUIRE(opens("libwrapper.so"));
}

static void open_and_close_second(void) {
    setenv("CONSTRUCTOR_LAUNCHES", "1", 1);
    setenv("DESTRUCTOR_LAUNCHES", "1", 1);
    SUCCEEDS(dlclose(dlopen(getenv("SECOND_PLUGIN"), RTLD_NOW)));
    unsetenv("DESTRUCTOR_LAUNCHES");
}

static void open_second(void) {
    REQUIRE(dlopen(getenv("SECOND_PLUGIN"), RTLD_NOW) != NULL);
}

static void pin_in_a_new_threads_constructor(void) {
    setenv("CONSTRUCTOR_PINS", "1", 1);
    join(start_thread(open_second, 0));
}

static void pin_after_opening(void) {
    open_second();
    call_function(dlsym(plugin, "plugin_add_to_pinned"));
}

static void *first_plugin_add;

static void use_and_mark(void) {
    call_function(first_plugin_add);
    mark("hooked");
}

/* The hook waits for the mark "constructing", and then needs the loader, which the constructor holds. */
static void construct_during_a_hook(void) {
    first_plugin_add = dlsym(plugin, "plugin_add");
    unlink("constructing");
    pthread_t other = start_thread(use_and_mark, 0);
    await_mark("hooked");
    setenv("CONSTRUCTOR_LAUNCHES", "40", 1);
    open_second();
    join(other);
}

int main(int, char **names) {
    return run_scenarios(names + 1, (struct scenario[]){SCENARIO(open_local),
                                                        SCENARIO(open_global),
                                                        SCENARIO(open_deep),
                                                        SCENARIO(open_runtime_deep),
                                                        SCENARIO(use),
                                                        SCENARIO(close_plugin),
                                                        SCENARIO(open_and_close_second),
                                                        SCENARIO(pin_in_a_new_threads_constructor),
                                                        SCENARIO(pin_after_opening),
                                                        SCENARIO(probe),
                                                        SCENARIO(ask_from_plugin),
                                                        SCENARIO(construct_during_a_hook),
                                                        {0}});
}
