#include "sample.h"

void sample_each(void (*check)(const struct sample *))
{
    static const size_t sizes[] = {100, 4 * MIB + 1000};
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        size_t size = sizes[i / 2];
        struct sample sample = {pages_map_like_numpy(size + 64) + 32, size,
                                i % 2 ? CU_MEMHOSTREGISTER_DEVICEMAP : 0};
        test_note("%zu bytes, flags %u", size, sample.flags);
        fixture_context();
        check(&sample);
    }
}

void sample_expect_usable(const struct sample *sample)
{
    fixture_register(sample->start, sample->size, sample->flags);
    expect_round_trip(sample->start, sample->size);
    EXPECT_OK(cu.MemHostUnregister(sample->start));
}

uint8_t *page_of(uint8_t *byte)
{
    return byte - (uintptr_t)byte % page_size();
}
