#include "shim/arguments/judge.h"

#include "os/pages.h"
#include "shim/arguments/explain.h"

/* Sizes and counts lie below this, and so do the heap and the data of a program that is no PIE. */
#define LOW_ADDRESSES_END (1ULL << 32)
/*
 * JetPack 4's addresses lie below this, among timestamps in nanoseconds and pairs of small 32-bit
 * values. Those of later kernels lie near 2^48, where a number is hardly ever found by chance.
 */
#define HIGH_ADDRESSES (1ULL << 40)
/* PyTorch's structures of this size have unused fields, which hold what was on the stack before. */
#define LARGE_STRUCTURE 256

#define BECAUSE(reason) reason " (--host-pointers always translates it)"

/* One just past the end counts, for pairs of begin and end. */
static bool is_gpu_address(uint64_t word)
{
    return word > LOWEST_ADDRESS &&
           (table_peek(word).by_device || driver_pointer_facts(word).type ||
            driver_pointer_facts(word - 1).type);
}

/*
 * Whether the program seems to reach the range by its host address. One that has copied it, or was
 * told its device address, has another way, and may pass even its start as a number, to rebase
 * stored pointers by. Every is_pinned() is offered the host address, and leaves it on the stack.
 */
static bool seems_meant(uint64_t word, const struct translation *range, bool among_leftovers)
{
    bool is_offered = (range->traits & TRAIT_OFFERED) && !among_leftovers;
    bool has_another_way = range->traits & (TRAIT_TOLD | (is_offered ? 0 : TRAIT_COPIED));

    return (range->traits & TRAIT_GIVEN) ||
           (!has_another_way && (word == range->host || word >= HIGH_ADDRESSES));
}

/* How many ranges the launch seems to reach that way: 0, 1, or 2 for more. */
static unsigned count_meant_ranges(const struct arguments *given, bool among_leftovers)
{
    struct translation range;
    uintptr_t first = 0;

    for (size_t i = 0; i < arguments_words(given); i++) {
        uint64_t word = *arguments_word(given, i);
        if ((given->kernel->numbers & word_bit(i)) || !judge_find_range(word, &range) ||
            !seems_meant(word, &range, among_leftovers))
            continue;
        if (first && first != range.host)
            return 2;
        first = range.host;
    }
    return first != 0;
}

/* It starts where it found one last: asking the driver about a large structure takes many
 * microseconds. */
static bool has_device_pointer(const struct arguments *given)
{
    size_t count = arguments_words(given), first = given->kernel->device_word;
    struct translation range;

    for (size_t i = first; i < first + count; i++) {
        uint64_t word = *arguments_word(given, i % count);
        if (!judge_find_range(word, &range) && is_gpu_address(word)) {
            given->kernel->device_word = (unsigned)(i % count);
            return true;
        }
    }
    return false;
}

static bool has_device_pointer_of(const struct arguments *given, const struct translation *range)
{
    for (size_t i = 0; (range->traits & TRAIT_TOLD) && i < arguments_words(given); i++)
        if (*arguments_word(given, i) - range->device < range->end - range->host)
            return range->device != 0;
    return false;
}

/* NULL if it is an address. `size` is that of its parameter, or 0 if that is unknown. */
static const char *why_number(const struct arguments *given, size_t index, size_t size,
                              bool is_pointer, const struct translation *range)
{
    uint64_t word = *arguments_word(given, index);
    bool is_edge = word == range->host || word == range->end;
    bool is_given = range->traits & TRAIT_GIVEN, is_large = size >= LARGE_STRUCTURE;

    /* A field of a large structure may have been unused before. */
    if (!is_pointer && (given->kernel->numbers & word_bit(index)) &&
        !(is_large && is_given && word == range->host))
        return BECAUSE("the kernel was given numbers in that place before");
    if (!is_edge && !size)
        return BECAUSE("it may be two 32-bit parameters");
    if (!is_edge && !is_pointer && word < LOW_ADDRESSES_END)
        return BECAUSE("it is so low that it may be a size");
    if (has_device_pointer_of(given, range))
        return BECAUSE("the kernel gets that range's device pointer too");

    /* One word that may be a leftover is too little to promote a range on. */
    unsigned needed = is_large && (range->traits & TRAIT_COPY_ONLY) ? 2 : 1;
    /* With no device pointer, a kernel has nothing else to work on. */
    if (is_pointer || is_given || count_meant_ranges(given, is_large) >= needed ||
        !has_device_pointer(given))
        return NULL;
    return needed > 1 ? BECAUSE("it may be left over in an unused field")
                      : BECAUSE("it may be a number, beside the kernel's device pointers");
}

static void mark_as_number(struct kernel *kernel, uint64_t bit)
{
    kernel->numbers |= bit;
    kernel->host_addresses &= ~bit;
}

bool judge_is_address(const struct arguments *given, const struct layout *layout, size_t index,
                      const struct translation *range)
{
    struct kernel *kernel = given->kernel;
    const struct types *types = &kernel->name.types;
    const struct parameter *parameter = layout ? layout_find_word(layout, index) : NULL;
    uint64_t word = *arguments_word(given, index), type_bit = 0;
    const char *why = NULL;

    if (layout && !parameter)
        return false;
    if (parameter && parameter->size == sizeof word && types->count == layout->count)
        type_bit = word_bit((size_t)(parameter - layout->parameters));
    if (range->traits & TRAIT_EAGER)
        why = NULL;
    else if (traits_spare_kernels(range->traits))
        why = BECAUSE("the program asked for that range's device pointer");
    else if (types->numbers & type_bit)
        why = BECAUSE("that parameter is declared as a number");
    else
        why = why_number(given, index, parameter ? parameter->size : 0, types->pointers & type_bit,
                         range);

    if (!why) {
        kernel->host_addresses |= word_bit(index);
        return true;
    }
    /* If the kernel does not fault, it was a number, and must stay one on its way through the
     * range. */
    if (word >= LOW_ADDRESSES_END)
        mark_as_number(kernel, word_bit(index));
    explain_word_left(kernel, word, why);
    return false;
}

void judge_learn(const struct arguments *copy, uint64_t others, bool for_graph)
{
    struct kernel *kernel = copy->kernel;
    unsigned launches = atomic_load_explicit(&kernel->launches, memory_order_relaxed);

    /* A number may have passed for a device address. Asking at every launch would cost too much. */
    atomic_store_explicit(&kernel->launches, launches + 1, memory_order_relaxed);
    if (!(launches & (launches + 1)))
        kernel->checked = 0;
    for (others &= ~(kernel->numbers | kernel->checked); others; others &= others - 1) {
        size_t index = (size_t)__builtin_ctzll(others);
        uint64_t word = *arguments_word(copy, index);
        /* A graph's node may be made before its range is registered. */
        if (is_gpu_address(word) || (for_graph && word + 1 && pages_are_mapped(word, word + 1)))
            kernel->checked |= word_bit(index);
        else
            mark_as_number(kernel, word_bit(index));
    }
}
