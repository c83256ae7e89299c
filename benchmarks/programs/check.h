#pragma once

#include <stdio.h>
#include <stdlib.h>

#define CHECK(call)                                                                                                    \
    do {                                                                                                               \
        int error = (call);                                                                                            \
        if (error) {                                                                                                   \
            fprintf(stderr, "%s gave %d\n", #call, error);                                                             \
            exit(1);                                                                                                   \
        }                                                                                                              \
    } while (0)
