// Opens a library in a namespace of its own, with a second libc, and leaves the first one as it was.
#pragma once

#include <stdbool.h>

// Null on failure, and then `problem` says why. `in_loader` is whether this thread may hold the loader's lock.
void *open_namespace(const char *path, bool in_loader, const char **problem);
