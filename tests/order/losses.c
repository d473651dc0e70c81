/* A kernel's result goes where a driver would put it, and a loss is told without being asked. */
#include "scene.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LOSS "the GPU's writes cannot be delivered"

static uint32_t *queue_held_fill(uint32_t *words, size_t size)
{
    CUstream stream = fixture_stream();
    uint32_t *hold = stream_hold(stream);

    fixture_register(words, size, MAPPED);
    EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, stream, fixture_device_pointer(words),
                            size / 4, 7, 1));
    return hold;
}

static void finish(uint32_t *hold)
{
    word_store(hold, 1);
    EXPECT_OK(cu.CtxSynchronize());
}

TEST(a_consumer_gets_the_result_whatever_became_of_the_producers_mapping)
{
    fixture_kernels();
    require_ptrace();

    long long before = counter("lost_writes");
    for (int replaced = 0; replaced < 2; replaced++) {
        uint8_t *producer = pages_map(MIB), *consumer = pages_map(MIB);
        int file = memory_file(MIB);
        uint8_t *views[] = {producer, consumer};
        for (size_t i = 0; i < COUNT_OF(views); i++)
            EXPECT(mmap(views[i], MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) ==
                   views[i]);
        close(file);

        uint32_t *hold = queue_held_fill((uint32_t *)(producer + 8), MIB - 16);
        if (replaced)
            pages_replace(producer, MIB, PROT_READ | PROT_WRITE);
        else
            EXPECT_OK(mprotect(producer, MIB, PROT_NONE));
        finish(hold);
        EXPECT_EQ(ramp_errors(consumer + 8, MIB - 16, 7), 0);
        for (size_t i = 0; replaced && i < MIB; i++)
            EXPECT_EQ(producer[i], 0);
    }
    EXPECT_EQ(counter("lost_writes"), before);
}

TEST_ALONE(new_memory_at_the_address_stays_clean_and_one_line_tells_of_the_losses)
{
    const size_t size = 2 * page_size();

    fixture_kernels();
    log_capture_begin();
    for (int i = 0; i < 2; i++) {
        uint8_t *pages = pages_map(size);
        uint32_t *hold = queue_held_fill((uint32_t *)pages, size);
        pages_replace(pages, size, PROT_READ | PROT_WRITE);
        finish(hold);
        for (size_t at = 0; at < size; at++)
            EXPECT_EQ(pages[at], 0);
    }

    const char *log = log_capture_end();
    EXPECT_TEXT(log, LOSS);
    EXPECT_NO_TEXT(strstr(log, LOSS) + 1, LOSS);
    EXPECT_GE(counter("lost_writes"), 2);
}

TEST_ALONE(a_page_that_is_writable_again_by_the_wait_loses_nothing)
{
    fixture_kernels();

    uint8_t *page = pages_map(page_size());
    log_capture_begin();

    uint32_t *hold = queue_held_fill((uint32_t *)page, page_size());
    EXPECT_OK(mprotect(page, page_size(), PROT_READ));
    word_store(hold, 1);
    sleep_ns(50 * MILLISECOND);
    EXPECT_OK(mprotect(page, page_size(), PROT_READ | PROT_WRITE));
    finish(hold);
    EXPECT_NO_TEXT(log_capture_end(), LOSS);
    EXPECT_EQ(ramp_errors(page, page_size(), 7), 0);
}
