/* The struct in which a generated stub packs add_custom's parameters. */
#pragma once
#include "add_tiling.h"

struct stub_arguments {
#ifdef STUB_PRINT
    void *print_buffer;
#endif
#ifdef STUB_MIX
    void *sync_address;
#endif
    void *x, *y, *z;
    AddTiling tiling;
    void *overflow;
};
