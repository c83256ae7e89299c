// Names for where a thread's Python stands: the module that it is inside, and its line. The texts are never freed.
#pragma once

#include "pytorch/frames.h"

// The path that named_modules() gives or, for the outermost module, its class. Null outside of any.
const char *current_module(struct python_position position, bool may_take_gil);
// "FILE:LINE" of the innermost frame that is not PyTorch's own, or null.
const char *current_line(struct python_position position);
