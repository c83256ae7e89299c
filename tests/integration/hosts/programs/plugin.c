/* A library that uses the runtime. CONSTRUCTOR_LAUNCHES and DESTRUCTOR_LAUNCHES say how often those do. */
#include "work.h"
#include <dlfcn.h>

void plugin_add(void) {
    add();
}

/* Each stores its result, since a tail call would hide who is asking. */
int plugin_finds(void *scope, const char *name) {
    void *volatile found = dlsym(scope, name);
    return found != NULL;
}

int plugin_opens(const char *name) {
    void *volatile library = dlopen(name, RTLD_NOW);
    return library != NULL;
}

#ifdef __HIP_PLATFORM_AMD__
static _Alignas(4096) float pinned[LENGTH];

static void pin(void) {
    SUCCEEDS(hipHostRegister(pinned, BYTES, 0));
}

void plugin_add_to_pinned(void) {
    pin();
    void *on_device;
    SUCCEEDS(hipHostGetDevicePointer(&on_device, pinned, 0));
    SUCCEEDS(launch(filled(3), on_device, NULL));
    SUCCEEDS(hipDeviceSynchronize());
    REQUIRE(pinned[0] == 3);
}

__attribute__((constructor)) static void pin_if_asked(void) {
    if (getenv("CONSTRUCTOR_PINS"))
        pin();
}
#endif

static void add_as_often_as(const char *variable) {
    for (int left = atoi(getenv(variable) ?: "0"); left--;)
        add();
}

__attribute__((constructor)) static void construct(void) {
    mark("constructing");
    add_as_often_as("CONSTRUCTOR_LAUNCHES");
}

__attribute__((destructor)) static void destruct(void) {
    add_as_often_as("DESTRUCTOR_LAUNCHES");
}
