/*
 * Which way a range is backed, and what that costs in memory. PINSHIM_TEST_DECISION holds what
 * the log must say, which also proves that each setup of this suite tests what it is named for.
 */
#include "process.h"
#include "work.h"

#include <stdlib.h>
#include <string.h>

#define LARGE (32 * MIB)

static const char *decision(void)
{
    const char *text = getenv("PINSHIM_TEST_DECISION");
    if (!text || !shim_is_loaded())
        test_skip("needs the shim and PINSHIM_TEST_DECISION");
    return text;
}

static bool expects_alias(void)
{
    return strstr(decision(), "aliased by") != NULL;
}

static void check_decision(struct buffer *buffer)
{
    const char *expected = decision();
    log_capture_begin();
    buffer_register(buffer,
                    setting_is("PINSHIM_STRATEGY", "pageable") || strstr(expected, "chunked")
                        ? 0
                        : CU_MEMHOSTREGISTER_DEVICEMAP);
    const char *log = log_capture_end();
    EXPECT_TEXT(log, expected);
    if (!expects_alias())
        EXPECT_NO_TEXT(log, "aliased by");
    if (strstr(log, ": mapped"))
        EXPECT_TEXT(vma_at(buffer->host + buffer->size / 2).access,
                    expects_alias() ? "rw-s" : "rw-p");
}

TEST(the_log_names_the_strategy_and_route)
{
    fixture_context();
    struct buffer buffer = buffer_create(SHAPE_RAGGED);
    if (strstr(decision(), "merged") &&
        vma_at(buffer.host).end >= (uintptr_t)buffer.host + buffer.size)
        test_skip("this kernel keeps no huge-page advice, so there is nothing to merge");
    check_decision(&buffer);
}

/* A mirror would need a call or a sweep between each kernel's end and the host's read. */
static void check_same_bytes(struct buffer *buffer)
{
    if (!expects_alias())
        test_skip("nothing is aliased here");
    uint32_t *finished = work_pinned_word();
    for (uint32_t round = 1; round <= 8; round++) {
        work_ramp(buffer, NULL, round);
        EXPECT_OK(kernel_launch(fixture_kernels()->count_u32, NULL, client_address(finished), round,
                                round, 0));
        EXPECT(word_await(finished, round));
        EXPECT_EQ(ramp_errors(buffer->host, buffer->size, round), 0);
    }
}

TEST(an_alias_is_one_set_of_bytes)
{
    for_each_registered(SHAPE_ALIGNED, CU_MEMHOSTREGISTER_DEVICEMAP, check_same_bytes);
}

static struct {
    pthread_t thread;
    uint32_t stop;
    size_t peak;
} sampler;

static void *sample(void *unused)
{
    do {
        size_t now = resident_bytes();
        sampler.peak = now > sampler.peak ? now : sampler.peak;
    } while (!word_load(&sampler.stop));
    return unused;
}

static size_t peak_during(CUresult (*call)(void *), void *host)
{
    sampler.peak = 0;
    word_store(&sampler.stop, false);
    sampler.thread = thread_start(sample, NULL);
    CUresult result = call(host);
    word_store(&sampler.stop, true);
    pthread_join(sampler.thread, NULL);
    EXPECT_OK(result);
    return sampler.peak;
}

static CUresult register_large(void *host)
{
    return cu.MemHostRegister(host, LARGE, CU_MEMHOSTREGISTER_DEVICEMAP);
}

TEST(an_alias_holds_no_second_copy)
{
#ifdef __SANITIZE_THREAD__
    test_skip("the sanitizer's shadow of each mapping would be counted");
#endif
    if (!expects_alias())
        test_skip("nothing is aliased here");
    fixture_kernels();
    uint8_t *host = pages_map(LARGE + page_size()) + 1000;
    pattern_fill(host, LARGE, 1);

    size_t before = resident_bytes();
    EXPECT_LE(peak_during(register_large, host), before + LARGE + 8 * MIB);
    EXPECT_PATTERN(host, LARGE, 1);
    EXPECT_LE(resident_bytes(), before + LARGE / 8);

    before = resident_bytes();
    EXPECT_LE(peak_during(cu.MemHostUnregister, host), before + LARGE + 8 * MIB);
    EXPECT_PATTERN(host, LARGE, 1);
}

TEST(small_ranges_share_pinned_blocks)
{
    enum {
        COUNT = 300,
        SIZE = 96
    };
    fixture_kernels();
    uint8_t *bytes = pages_map((size_t)COUNT * SIZE);
    long long before = sim_is_present() ? sim_count("cuMemHostAlloc") : 0;
    for (size_t i = 0; i < COUNT; i++)
        fixture_register(bytes + i * SIZE, SIZE, CU_MEMHOSTREGISTER_DEVICEMAP);
    for (size_t i = 0; i < COUNT; i++)
        EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, NULL,
                                fixture_device_pointer(bytes + i * SIZE), SIZE / 4, i * SIZE / 4,
                                1));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_EQ(ramp_errors(bytes, (size_t)COUNT * SIZE, 0), 0);
    if (sim_is_present())
        EXPECT_LE(sim_count("cuMemHostAlloc") - before, COUNT / 30);
}
