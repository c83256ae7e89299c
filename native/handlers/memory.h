// What memory.c offers besides the handlers that calls.def names.
#pragma once

#include "call.h"

// For a framework's library, outside of any intercepted call: a pool has given this memory to a new tensor.
void announce_block(word address, word size, word stream);
