#include "shim/api/graph/kept_address.h"

#include "os/lifecycle.h"
#include "shim/api/graph/node.h"
#include "shim/api/memop.h"
#include "shim/arguments/arguments.h"
#include "shim/pinned/pool.h"
#include "shim/registry/translation.h"
#include "util/spanmap.h"

#include <stdlib.h>

struct kept {
    struct kept *next;
    CUgraphNode node;
    uintptr_t host;
    CUdeviceptr device;
    struct kept_lease *lease; /* NULL in a range that the driver has registered */
};

/* Each span's owner is the head of a list, with no address of its own. */
NOT_INHERITED static struct spanmap keepers;

static struct kept *head_of(const void *keeper)
{
    struct span span;

    return spanmap_find(&keepers, (uintptr_t)keeper, &span) ? span.owner : NULL;
}

/* Needs the lock. */
static void file(const void *keeper, CUgraphNode node, uintptr_t host, CUdeviceptr device)
{
    struct kept *head = head_of(keeper), *kept;
    uintptr_t key = (uintptr_t)keeper;

    if (!head && (head = calloc(1, sizeof *head)) &&
        !spanmap_insert(&keepers, (struct span){key, key + 1, 0, head})) {
        free(head);
    } else if (head && (kept = malloc(sizeof *kept))) {
        *kept = (struct kept){head->next, node, host, device, lease_keep(device)};
        head->next = kept;
    }
}

void kept_add(const void *keeper, CUgraphNode node, uintptr_t address)
{
    size_t offset = 0;
    CUdeviceptr pinned = block_device_address(address);
    struct range *range = pinned ? table_use(pinned, &offset, false) : NULL;
    uintptr_t host = range ? range->host + offset : translation_back(address);

    table_unuse(range);
    /* The address just past a range belongs to whatever comes to lie there. */
    if (range || (host != address && translation_for_driver(host, false) == address)) {
        HOLD(LOCK_NODE_RECORDS);
        file(keeper, node, host, pinned ? pinned : address);
    }
}

void kept_set(const void *keeper, CUgraphNode node, const CUgraphNodeParams *params)
{
    kept_drop(keeper, node);
    if (params->type == CU_GRAPH_NODE_TYPE_KERNEL) {
        struct arguments arguments;
        if (!arguments_copy(&arguments, &params->kernel))
            for (size_t i = 0; i < arguments_words(&arguments); i++)
                kept_add(keeper, node, *arguments_word(&arguments, i));
        arguments_free(&arguments);
    } else if (node_is_transfer(params)) {
        struct box box = node_box(params);
        for (enum side side = FROM; side < SIDES; side++)
            if (operand_is_memory(&box.ends[side]))
                kept_add(keeper, node, box.ends[side].address);
    } else {
        for (unsigned i = 0; i < params->memOp.count; i++) {
            const CUdeviceptr *address = memop_address(&params->memOp.paramArray[i]);
            if (address)
                kept_add(keeper, node, *address);
        }
    }
}

CUresult kept_edit(struct call *call, const struct node_edit *edit, const CUgraphNodeParams *params)
{
    CUresult result = call_forward(call);

    if (!result) {
        CUgraphNode node = node_edited(edit);
        kept_set(edit->exec ? (const void *)edit->exec : node, node, params);
    }
    return result;
}

void kept_copy(const void *keeper, CUgraphNode node, const void *from)
{
    HOLD(LOCK_NODE_RECORDS);
    for (const struct kept *kept = head_of(from); kept && (kept = kept->next);)
        file(keeper, node, kept->host, kept->device);
}

void kept_drop(const void *keeper, CUgraphNode node)
{
    if (!kept_by(keeper))
        return;
    lock_take(LOCK_NODE_RECORDS);

    struct kept *head = head_of(keeper);
    for (struct kept *before = head, *kept; before && (kept = before->next);) {
        if (node && kept->node != node) {
            before = kept;
            continue;
        }
        before->next = kept->next;
        lease_let_go(kept->lease);
        free(kept);
    }
    if (head && !head->next) {
        spanmap_remove(&keepers, (uintptr_t)keeper);
        free(head);
    }
    lock_drop(LOCK_NODE_RECORDS);
    block_trim_when_idle();
}

bool kept_any(void)
{
    return !spanmap_is_empty(&keepers);
}

bool kept_by(const void *keeper)
{
    return head_of(keeper) != NULL;
}

static bool is_astray(const struct kept *kept)
{
    struct range_lookup now = table_peek(kept->host);

    if (now.what == RANGE_NATIVE)
        return translation_for_driver(kept->host, false) != kept->device;
    /* A kept lease belongs to no other buffer, but the driver gives its own addresses out again. */
    if (now.what == RANGE_NONE)
        return !kept->lease && driver_pointer_facts(kept->device).type;

    size_t offset = 0;
    struct range *range = table_use(kept->device, &offset, false);
    bool leads_home = range && range->host + offset == kept->host;
    table_unuse(range);
    return !leads_home;
}

/* Only one thread at a time may use a graph, so its own list needs no lock. */
uintptr_t kept_astray(const void *keeper)
{
    for (const struct kept *kept = head_of(keeper); kept && (kept = kept->next);)
        if (is_astray(kept))
            return kept->host;
    return 0;
}
