#include "python/installation.h"

#include "loader/objects.h"
#include "record/files.h"

#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __aarch64__
#define DEBIAN_LIBRARIES "lib/aarch64-linux-gnu"
#else
#define DEBIAN_LIBRARIES "lib/x86_64-linux-gnu"
#endif

static char start_folder[PATH_MAX];

// The paths in LD_PRELOAD and INTERPOSE_CONFIG may be relative, and the application may move before we need them.
// Other libraries' constructors can need us before ours has run.
__attribute__((constructor)) static void remember_start_folder(void) {
    if (!*start_folder && !getcwd(start_folder, sizeof start_folder))
        strcpy(start_folder, "/");
}

// These strings are made once and kept.
__attribute__((format(printf, 1, 2))) static char *text(const char *format, ...) {
    va_list values;
    va_start(values, format);
    char *result;
    int length = vasprintf(&result, format, values);
    va_end(values);
    return length < 0 ? "" : result;
}

static char *ancestor(const char *path, int levels) {
    char *folder = text("%s", path);
    while (levels--)
        folder = dirname(folder);
    return folder;
}

static char *resolved(char *path) {
    char *real = realpath(path, NULL);
    return real ? real : path;
}

// Not fscanf, which ties a build made on glibc 2.38 to that version.
static bool read_line(FILE *file, char **line) {
    size_t capacity = 0;
    *line = NULL;
    return getline(line, &capacity, file) > 0 && strtok_r(*line, "\n", &(char *){NULL});
}

// `interpose env --shim` makes a link to the shim with this file beside it, where the layout below does not hold.
static bool read_named_python(const char *shim, struct installation *installation) {
    FILE *file = fopen(text("%s/python.txt", ancestor(shim, 1)), "re");
    if (!file)
        return false;
    bool complete = read_line(file, &installation->executable) && read_line(file, &installation->libpython);
    fclose(file);
    return complete;
}

// PREFIX/lib/python3.X/site-packages belongs to PREFIX/bin/python3.X. Its libpython is never left to the loader's
// search, because LD_LIBRARY_PATH may lead to another build of the same version.
static bool derive_python(struct installation *installation) {
    const char *python = basename(ancestor(installation->import_root, 1));
    installation->executable = text("%s/bin/%s", ancestor(installation->import_root, 3), python);
    if (strncmp(python, "python3", 7) != 0 || access(installation->executable, X_OK) != 0)
        return false;
    const char *base = ancestor(resolved(installation->executable), 2);
    const char *folders[] = {DEBIAN_LIBRARIES, "lib64", "lib"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        installation->libpython = text("%s/%s/lib%s.so.1.0", base, folders[i], python);
        if (access(installation->libpython, R_OK) == 0)
            return true;
    }
    return false;
}

bool find_installation(struct installation *installation) {
    remember_start_folder();
    struct object shim;
    if (!object_around(start_folder, &shim))
        return false;
    char *as_preloaded = *shim.path == '/' ? text("%s", shim.path) : text("%s/%s", start_folder, shim.path);
    const char *installed = resolved(as_preloaded);
    installation->start_folder = start_folder;
    installation->bootstrap = text("%s/libbootstrap.so", ancestor(installed, 1));
    installation->import_root = ancestor(installed, 2);
    if (read_named_python(as_preloaded, installation) || derive_python(installation))
        return true;
    say("cannot find the Python and libpython that %s belongs to, so every call is forwarded unseen; "
        "preload the path that `interpose env --shim` prints",
        shim.path);
    return false;
}
