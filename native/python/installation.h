// Finds the Python that this copy of the shim belongs to. interpose/launcher/installation.py is the other half.
#pragma once

#include <stdbool.h>

struct installation {
    char *executable, *libpython;
    char *bootstrap;    // libbootstrap.so, beside the shim
    char *import_root;  // the folder that holds the package
    char *start_folder; // the working directory when the process began
};

// Says what is wrong when it fails.
bool find_installation(struct installation *installation);
