/*
 * Decides whether a word of a kernel's arguments, whose value lies in a registered range, is an
 * address or a number. A number that is taken for an address gives a wrong result and no error, and
 * an address that is taken for a number gives a fault, so a word is a number unless something
 * speaks for it. docs/host-pointers.md has the rules. No lock: what it learns is kept with the
 * kernel, in atomic bits.
 */
#ifndef PINSHIM_ARGUMENTS_JUDGE_H
#define PINSHIM_ARGUMENTS_JUDGE_H

#include "shim/arguments/arguments.h"
#include "shim/registry/translation.h"

/* No memory lies below this, and most sizes and counts do. */
#define LOWEST_ADDRESS 4096

/* The range that a word lies in, or else ends at, unless other memory of the GPU's starts there. */
static inline bool judge_find_range(uint64_t word, struct translation *range)
{
    return translation_find(word, range) && (word != range->end || !translation_end_is_taken(word));
}

/* A word's bit in its kernel's record; 0 if it lies too far back to have one. */
static inline uint64_t word_bit(size_t index)
{
    return index < 64 ? 1ULL << index : 0;
}

/* The arguments must still be as the program gave them. `layout` may be NULL. */
bool judge_is_address(const struct arguments *given, const struct layout *layout, size_t index,
                      const struct translation *range);
/* Learns from the words that lie in no range, whose bits are `others`. */
void judge_learn(const struct arguments *copy, uint64_t others, bool for_graph);

#endif
