#include "shim/arguments/translate.h"

#include "report/report.h"
#include "shim/arguments/explain.h"
#include "shim/arguments/judge.h"
#include "shim/registry/registry.h"

struct scan {
    struct arguments *copy;
    const CUDA_KERNEL_NODE_PARAMS *launch;
    bool for_graph;
    struct translation previous; /* of the last word that changed */
    size_t previous_index;
};

/* A packed buffer's layout is learnt only when it is needed. */
static const struct layout *layout_of(const struct arguments *copy,
                                      const CUDA_KERNEL_NODE_PARAMS *launch)
{
    return copy->layout ? copy->layout : kernel_layout(copy->kernel, launch);
}

/* Where two ranges meet on the host but not on the device, a structure likely has begin and end. */
static bool is_end_of_previous(const struct scan *scan, size_t index,
                               const struct translation *range)
{
    const struct translation *before = &scan->previous;

    if (*arguments_word(scan->copy, index) != before->end ||
        before->device + (before->end - before->host) == range->device)
        return false;

    const struct layout *layout = layout_of(scan->copy, scan->launch);
    return layout && index == scan->previous_index + 1 &&
           layout_find_word(layout, index) == layout_find_word(layout, index - 1);
}

/* Makes `scan->previous` the range of a word that is an address, if it has one. */
static bool take_range(struct scan *scan, size_t index)
{
    uint64_t word = *arguments_word(scan->copy, index);
    struct translation range;

    /* A launch that has just given a range's host address is not likely to give a device pointer.
     */
    if (!judge_find_range(word, &range))
        return word == scan->previous.end && table_peek(word).by_device;
    /* The launch is not failed for this: the word may be padding, or one that is never followed. */
    if (!range.device && (registry_promote(range.host, NEED_KERNEL) ||
                          registry_device_pointer(range.host, &range.device))) {
        explain_word_left(scan->copy->kernel, word,
                          "that range has no device pointer (--log error says why)");
        return false;
    }
    if (word == range.host && is_end_of_previous(scan, index, &range))
        return true;
    if (!(range.traits & TRAIT_GIVEN))
        translation_note(range.host, TRAIT_GIVEN);
    if (scan->for_graph)
        translation_note_in_graph(&range);
    scan->previous = range;
    return true;
}

static bool translate_word(struct scan *scan, size_t index)
{
    const struct translation *range = &scan->previous;
    uint64_t *word = arguments_word(scan->copy, index);

    /* Several pointers into one buffer are common, and need one search. */
    if (*word - range->host >= range->end - range->host && !take_range(scan, index))
        return false;
    *word = range->device + (*word - range->host);
    scan->previous_index = index;
    return true;
}

/* All words are judged before any is changed, since each is judged by the others. */
bool translate_arguments(struct arguments *copy, const CUDA_KERNEL_NODE_PARAMS *launch,
                         bool for_graph)
{
    if (!copy->size)
        return false;

    struct scan scan = {.copy = copy, .launch = launch, .for_graph = for_graph};
    struct translation_bounds bounds = translation_bounds();
    uint64_t known = copy->kernel->host_addresses, others = 0;
    uint16_t addresses[arguments_words(copy) + 1];
    size_t count = 0;
    bool changed = false;

    for (size_t i = 0; i < arguments_words(copy); i++) {
        uint64_t word = *arguments_word(copy, i);
        bool is_near = word - bounds.lowest <= bounds.highest - bounds.lowest;
        struct translation range;
        bool is_address = is_near && (known & word_bit(i));
        if (!is_address && !(is_near && translation_find(word, &range)))
            others |= word ? word_bit(i) : 0;
        else if (!is_address && word == range.end && translation_end_is_taken(word))
            is_address = count != 0; /* take_range decides */
        else if (!is_address)
            is_address = judge_is_address(copy, layout_of(copy, launch), i, &range);
        if (is_address)
            addresses[count++] = (uint16_t)i;
    }
    for (size_t i = 0; i < count; i++)
        changed |= translate_word(&scan, addresses[i]);
    judge_learn(copy, others, for_graph);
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

/* False if the list is full. */
static bool name_range_at(uintptr_t address, struct named_ranges *named)
{
    size_t offset;
    struct range *range = table_use(address, &offset, false);

    if (!range)
        return true;

    struct host_span span = {range->host, range->host + range->size};
    table_unuse(range);
    for (size_t i = 0; i < named->count; i++)
        if (named->spans[i].start == span.start)
            return true;
    if (named->count == COUNT_OF(named->spans))
        return false;
    named->spans[named->count++] = span;
    return true;
}

bool translate_name_ranges(const struct arguments *copy, const CUDA_KERNEL_NODE_PARAMS *launch,
                           struct named_ranges *named)
{
    const struct layout *layout = copy->kernel ? layout_of(copy, launch) : NULL;
    bool is_known = layout && (copy->size || !layout->count);

    named->count = 0;
    for (size_t i = 0; is_known && i < arguments_words(copy); i++) {
        uint64_t word = *arguments_word(copy, i);
        /* A kernel may work backwards from a range's end. */
        if (word > LOWEST_ADDRESS)
            is_known = name_range_at(table_peek(word).what ? word : word - 1, named);
    }
    return is_known;
}
