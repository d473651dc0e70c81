/* An alias keeps the nature of the pages that it replaces, or is not made. */
#include "buffer.h"
#include "pairs.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PART (RANGE / 4)

TEST(discarding_gives_zeros_while_registered)
{
    static const uint8_t zeros[PART];
    uint8_t *pages = pages_map(RANGE);

    for (size_t at = 0; at < RANGE; at += PART)
        pattern_fill(pages + at, PART, 1);
    alias_range(pages, RANGE);
    EXPECT_OK(mprotect(pages + 2 * PART, PART, PROT_NONE));
    EXPECT_OK(madvise(pages + PART, 2 * PART - 1, MADV_DONTNEED));
    EXPECT_TEXT(vma_at(pages + 2 * PART).access, "---");
    EXPECT_OK(mprotect(pages + 2 * PART, PART, PROT_READ | PROT_WRITE));
    for (int is_registered = 1; is_registered >= 0; is_registered--) {
        EXPECT_PATTERN(pages, PART, 1);
        EXPECT_BYTES(pages + PART, zeros, PART);
        EXPECT_BYTES(pages + 2 * PART, zeros, PART);
        EXPECT_PATTERN(pages + 3 * PART, PART, 1);
        if (is_registered)
            unalias_range(pages, RANGE);
    }
}

/* The file holds pattern 2. */
static struct buffer aliased_file(void)
{
    struct buffer buffer = {.host = pages_map(RANGE), .size = RANGE, .file = disk_file(RANGE)};

    fixture_kernels();
    pattern_fill(buffer.host, RANGE, 2);
    EXPECT_EQ(pwrite(buffer.file, buffer.host, RANGE, 0), RANGE);
    EXPECT_EQ(
        mmap(buffer.host, RANGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, buffer.file, 0),
        buffer.host);
    alias_range(buffer.host, RANGE);
    buffer_get_device(&buffer);
    return buffer;
}

static void check_and_scribble(void *pages)
{
    EXPECT_PATTERN(pages, RANGE, 3);
    memset(pages, 0, RANGE);
}

TEST(a_private_mapping_of_a_disk_file_is_aliased)
{
    struct buffer buffer = aliased_file();
    uint8_t *contents = pages_map(RANGE);

    buffer_expect_on_gpu(&buffer, 2);
    buffer_fill_by_gpu(&buffer, 3);
    EXPECT_OK(child_finish(child_start(check_and_scribble, buffer.host)));
    unalias_range(buffer.host, RANGE);
    EXPECT_PATTERN(buffer.host, RANGE, 3);
    EXPECT_EQ(pread(buffer.file, contents, RANGE, 0), RANGE);
    EXPECT_PATTERN(contents, RANGE, 2);
    EXPECT_OK(madvise(buffer.host, RANGE, MADV_DONTNEED));
    EXPECT_PATTERN(buffer.host, RANGE, 2);
}

TEST(discarding_shows_the_file_again)
{
    struct buffer buffer = aliased_file();

    memset(buffer.host + PART, 0, PART);
    EXPECT_OK(madvise(buffer.host + PART, PART, MADV_DONTNEED));
    EXPECT_PATTERN(buffer.host, RANGE, 2);
    unalias_range(buffer.host, RANGE);
}

TEST(the_file_may_be_cut_short)
{
    struct buffer buffer = aliased_file();

    EXPECT_OK(ftruncate(buffer.file, PART));
    EXPECT_OK(child_finish(child_start(do_nothing, NULL)));
    unalias_range(buffer.host, RANGE);
    EXPECT_PATTERN(buffer.host, RANGE, 2);
}

TEST(the_log_says_why_executable_memory_is_mirrored)
{
    uint8_t *pages = pages_map(RANGE);

    fixture_context();
    EXPECT_OK(mprotect(pages, RANGE, PROT_READ | PROT_WRITE | PROT_EXEC));
    log_capture_begin();
    fixture_register(pages, RANGE, CU_MEMHOSTREGISTER_DEVICEMAP);
    EXPECT_TEXT(log_capture_end(), "-z noexecstack");
    EXPECT(!is_aliased(pages));
}
