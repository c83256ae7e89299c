// Calls the function whose address is in CONSTRUCTOR_CALLS, while the loader holds its lock.
#include <stdlib.h>

__attribute__((constructor)) static void construct(void) {
    ((void (*)(void))strtoull(getenv("CONSTRUCTOR_CALLS"), NULL, 10))();
}
