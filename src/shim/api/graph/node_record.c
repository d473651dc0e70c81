#include "shim/api/graph/node_record.h"

#include "os/lifecycle.h"
#include "os/lock.h"
#include "util/spanmap.h"

#include <stdlib.h>

NOT_INHERITED static struct spanmap records;

static struct node_record *find(CUgraphNode node)
{
    struct span span;

    return spanmap_find(&records, (uintptr_t)node, &span) ? span.owner : NULL;
}

static void free_owned(const struct node_record *record)
{
    free(record->memops);
    if (record->arguments) {
        arguments_free(&record->arguments->given);
        arguments_free(&record->arguments->sent);
    }
    free(record->arguments);
}

bool node_record_put(CUgraphNode node, const struct node_record *record)
{
    HOLD(LOCK_NODE_RECORDS);
    struct node_record *kept = find(node);
    if (!kept && (kept = calloc(1, sizeof *kept)) &&
        !spanmap_insert(&records, (struct span){(uintptr_t)node, (uintptr_t)node + 1, 0, kept})) {
        free(kept);
        kept = NULL;
    }
    if (kept) {
        free_owned(kept);
        *kept = *record;
    }
    return kept != NULL;
}

bool node_record_clone(CUgraphNode twin, struct node_record record)
{
    const struct node_arguments *original = record.arguments;

    if (record.memops)
        return true;
    if (original && !(record.arguments = calloc(1, sizeof *original)))
        return false;
    if ((!original || (!arguments_assign(&record.arguments->given, &original->given) &&
                       !arguments_assign(&record.arguments->sent, &original->sent))) &&
        node_record_put(twin, &record))
        return true;
    free_owned(&record);
    return false;
}

bool node_record_get(CUgraphNode node, struct node_record *record)
{
    HOLD(LOCK_NODE_RECORDS);
    const struct node_record *kept = find(node);
    if (kept)
        *record = *kept;
    return kept != NULL;
}

void node_record_drop(CUgraphNode node)
{
    HOLD(LOCK_NODE_RECORDS);
    struct node_record *kept = find(node);
    if (kept)
        free_owned(kept);
    free(kept);
    spanmap_remove(&records, (uintptr_t)node);
}

bool node_record_any(void)
{
    return spanmap_overlap(&records, 0, UINTPTR_MAX, &(struct span){0});
}
