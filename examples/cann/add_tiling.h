#pragma once
#include <stdint.h>

/* How the host tells the kernel to cut up its work. */
typedef struct AddTiling {
    uint32_t totalLength; /* elements in each vector */
    uint32_t tileNum;     /* tiles per block */
} AddTiling;
