#include "installation.h"

#include "files.h"
#include "objects.h"

#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

// `interpose env --shim` makes a link to the shim with this file beside it, where the layout below does not hold.
static bool read_named_python(const char *shim, struct installation *installation) {
    FILE *file = fopen(text("%s/python.txt", ancestor(shim, 1)), "re");
    if (!file)
        return false;
    bool complete = fscanf(file, "%m[^\n]\n%m[^\n]", &installation->executable, &installation->libpython) == 2;
    fclose(file);
    return complete;
}

// PREFIX/lib/python3.X/site-packages belongs to PREFIX/bin/python3.X.
static bool derive_python(struct installation *installation) {
    const char *python = basename(ancestor(installation->import_root, 1));
    installation->executable = text("%s/bin/%s", ancestor(installation->import_root, 3), python);
    installation->libpython = text("%s/lib/lib%s.so.1.0", ancestor(resolved(installation->executable), 2), python);
    if (access(installation->libpython, R_OK) != 0)
        installation->libpython = basename(installation->libpython); // a distribution's, which the loader finds
    return strncmp(python, "python3", 7) == 0 && access(installation->executable, X_OK) == 0;
}

bool find_installation(struct installation *installation) {
    remember_start_folder();
    struct object shim;
    if (!object_around(start_folder, &shim))
        return false;
    char *as_preloaded = *shim.path == '/' ? text("%s", shim.path) : text("%s/%s", start_folder, shim.path);
    const char *installed = resolved(as_preloaded);
    installation->start_folder = start_folder;
    installation->anchor = text("%s/libanchor.so", ancestor(installed, 1));
    installation->import_root = ancestor(installed, 2);
    if (read_named_python(as_preloaded, installation) || derive_python(installation))
        return true;
    say("cannot tell which Python %s belongs to, so every call is forwarded unseen; "
        "preload the path that `interpose env --shim` prints",
        shim.path);
    return false;
}
