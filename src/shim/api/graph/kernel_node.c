#include "shim/api/graph/kernel_node.h"

#include "shim/api/graph/kept_address.h"
#include "shim/api/graph/node.h"
#include "shim/api/graph/node_record.h"
#include "shim/arguments/translate.h"
#include "shim/registry/translation.h"

#include <stdlib.h>

static struct node_arguments *kept_for(CUgraphNode node)
{
    struct node_record record;

    return node_record_get(node, &record) ? record.arguments : NULL;
}

/* In place, since programs keep the list that they read back, and update the node from it. */
static struct node_arguments *keep(CUgraphNode node, const struct arguments *given,
                                   const struct arguments *sent)
{
    struct node_arguments *kept = kept_for(node);
    struct node_record record = {.params.type = CU_GRAPH_NODE_TYPE_KERNEL};

    if (!kept) {
        kept = record.arguments = calloc(1, sizeof *kept);
        if (!kept || !node_record_put(node, &record)) {
            free(kept);
            return NULL;
        }
    }
    if (arguments_assign(&kept->given, given) || arguments_assign(&kept->sent, sent)) {
        node_record_drop(node);
        return NULL;
    }
    return kept;
}

/* Even unchanged, a range's device address needs a record, or it could read back as the other. */
static bool needs_record(const struct arguments *given, const struct arguments *sent)
{
    struct translation range;

    for (size_t i = 0; i < arguments_words(sent); i++) {
        uint64_t word = *arguments_word(sent, i);
        if (table_peek(word).by_device || translation_back(word) != word ||
            translation_find(*arguments_word(given, i), &range))
            return true;
    }
    return false;
}

/* Without memory for a record, a read-back has to guess. */
static void remember(CUgraphNode node, const struct arguments *given, const struct arguments *sent)
{
    if (kept_for(node) || (arguments_alike(given, sent) && needs_record(given, sent)))
        keep(node, given, sent);
}

CUresult kernel_node_change(struct call *call, const struct node_edit *edit,
                            CUgraphNodeParams *node_params)
{
    CUDA_KERNEL_NODE_PARAMS *params = &node_params->kernel;
    struct arguments given, sent = {0};
    /* First, since the program's values may be the node's own, which an update frees. */
    CUresult result = arguments_copy(&given, params);

    if (!result)
        result = translate_launch(params, &sent, true);
    /* Even unchanged, the call uses the copy, which is still there after the update. */
    if (!result && sent.size)
        arguments_give(&sent, params);
    if (!result)
        result = kept_edit(call, edit, node_params);
    if (!result && edit->action != NODE_SET_IN_EXEC)
        remember(node_edited(edit), &given, &sent);
    arguments_free(&given);
    arguments_free(&sent);
    return result;
}

/* Before CUDA 11.3 nothing tells which node that is. */
void kernel_node_captured(CUstream stream, const CUDA_KERNEL_NODE_PARAMS *launch,
                          const struct arguments *sent)
{
    const CUgraphNode *last = NULL;
    struct arguments given;
    size_t count = 0;
    int status;

    if (DRIVER(StreamGetCaptureInfo, stream, &status, NULL, NULL, &last, &count) || count != 1)
        return;
    if (!arguments_copy(&given, launch))
        remember(*last, &given, sent);
    arguments_free(&given);
}

/* For a node that was copied or captured unseen. Gives whether any word changed. */
static bool guess_given(struct arguments *arguments)
{
    bool changed = false;

    for (size_t i = 0; i < arguments_words(arguments); i++) {
        uint64_t *word = arguments_word(arguments, i), given = translation_back(*word);
        changed |= given != *word;
        *word = given;
    }
    return changed;
}

/* A node that was destroyed unseen may have left its record to this one. */
static struct node_arguments *kept_if_true(CUgraphNode node, const struct arguments *sent)
{
    struct node_arguments *kept = kept_for(node);

    return kept && arguments_equal(&kept->sent, sent) ? kept : NULL;
}

CUresult kernel_node_restore(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *params)
{
    struct arguments sent, given = {0};

    /* This hands out a handle too, and it may be one that no lookup ever gave. */
    layout_forget(params->func);
    layout_forget(params->kern);
    if (!translation_any() && !kept_for(node))
        return CUDA_SUCCESS;

    CUresult result = arguments_copy(&sent, params);
    struct node_arguments *kept = kept_if_true(node, &sent);
    if (!result && !kept && !(result = arguments_assign(&given, &sent)) && guess_given(&given) &&
        !(kept = keep(node, &given, &sent)))
        result = CUDA_ERROR_OUT_OF_MEMORY;
    if (kept && !arguments_equal(&kept->given, &kept->sent))
        arguments_give(&kept->given, params);
    arguments_free(&given);
    arguments_free(&sent);
    return result;
}

static bool has_calls_of_cuda_12(void)
{
    return driver_function(DRIVER_GraphKernelNodeGetParams_v2) != NULL;
}

CUresult kernel_node_read(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *params)
{
    if (!has_calls_of_cuda_12())
        return DRIVER(GraphKernelNodeGetParams, node, params);

    CUresult result = DRIVER(GraphKernelNodeGetParams_v2, node, params);
    /* Only libraries, which came with those calls, have functions that no lookup gave. */
    if (!result)
        layout_forget(params->func);
    return result;
}

CUresult kernel_node_refresh(CUgraphNode node)
{
    CUgraphNodeParams read = {.type = CU_GRAPH_NODE_TYPE_KERNEL};
    CUDA_KERNEL_NODE_PARAMS *params = &read.kernel;
    struct arguments present, given = {0}, sent = {0};

    if (kernel_node_read(node, params))
        return CUDA_SUCCESS;

    CUresult result = arguments_copy(&present, params);
    const struct node_arguments *kept = kept_if_true(node, &present);

    if (!result && !(result = arguments_assign(&given, kept ? &kept->given : &present)) &&
        !(result = arguments_assign(&sent, &given)) && translate_arguments(&sent, params, true) &&
        !arguments_equal(&sent, &present)) {
        arguments_give(&sent, params);
        result = has_calls_of_cuda_12() ? DRIVER(GraphKernelNodeSetParams_v2, node, params)
                                        : DRIVER(GraphKernelNodeSetParams, node, params);
        if (!result) {
            kept_set(node, node, &read);
            remember(node, &given, &sent);
        }
    }
    arguments_free(&present);
    arguments_free(&given);
    arguments_free(&sent);
    return result;
}
