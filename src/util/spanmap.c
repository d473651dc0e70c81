#include "util/spanmap.h"

#include "os/basics.h"
#include "os/lock.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Keys are searched as eight groups of eight, without a branch that could be mispredicted. */
enum {
    GROUP = 8,
    ORDER = GROUP * GROUP,
    MAX_HEIGHT = 12
};
#define NO_KEY UINTPTR_MAX

#define PEEK(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define POKE(variable, value) atomic_store_explicit(&(variable), (value), memory_order_relaxed)

/* In an inner node a key is the lowest start below it, and `owner` is the child. */
struct spanmap_node {
    atomic_uintptr_t groups[GROUP]; /* every eighth key again, on one cache line */
    atomic_uintptr_t keys[ORDER];
    struct {
        atomic_uintptr_t end, value;
        _Atomic(void *) owner;
    } slots[ORDER];
    unsigned count;
    struct spanmap_node *next_spare;
};

/* One array: given two, gcc 12 addresses one from the other and then drops descend() as dead. */
struct path {
    struct {
        struct spanmap_node *node;
        unsigned index;
    } steps[MAX_HEIGHT]; /* the leaf first */
};

static inline unsigned last_not_above(const atomic_uintptr_t *keys, uintptr_t key)
{
    return (PEEK(keys[1]) <= key) + (PEEK(keys[2]) <= key) + (PEEK(keys[3]) <= key) +
           (PEEK(keys[4]) <= key) + (PEEK(keys[5]) <= key) + (PEEK(keys[6]) <= key) +
           (PEEK(keys[7]) <= key);
}

static inline unsigned node_search(const struct spanmap_node *node, uintptr_t key)
{
    unsigned first =
        PEEK(node->groups[1]) == NO_KEY ? 0 : last_not_above(node->groups, key) * GROUP;

    return first + last_not_above(node->keys + first, key);
}

static inline struct span node_get(const struct spanmap_node *node, unsigned i)
{
    return (struct span){PEEK(node->keys[i]), PEEK(node->slots[i].end), PEEK(node->slots[i].value),
                         PEEK(node->slots[i].owner)};
}

static void node_set_key(struct spanmap_node *node, unsigned i, uintptr_t key)
{
    POKE(node->keys[i], key);
    if (i % GROUP == 0)
        POKE(node->groups[i / GROUP], key);
}

static void node_set(struct spanmap_node *node, unsigned i, struct span span)
{
    node_set_key(node, i, span.start);
    POKE(node->slots[i].end, span.end);
    POKE(node->slots[i].value, span.value);
    POKE(node->slots[i].owner, span.owner);
}

static inline bool unchanged(const struct spanmap *map, unsigned version)
{
#ifdef __SANITIZE_THREAD__ /* which cannot model a fence, and runs where loads keep their order */
    atomic_signal_fence(memory_order_acquire);
#else
    atomic_thread_fence(memory_order_acquire);
#endif
    return PEEK(map->version) == version;
}

/* The last span that starts at or below `last`. False if a change got in the way. */
static inline bool try_lookup(const struct spanmap *map, uintptr_t last, struct span *found)
{
    unsigned version = map->version;
    unsigned height = PEEK(map->height);
    const struct spanmap_node *node = PEEK(map->root);
    struct span span = {0};

    /* A pointer is followed only once it is known to have been a node. */
    for (; height && !(version & 1) && unchanged(map, version); height--) {
        span = node_get(node, node_search(node, last));
        node = span.owner;
    }
    *found = span;
    return !height && !(version & 1) && unchanged(map, version);
}

__attribute__((cold, noinline)) static void lookup_under_lock(const struct spanmap *map,
                                                              uintptr_t last, struct span *found)
{
    HOLD(LOCK_SPAN_MAPS);

    try_lookup(map, last, found);
}

bool spanmap_overlap(const struct spanmap *map, uintptr_t start, uintptr_t end, struct span *found)
{
    if (end <= start)
        return false;
    if (!try_lookup(map, end - 1, found))
        lookup_under_lock(map, end - 1, found);
    return found->start < end && found->end > start;
}

bool spanmap_is_empty(const struct spanmap *map)
{
    return !PEEK(map->height);
}

static void change_begin(struct spanmap *map)
{
    lock_take(LOCK_SPAN_MAPS);
    map->version++;
#ifndef __SANITIZE_THREAD__
    atomic_thread_fence(memory_order_release);
#endif
}

static void change_end(struct spanmap *map)
{
    map->version++;
    lock_drop(LOCK_SPAN_MAPS);
}

static void node_give(struct spanmap *map, struct spanmap_node *node)
{
    node->next_spare = map->spare;
    map->spare = node;
    map->spares++;
}

static struct spanmap_node *node_take(struct spanmap *map)
{
    struct spanmap_node *node = map->spare;

    map->spare = node->next_spare;
    map->spares--;
    node->count = 0;
    for (unsigned i = 0; i < ORDER; i++)
        node_set_key(node, i, NO_KEY);
    return node;
}

/* Enough nodes to split every level, so that a change cannot fail half-way. */
static bool reserve(struct spanmap *map)
{
    while (map->spares <= map->height) {
        void *node = NULL;
        if (posix_memalign(&node, 64, sizeof(struct spanmap_node)))
            return false;
        *(struct spanmap_node *)node = (struct spanmap_node){.count = 0};
        node_give(map, node);
    }
    return map->height < MAX_HEIGHT;
}

static void descend(const struct spanmap *map, uintptr_t key, struct path *path)
{
    struct spanmap_node *node = map->root;

    for (unsigned level = map->height; level--;) {
        path->steps[level].node = node;
        path->steps[level].index = node_search(node, key);
        node = node->slots[path->steps[level].index].owner;
    }
}

static void node_insert(struct spanmap_node *node, unsigned index, struct span span)
{
    for (unsigned i = node->count++; i > index; i--)
        node_set(node, i, node_get(node, i - 1));
    node_set(node, index, span);
}

/* Returns the new right sibling if the node had to be split. */
static struct spanmap_node *node_add(struct spanmap *map, struct spanmap_node *node, unsigned index,
                                     struct span span)
{
    if (node->count < ORDER) {
        node_insert(node, index, span);
        return NULL;
    }

    struct spanmap_node *right = node_take(map);
    for (unsigned i = ORDER / 2; i < ORDER; i++) {
        node_set(right, right->count++, node_get(node, i));
        node_set_key(node, i, NO_KEY);
    }
    node->count = ORDER / 2;
    if (index <= ORDER / 2)
        node_insert(node, index, span);
    else
        node_insert(right, index - ORDER / 2, span);
    return right;
}

static struct span entry_for(struct spanmap_node *child)
{
    return (struct span){.start = child->keys[0], .owner = child};
}

bool spanmap_insert(struct spanmap *map, struct span span)
{
    struct path path = {0};
    bool carrying = true;

    if (!reserve(map))
        return false;
    descend(map, span.start, &path);
    change_begin(map);
    for (unsigned level = 0; level < map->height; level++) {
        struct spanmap_node *node = path.steps[level].node;
        unsigned index = path.steps[level].index;
        if (level)
            node_set_key(node, index, path.steps[level - 1].node->keys[0]);
        if (!carrying)
            continue;
        struct spanmap_node *right =
            node_add(map, node, index + (node->keys[index] < span.start), span);
        carrying = right != NULL;
        if (right)
            span = entry_for(right);
    }
    if (carrying) {
        struct spanmap_node *root = node_take(map);
        if (map->height)
            node_insert(root, 0, entry_for(map->root));
        node_insert(root, root->count, span);
        POKE(map->root, root);
        POKE(map->height, map->height + 1);
    }
    change_end(map);
    return true;
}

static bool find_exact(const struct spanmap *map, uintptr_t start, struct path *path)
{
    descend(map, start, path);
    return path->steps[0].node && path->steps[0].node->keys[path->steps[0].index] == start;
}

/* Nodes go when they are empty. Thin ones are not merged: height still follows the peak count. */
void spanmap_remove(struct spanmap *map, uintptr_t start)
{
    struct path path = {0};
    bool removing = true;

    if (!find_exact(map, start, &path))
        return;
    change_begin(map);
    for (unsigned level = 0; level < map->height; level++) {
        struct spanmap_node *node = path.steps[level].node;
        if (!removing) {
            node_set_key(node, path.steps[level].index, path.steps[level - 1].node->keys[0]);
            continue;
        }
        for (unsigned i = path.steps[level].index + 1; i < node->count; i++)
            node_set(node, i - 1, node_get(node, i));
        node_set_key(node, --node->count, NO_KEY);
        removing = node->count == 0;
        if (removing)
            node_give(map, node);
    }
    if (removing)
        POKE(map->height, 0);
    while (map->height > 1 && map->root->count == 1) {
        node_give(map, map->root);
        POKE(map->root, (struct spanmap_node *)map->root->slots[0].owner);
        POKE(map->height, map->height - 1);
    }
    change_end(map);
}

void spanmap_set_value(struct spanmap *map, uintptr_t start, uintptr_t value)
{
    struct path path = {0};

    if (!find_exact(map, start, &path))
        return;
    change_begin(map);
    POKE(path.steps[0].node->slots[path.steps[0].index].value, value);
    change_end(map);
}
