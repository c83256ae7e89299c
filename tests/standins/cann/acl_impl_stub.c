/* libacl_rt_impl.so in 9.2: each aclXImpl finds its namesake in libruntime.so with dlsym. */
#include "acl/acl.h"
#include <dlfcn.h>

static void *find(const char *name) {
    return dlsym(dlopen("libruntime.so", RTLD_NOW), name);
}

#define ACL(result, name, parameters, arguments, body)                                                                 \
    __attribute__((visibility("default"))) result name##Impl parameters {                                              \
        static __typeof__(name) *_Atomic real;                                                                         \
        if (!real)                                                                                                     \
            real = find(#name "Impl");                                                                                 \
        return real arguments;                                                                                         \
    }
#include "acl/calls.def"
