/* Runs a case on ranges of each shape that the strategies treat differently. No locks. */
#ifndef PINSHIM_TEST_SAMPLE_H
#define PINSHIM_TEST_SAMPLE_H

#include "support/support.h"

/* Not yet registered. It is unaligned, with at least 16 ordinary bytes on either side. */
struct sample {
    uint8_t *start;
    size_t size;
    unsigned flags;
};

/* A few bytes, and more than any Xavier takes; each without and with DEVICEMAP. */
void sample_each(void (*check)(const struct sample *));

#define SAMPLE_TEST(name)                            \
    static void check_##name(const struct sample *); \
    TEST(name)                                       \
    {                                                \
        sample_each(check_##name);                   \
    }                                                \
    static void check_##name(const struct sample *sample)

/* Registers it, copies both ways and unregisters it. */
void sample_expect_usable(const struct sample *sample);

uint8_t *page_of(uint8_t *byte);

#endif
