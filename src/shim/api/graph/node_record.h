/*
 * What the program asked of the graph nodes that the shim changed, so that it can read them back.
 * LOCK_NODE_RECORDS guards the records.
 */
#ifndef PINSHIM_API_GRAPH_NODE_RECORD_H
#define PINSHIM_API_GRAPH_NODE_RECORD_H

#include "shim/arguments/arguments.h"
#include "shim/transfer/box.h"

/* A kernel's, as the program gave them and as the driver got them. */
struct node_arguments {
    struct arguments given, sent;
};

struct node_record {
    CUgraphNodeParams params; /* as given, for a copy or a memset */
    uintptr_t translated[SIDES];
    size_t parts; /* if not 0, the node is really a child graph: this many parts in a row */
    CUstreamBatchMemOpParams *memops; /* owned: the list last given to, or read from, the node */
    struct node_arguments *arguments; /* owned: those of a kernel */
};

/* False if memory ran out. */
bool node_record_put(CUgraphNode node, const struct node_record *record);
/* Gives a clone's node a copy of what is known of the original. False if memory ran out. */
bool node_record_clone(CUgraphNode twin, struct node_record record);
bool node_record_get(CUgraphNode node, struct node_record *record);
void node_record_drop(CUgraphNode node);
bool node_record_any(void);

#endif
