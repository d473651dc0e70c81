/* The helper is killed before or after each of its calls in turn, and no byte is lost. */
#include "imports.h"
#include "pairs.h"
#include "writer.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PART (RANGE / 4)

static pid_t program;
static volatile long steps_left;
static volatile bool was_killed;

static void step(void)
{
    if (syscall(SYS_getpid) == program || --steps_left)
        return;
    was_killed = true;
    syscall(SYS_kill, syscall(SYS_getpid), SIGKILL);
}

/* Both of our processors pass these calls' arguments in registers, whatever their number. */
#define WRAPPED(X) X(mremap) X(mmap64) X(munmap) X(mprotect) X(memcpy) X(close)
#define WRAP(name)                                                            \
    static long (*next_##name)(long, long, long, long, long, long);           \
    static long deadly_##name(long a, long b, long c, long d, long e, long f) \
    {                                                                         \
        step();                                                               \
        long result = next_##name(a, b, c, d, e, f);                          \
        step();                                                               \
        return result;                                                        \
    }
WRAPPED(WRAP)

/* On Arm, each line of the list of mappings has a short copy too, and the list grows with the case.
 */
static long memcpy_of_pages(long to, long from, long size, long d, long e, long f)
{
    return ((size_t)size < page_size() ? next_memcpy : deadly_memcpy)(to, from, size, d, e, f);
}

/* Gives the other thread time to meet the hole. */
static long slow_mremap(long from, long old_size, long size, long flags, long to, long unused)
{
    if (was_killed && (flags & MREMAP_FIXED) && syscall(SYS_getpid) == program)
        sleep_ns(20 * MILLISECOND);
    return deadly_mremap(from, old_size, size, flags, to, unused);
}

static void prepare(void)
{
    alias_pair(pages_map(RANGE), RANGE);
    fixture_kernels();
    program = getpid();
#define REDIRECT(name) next_##name = import_redirect(#name, deadly_##name);
    WRAPPED(REDIRECT)
    EXPECT(import_redirect("mremap", slow_mremap));
    if (next_memcpy)
        import_redirect("memcpy", memcpy_of_pages);
}

static void arm(long nth)
{
    test_note("step %ld", nth);
    was_killed = false;
    steps_left = nth;
}

/* Two mappings. Another thread writes to the first half, and the rest holds a pattern. */
static struct buffer make_buffer(struct writer **writer)
{
    struct buffer buffer = {.host = pages_map(RANGE), .size = RANGE};

    EXPECT_OK(madvise(buffer.host + PART, 3 * PART, MADV_DONTDUMP));
    pattern_fill(buffer.host + 2 * PART, 2 * PART, 1);
    *writer =
        writer_start(&(struct buffer){.pages = buffer.host, .pages_size = 2 * PART}, WRITER_PLAIN);
    return buffer;
}

static void check(struct buffer *buffer, struct writer *writer)
{
    writer_finish(writer);
    EXPECT_PATTERN(buffer->host + 2 * PART, 2 * PART, 1);
    expect_ordinary(buffer->host, RANGE, "rw-p");
}

TEST_ALONE(while_pages_are_swapped_in)
{
    long nth = 0;

    prepare();
    do {
        struct writer *writer;
        struct buffer buffer = make_buffer(&writer);

        arm(++nth);
        buffer_register(&buffer, CU_MEMHOSTREGISTER_DEVICEMAP);
        steps_left = 0;
        buffer_expect_on_gpu(&(struct buffer){.size = 2 * PART, .device = buffer.device + 2 * PART},
                             1);
        buffer_unregister(&buffer);
        check(&buffer, writer);
    } while (was_killed);
    EXPECT_GE(nth, 8);
}

TEST_ALONE(while_pages_are_swapped_out)
{
    long nth = 0;

    prepare();
    do {
        struct writer *writer;
        struct buffer buffer = make_buffer(&writer);
        uint8_t *hidden = buffer.host + 3 * PART;

        alias_range(buffer.host, RANGE);
        EXPECT_OK(mprotect(hidden, PART, PROT_NONE));
        arm(++nth);
        buffer_unregister(&buffer);
        steps_left = 0;
        EXPECT_TEXT(vma_at(hidden).access, "---p");
        EXPECT_OK(mprotect(hidden, PART, PROT_READ | PROT_WRITE));
        check(&buffer, writer);
    } while (was_killed);
    EXPECT_GE(nth, 8);
}
