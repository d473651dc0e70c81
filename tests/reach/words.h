/* A registered buffer of numbered words, and launches of add_u32 on it in both forms. No lock. */
#ifndef PINSHIM_TEST_REACH_WORDS_H
#define PINSHIM_TEST_REACH_WORDS_H

#include "support/support.h"

/* Large enough, and in enough VMAs, for every Xavier to refuse it too. */
#define WORDS (5 * MIB / sizeof(uint32_t))
/* How many of them a launch changes. */
#define SOME 2000

uint32_t *words_registered(unsigned flags);
/* Numbers and registers memory of the case's own. */
uint32_t *words_register(void *memory, size_t count, unsigned flags);
/* Words [first, first + count) have grown by `added`, and their neighbours have not. */
void words_expect(const uint32_t *words, size_t first, size_t count, uint32_t added);

/* add_u32 in place on SOME words. It points into itself. */
struct addition {
    uint64_t values[4];
    size_t size;
    void *list[4], *extra[5];
    CUDA_KERNEL_NODE_PARAMS params;
};
enum form {
    LIST,
    PACKED,
    FORMS
};
void addition_make(struct addition *addition, enum form form, CUdeviceptr at, uint32_t value);
CUresult addition_launch(const struct addition *addition, const struct client_calls *calls,
                         CUstream stream);

/* WORDS of them at that place, not registered; NULL if it is in use. */
uint32_t *words_at(void *place);

/* As cudaPointerGetAttributes and is_pinned() ask for it. */
CUdeviceptr device_pointer_among_attributes(const void *host);
bool is_copy_only(const void *host);

/* The shim then forgets fill_u32's layout and earlier launches. */
void look_up_fill_again(void);
/* The low half of what a kernel gets when it is given `word`. */
uint32_t low_half_received(uint64_t word);

#endif
