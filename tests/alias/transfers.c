/* A call that waits until all its bytes have moved still does, from a range that is being swapped.
 */
#include "buffer.h"
#include "pairs.h"

#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#define SIZE MIB
#define PORTION (SIZE / 8)

static uint8_t *range;
static int ends[2];
static struct iovec vectors[3];

static void close_ends(void *unused)
{
    (void)unused;
    close(ends[0]);
    close(ends[1]);
}

static void prepare(bool as_pipe)
{
    range = pages_map(SIZE);
    vectors[0] = (struct iovec){range, 10};
    vectors[1] = (struct iovec){range + 10, SIZE / 2};
    vectors[2] = (struct iovec){range + 10 + SIZE / 2, SIZE / 2 - 10};
    EXPECT_OK(as_pipe ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    test_defer(close_ends, NULL);
}

/* The other end takes a portion after each pair. */
static void expect_all_sent(bool as_pipe, long (*call)(void))
{
    uint8_t *received = pages_map(SIZE);

    prepare(as_pipe);
    pattern_fill(range, SIZE, 1);
    struct caller *caller = caller_start(call);
    for (size_t at = 0; at < SIZE;) {
        if (at % PORTION == 0)
            alias_pair(range, SIZE);
        if (word_load(&caller->done))
            EXPECT_EQ(caller->result, SIZE);
        ssize_t got = read(ends[0], received + at, PORTION - at % PORTION);
        EXPECT_GE(got, 1);
        at += (size_t)got;
    }
    caller_finish(caller, NULL);
    EXPECT_EQ(caller->result, SIZE);
    EXPECT_PATTERN(received, SIZE, 1);
}

static long send_by_write(void)
{
    return write(ends[1], range, SIZE);
}

static long send_by_writev(void)
{
    return writev(ends[1], vectors, COUNT_OF(vectors));
}

static long send_by_sendmsg(void)
{
    return sendmsg(ends[1], &(struct msghdr){.msg_iov = vectors, .msg_iovlen = COUNT_OF(vectors)},
                   0);
}

static long send_by_sendfile(void)
{
    int source = memory_file(SIZE);
    long sent = pwrite(source, range, SIZE, 0) == SIZE ? sendfile(ends[1], source, NULL, SIZE) : -1;
    close(source);
    return sent;
}

TEST(a_write_to_a_pipe_is_whole)
{
    expect_all_sent(true, send_by_write);
}

TEST(a_writev_to_a_pipe_is_whole)
{
    expect_all_sent(true, send_by_writev);
}

TEST(a_sendmsg_is_whole)
{
    expect_all_sent(false, send_by_sendmsg);
}

TEST(a_sendfile_is_whole)
{
    expect_all_sent(false, send_by_sendfile);
}

static void expect_all_received(long (*call)(void))
{
    uint8_t *sent = pages_map(SIZE);

    prepare(false);
    pattern_fill(sent, SIZE, 2);
    struct caller *caller = caller_start(call);
    for (size_t at = 0; at < SIZE; at += PORTION) {
        alias_pair(range, SIZE);
        EXPECT(!word_load(&caller->done));
        EXPECT_EQ(write(ends[1], sent + at, PORTION), PORTION);
    }
    caller_finish(caller, NULL);
    EXPECT_EQ(caller->result, SIZE);
    EXPECT_PATTERN(range, SIZE, 2);
}

static long receive_by_recv(void)
{
    return recv(ends[0], range, SIZE, MSG_WAITALL);
}

static long receive_by_recvmsg(void)
{
    return recvmsg(ends[0], &(struct msghdr){.msg_iov = vectors, .msg_iovlen = COUNT_OF(vectors)},
                   MSG_WAITALL);
}

TEST(a_recv_that_waits_for_all_gets_all)
{
    expect_all_received(receive_by_recv);
}

TEST(a_recvmsg_that_waits_for_all_gets_all)
{
    expect_all_received(receive_by_recvmsg);
}
