#include "shim/api/graph/node_record.h"

#include "util/lock.h"
#include "util/spanmap.h"

#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct spanmap records;

static struct node_record *find(CUgraphNode node)
{
    struct span span;

    return spanmap_find(&records, (uintptr_t)node, &span) ? span.owner : NULL;
}

bool node_record_put(CUgraphNode node, const struct node_record *record)
{
    pthread_mutex_lock(&lock);
    struct node_record *kept = find(node);
    if (!kept && (kept = calloc(1, sizeof *kept)) &&
        !spanmap_insert(&records, (struct span){(uintptr_t)node, (uintptr_t)node + 1, 0, kept})) {
        free(kept);
        kept = NULL;
    }
    if (kept) {
        free(kept->memops);
        *kept = *record;
    }
    pthread_mutex_unlock(&lock);
    return kept != NULL;
}

bool node_record_get(CUgraphNode node, struct node_record *record)
{
    pthread_mutex_lock(&lock);
    const struct node_record *kept = find(node);
    if (kept)
        *record = *kept;
    pthread_mutex_unlock(&lock);
    return kept != NULL;
}

void node_record_drop(CUgraphNode node)
{
    pthread_mutex_lock(&lock);
    struct node_record *kept = find(node);
    if (kept)
        free(kept->memops);
    free(kept);
    spanmap_remove(&records, (uintptr_t)node);
    pthread_mutex_unlock(&lock);
}

bool node_record_any(void)
{
    return LOAD(records.height) != 0;
}

void node_record_forked(void)
{
    lock_reset(&lock);
    ABANDON(records);
}
