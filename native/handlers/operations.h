#pragma once

#include "base/thread.h"

// A HIP graph has got a node of this hipGraphNodeType. Some, such as an event's, may order it with other work.
void note_node_type(struct thread *thread, uint32_t type);
