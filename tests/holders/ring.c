/* Reads of a file into an io_uring's fixed buffer. */
#include <linux/io_uring.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "holder.h"

const char holder_name[] = "io_uring";
const bool holder_tells_addresses = true;

static struct io_uring_params layout;
static int ring = -1;
static FILE *source;
static uint8_t *queues;
static struct io_uring_sqe *request;
static bool has_buffer;

static void *map_part(off_t part)
{
    void *pages = mmap(NULL, page_size(), PROT_READ | PROT_WRITE, MAP_SHARED, ring, part);
    EXPECT(pages != MAP_FAILED);
    return pages;
}

static unsigned *counter(unsigned offset)
{
    return (unsigned *)(queues + offset);
}

void holder_open(void)
{
    static uint8_t contents[HELD_SIZE];

    layout = (struct io_uring_params){0};
    ring = (int)syscall(__NR_io_uring_setup, 1, &layout);
    if (ring < 0)
        test_skip("this system has no io_uring");
    queues = map_part(IORING_OFF_SQ_RING);
    request = map_part(IORING_OFF_SQES);
    source = tmpfile();
    EXPECT(source);
    pattern_fill(contents, HELD_SIZE, 1);
    EXPECT_EQ(write(fileno(source), contents, HELD_SIZE), HELD_SIZE);
}

void holder_start(uint8_t *buffer)
{
    static uint8_t other[64];
    struct iovec buffers[] = {{other, sizeof other}, {buffer, HELD_SIZE}};

    if (!has_buffer)
        EXPECT_OK(syscall(__NR_io_uring_register, ring, IORING_REGISTER_BUFFERS, buffers, 2));
    has_buffer = true;
    *request = (struct io_uring_sqe){.opcode = IORING_OP_READ_FIXED,
                                     .fd = fileno(source),
                                     .addr = (uintptr_t)buffer,
                                     .len = HELD_SIZE,
                                     .buf_index = 1};
    ++*counter(layout.sq_off.tail);
}

/* Submits only now, so that the bytes arrive after whatever the case did in between. */
size_t holder_finish(void)
{
    const struct io_uring_cqe *results = (const void *)(queues + layout.cq_off.cqes);

    EXPECT_EQ(syscall(__NR_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0), 1);
    EXPECT_EQ(results[(*counter(layout.cq_off.head))++ % layout.cq_entries].res, HELD_SIZE);
    return HELD_SIZE;
}

void holder_close(void)
{
    if (ring < 0)
        return;
    /* Closing alone would let go some time later. */
    syscall(__NR_io_uring_register, ring, IORING_UNREGISTER_BUFFERS, NULL, 0);
    munmap(queues, page_size());
    munmap(request, page_size());
    (void)fclose(source);
    close(ring);
    ring = -1;
    has_buffer = false;
}
