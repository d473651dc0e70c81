#include "board/sim/node_list.h"

#include <stdlib.h>

#include "board/sim/object.h"

CUresult node_list_add(struct node_list *list, CUgraphNode node)
{
    if (list->count == list->capacity) {
        size_t capacity = larger(4, 2 * list->capacity);
        CUgraphNode *nodes = realloc(list->nodes, capacity * sizeof(CUgraphNode));
        if (!nodes)
            return CUDA_ERROR_OUT_OF_MEMORY;
        list->nodes = nodes;
        list->capacity = capacity;
    }
    object_retain(node);
    list->nodes[list->count++] = node;
    return CUDA_SUCCESS;
}

bool node_list_has(const struct node_list *list, CUgraphNode node)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->nodes[i] == node)
            return true;
    return false;
}

CUresult node_list_merge(struct node_list *list, const struct node_list *more)
{
    for (size_t i = 0; i < more->count; i++)
        if (!node_list_has(list, more->nodes[i]))
            TRY(node_list_add(list, more->nodes[i]));
    return CUDA_SUCCESS;
}

void node_list_remove(struct node_list *list, CUgraphNode node)
{
    size_t kept = 0, before = list->count;
    for (size_t i = 0; i < before; i++)
        if (list->nodes[i] != node)
            list->nodes[kept++] = list->nodes[i];
    list->count = kept;
    if (kept < before)
        object_release(node);
}

void node_list_clear(struct node_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        object_release(list->nodes[i]);
    free(list->nodes);
    *list = (struct node_list){0};
}

CUresult node_list_give(const struct node_list *list, CUgraphNode *nodes, size_t *count)
{
    if (!count)
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; nodes && i < *count; i++)
        nodes[i] = i < list->count ? list->nodes[i] : NULL;
    *count = nodes ? smaller(*count, list->count) : list->count;
    return CUDA_SUCCESS;
}
