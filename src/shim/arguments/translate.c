#include "shim/arguments/translate.h"

#include "report/report.h"
#include "shim/registry/registry.h"
#include "shim/registry/translation.h"
#include "util/log.h"

/* Sizes and counts lie below this, and so do the heap and the data of a program that is no PIE. */
#define LOWEST_CERTAIN_ADDRESS (1ULL << 32)

struct scan {
    const CUDA_KERNEL_NODE_PARAMS *launch;
    const struct layout *layout;
    unsigned parameter;          /* the first that does not end before the word at hand */
    struct translation previous; /* of the last word that changed */
};

/* Two 32-bit numbers side by side are no address. Only this needs a packed buffer's layout. */
static bool is_within_one_parameter(struct scan *scan, size_t offset)
{
    if (!scan->layout && !(scan->layout = layout_of(scan->launch)))
        return true;
    for (; scan->parameter < scan->layout->count; scan->parameter++) {
        struct parameter parameter = scan->layout->parameters[scan->parameter];
        if (parameter.offset + parameter.size >= offset + sizeof(uint64_t))
            return parameter.offset <= offset;
    }
    return false;
}

/* A wrong guess would change a number with no error, where leaving an address gives a fault. */
static bool may_be_a_number(uintptr_t word, const struct translation *range)
{
    if (word >= LOWEST_CERTAIN_ADDRESS || word == range->host || word == range->end ||
        settings()->host_pointers == HOST_POINTERS_ALWAYS)
        return false;
    LOG_ONCE(LOG_WARN,
             "a kernel's argument %#zx lies inside a registered range, but is so low that it may "
             "be a number, and was left unchanged (--host-pointers always translates it)",
             (size_t)word);
    return true;
}

/*
 * Other memory that starts where a range ends has the first claim to that address. But a program
 * that has just given the range's host address is not likely to give a device pointer next.
 */
static bool is_other_memory(const struct scan *scan, const struct translation *range)
{
    if (scan->previous.host == range->host && table_peek(range->end).by_device)
        return false;
    return translation_end_is_taken(range->end);
}

static void warn_if_also_an_end(const struct scan *scan, const struct translation *range)
{
    const struct translation *before = &scan->previous;

    if (before->end == range->host &&
        before->device + (before->end - before->host) != range->device)
        LOG_ONCE(LOG_WARN,
                 "a kernel's argument %#zx is the end of one registered range and the start of "
                 "the next, and was taken for the start (register the two as one)",
                 (size_t)range->host);
}

/* Whether the word is a host address of a range, which is then `scan->previous`. */
static bool find_range(struct scan *scan, size_t offset, uint64_t word, bool for_graph)
{
    struct translation range;

    if (!translation_find(word, &range) || !is_within_one_parameter(scan, offset) ||
        may_be_a_number(word, &range) || (word == range.end && is_other_memory(scan, &range)))
        return false;
    /* The launch is not failed for this: the word may be padding, or one that is never followed. */
    if (!range.device && registry_device_pointer(range.host, &range.device)) {
        LOG_ONCE(LOG_WARN,
                 "a kernel's argument %#zx lies in a range that has no device pointer, and was "
                 "left unchanged: the kernel will fault if it follows it",
                 (size_t)word);
        return false;
    }
    if (word == range.host)
        warn_if_also_an_end(scan, &range);
    if (for_graph)
        translation_note_in_graph(&range);
    scan->previous = range;
    return true;
}

static bool translate_word(struct scan *scan, size_t offset, uint64_t *word, bool for_graph)
{
    const struct translation *range = &scan->previous;
    /* Several pointers into one buffer are common, and need one search. */
    bool is_same = *word >= LOWEST_CERTAIN_ADDRESS && *word >= range->host && *word < range->end;

    if (is_same ? !is_within_one_parameter(scan, offset)
                : !find_range(scan, offset, *word, for_graph))
        return false;
    *word = range->device + (*word - range->host);
    return true;
}

bool translate_arguments(struct arguments *copy, const CUDA_KERNEL_NODE_PARAMS *launch,
                         bool for_graph)
{
    struct scan scan = {launch, copy->layout, 0, {0}};
    struct translation_bounds bounds = translation_bounds();
    bool changed = false;

    for (size_t i = 0; i < arguments_words(copy); i++) {
        uint64_t *word = arguments_word(copy, i);
        if (*word - bounds.lowest <= bounds.highest - bounds.lowest)
            changed |= translate_word(&scan, i * sizeof *word, word, for_graph);
    }
    return changed;
}

CUresult translate_launch(CUDA_KERNEL_NODE_PARAMS *launch, struct arguments *copy, bool for_graph)
{
    CUresult result = arguments_copy(copy, launch);

    if (translate_arguments(copy, launch, for_graph)) {
        arguments_give(copy, launch);
        report_count(COUNT_translated_launches, 1);
    }
    return result;
}
