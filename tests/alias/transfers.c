/* A call that waits until all its bytes have moved still does, while they are swapped. */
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
static struct iovec vectors[8];

static void close_ends(void *unused)
{
    (void)unused;
    close(ends[0]);
    close(ends[1]);
}

static void prepare(bool as_pipe)
{
    range = pages_map(SIZE);
    for (size_t i = 0; i < COUNT_OF(vectors); i++)
        vectors[i] =
            (struct iovec){range + i * (SIZE / COUNT_OF(vectors)), SIZE / COUNT_OF(vectors)};
    vectors[0].iov_len -= 10;
    vectors[1] = (struct iovec){range + vectors[0].iov_len, vectors[1].iov_len + 10};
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

static long send_after_a_timed_wait(void)
{
    volatile uint8_t frame[2 * KIB] = {0};
    long sent = send_by_writev();

    for (size_t i = 0; i < sizeof frame; i++)
        sent -= frame[i];
    return sent;
}

/* The first pause finds it with nothing sent, and a later one with vectors to keep. */
TEST(a_writev_that_waits_with_a_timeout_first_is_whole)
{
    uint8_t *received = pages_map(SIZE);
    size_t backlog = 0;

    prepare(false);
    EXPECT_OK(setsockopt(ends[1], SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 100},
                         sizeof(struct timeval)));
    for (ssize_t sent; (sent = send(ends[1], range, PORTION, MSG_DONTWAIT)) > 0;)
        backlog += (size_t)sent;
    struct caller *caller = caller_start(send_after_a_timed_wait);
    alias_pair(range, SIZE);
    EXPECT_EQ(recv(ends[0], received, backlog, MSG_WAITALL), backlog);
    for (size_t at = 0; at < SIZE; at += PORTION) {
        alias_pair(range, SIZE);
        EXPECT_EQ(recv(ends[0], received, PORTION, MSG_WAITALL), PORTION);
    }
    caller_finish(caller, NULL);
    EXPECT_EQ(caller->result, SIZE);
}

static struct iovec many_vectors[1024];

static void send_many_vectors(void)
{
    EXPECT_GE(writev(ends[1], many_vectors, COUNT_OF(many_vectors)), 1);
}

static long send_from_a_small_stack(void)
{
    static uint8_t below_and_stack[64 * KIB];
    const size_t below = sizeof below_and_stack - 12 * KIB;
    uint8_t changed = 0;

    coroutine_run(send_many_vectors, below_and_stack + below, sizeof below_and_stack - below);
    for (size_t i = 0; i < below; i++)
        changed |= below_and_stack[i];
    return changed;
}

TEST(a_writev_of_many_vectors_writes_nothing_below_a_small_stack)
{
    prepare(true);
    for (size_t i = 0; i < COUNT_OF(many_vectors); i++)
        many_vectors[i] = (struct iovec){range + i * KIB, KIB};
    struct caller *caller = caller_start(send_from_a_small_stack);
    caller_finish(caller, pages_map(RANGE));
    EXPECT_EQ(caller->result, 0);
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

enum {
    PARTS = 4
};

/* The other end sends one byte after each pair. */
static void expect_all_parts(long (*call)(void))
{
    struct caller *caller = caller_start(call);

    for (int part = 0; part < PARTS; part++) {
        alias_pair(range, SIZE);
        EXPECT(!word_load(&caller->done));
        EXPECT_EQ(write(ends[1], "x", 1), 1);
    }
    caller_finish(caller, NULL);
    EXPECT_EQ(caller->result, PARTS);
}

static long receive_by_read(void)
{
    return read(ends[0], range, SIZE);
}

TEST(a_read_gets_a_sockets_low_water_mark)
{
    prepare(false);
    EXPECT_OK(setsockopt(ends[0], SOL_SOCKET, SO_RCVLOWAT, &(int){PARTS}, sizeof(int)));
    expect_all_parts(receive_by_read);
}

TEST(a_read_gets_a_serial_lines_whole_frame)
{
    range = pages_map(SIZE);
    serial_line_open(ends, PARTS, 0);
    test_defer(close_ends, NULL);
    expect_all_parts(receive_by_read);
}

static long receive_by_recvmmsg(void)
{
    struct mmsghdr messages[PARTS];

    for (size_t i = 0; i < PARTS; i++)
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &vectors[i], .msg_iovlen = 1}};
    long received = recvmmsg(ends[0], messages, PARTS, 0, NULL);
    return messages[PARTS - 1].msg_len == 1 ? received : -1;
}

TEST(a_recvmmsg_gets_every_message)
{
    prepare(false);
    close_ends(NULL);
    EXPECT_OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    expect_all_parts(receive_by_recvmmsg);
}

static long copy_a_file(void)
{
    const size_t size = 32 * MIB;
    int from = memory_file(size), to = memory_file(0);
    long copied = sendfile(to, from, NULL, size);

    close(from);
    close(to);
    return copied == (long)size;
}

TEST(a_sendfile_to_a_file_is_whole)
{
    struct caller *caller = caller_start_running(copy_a_file);

    caller_finish(caller, pages_map(RANGE));
    EXPECT_EQ(caller->result, true);
}
