/* libacl_rt.so and libascendcl.so: each aclX only calls aclXImpl. */
#include "acl/acl.h"

#define ACL(result, name, parameters, arguments, body)                                                                 \
    __attribute__((visibility("default"))) result name##Impl parameters;                                               \
    result name parameters {                                                                                           \
        return name##Impl arguments;                                                                                   \
    }
#include "acl/calls.def"
