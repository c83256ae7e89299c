// Writes the kernels of launched graphs to graphs.ring. log_format.h has the layout. It needs the lock on the tables.
#pragma once

#include "record/graph_table.h"

// Brings the graph's listing up to date, and writes what the log lacks of it.
void list_graph(struct graph *graph);
void drop_listing(struct listing *listing);
void graph_log_forget(void);
