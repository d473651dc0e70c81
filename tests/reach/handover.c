/* Two processes hand over frames in shared memory by an interprocess event alone. */
#include "support/support.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    WORDS = 64 * 1024,
    FRAMES = 12,
    DELAY_NS = 3000000
};

struct peer {
    uint32_t *frame;
    CUdeviceptr on_device, scratch;
    CUstream stream;
    CUevent written;
    int socket;
};

static void tell(const struct peer *peer, const void *bytes, size_t size)
{
    EXPECT_EQ(send(peer->socket, bytes, size, MSG_NOSIGNAL), size);
}

static void hear(const struct peer *peer, void *bytes, size_t size)
{
    EXPECT_EQ(recv(peer->socket, bytes, size, MSG_WAITALL), size);
}

static void start(struct peer *peer)
{
    fixture_kernels();
    fixture_register(peer->frame, WORDS * sizeof *peer->frame, CU_MEMHOSTREGISTER_DEVICEMAP);
    peer->on_device = fixture_device_pointer(peer->frame);
    peer->scratch = fixture_device_memory(WORDS * sizeof *peer->frame);
    peer->stream = fixture_stream();
}

static void write_frames(struct peer *peer)
{
    CUipcEventHandle handle;

    start(peer);
    EXPECT_OK(cu.EventCreate(&peer->written, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
    EXPECT_OK(cu.IpcGetEventHandle(&handle, peer->written));
    tell(peer, &handle, sizeof handle);
    for (uint32_t number = 1, read; number <= FRAMES; number++) {
        /* Late, so that the reader has queued its own work before the frame is there. */
        EXPECT_OK(kernel_launch(fixture_kernels()->count_u32, peer->stream, peer->scratch, 1, 2,
                                DELAY_NS));
        EXPECT_OK(kernel_launch(fixture_kernels()->fill_u32, peer->stream, peer->on_device, WORDS,
                                number, 0));
        EXPECT_OK(cu.EventRecord(peer->written, peer->stream));
        tell(peer, &number, sizeof number);
        hear(peer, &read, sizeof read);
    }
}

typedef const uint32_t *read_fn(const struct peer *peer);

static const uint32_t *by_a_kernel(const struct peer *peer)
{
    static uint32_t copy[WORDS];

    EXPECT_OK(cu.StreamWaitEvent(peer->stream, peer->written, 0));
    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, peer->stream, peer->scratch,
                            peer->on_device, WORDS, 0));
    EXPECT_OK(cu.StreamSynchronize(peer->stream));
    EXPECT_OK(cu.MemcpyDtoH(copy, peer->scratch, sizeof copy));
    return copy;
}

static const uint32_t *by_a_copy(const struct peer *peer)
{
    static uint32_t copy[WORDS];

    EXPECT_OK(cu.StreamWaitEvent(peer->stream, peer->written, 0));
    EXPECT_OK(cu.MemcpyHtoDAsync(peer->scratch, peer->frame, sizeof copy, peer->stream));
    EXPECT_OK(cu.StreamSynchronize(peer->stream));
    EXPECT_OK(cu.MemcpyDtoH(copy, peer->scratch, sizeof copy));
    return copy;
}

static const uint32_t *by_the_host(const struct peer *peer)
{
    EXPECT_OK(cu.EventSynchronize(peer->written));
    EXPECT_OK(cu.EventQuery(peer->written));
    return peer->frame;
}

static void read_frames(struct peer *peer, read_fn *read_frame)
{
    CUipcEventHandle handle;

    start(peer);
    hear(peer, &handle, sizeof handle);
    EXPECT_OK(cu.IpcOpenEventHandle(&peer->written, handle));
    for (uint32_t number = 0; number < FRAMES;) {
        hear(peer, &number, sizeof number);
        const uint32_t *words = read_frame(peer);
        for (size_t i = 0; i < WORDS; i++)
            if (words[i] != number)
                FAIL("word %zu of frame %u is from frame %u", i, number, words[i]);
        tell(peer, &number, sizeof number);
    }
    EXPECT_OK(cu.EventDestroy(peer->written));
}

static void hand_over(read_fn *read_frame)
{
    struct peer peer = {.frame = mmap(NULL, WORDS * sizeof *peer.frame, PROT_READ | PROT_WRITE,
                                      MAP_SHARED | MAP_ANONYMOUS, -1, 0)};
    int sockets[2], status = -1;

    EXPECT(peer.frame != MAP_FAILED);
    EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    fflush(stdout);
    pid_t writer = fork();
    EXPECT_NE(writer, -1);
    peer.socket = sockets[!writer];
    close(sockets[!!writer]);
    if (!writer) {
        write_frames(&peer);
        _exit(0);
    }
    read_frames(&peer, read_frame);
    waitpid(writer, &status, 0);
    EXPECT_EQ(status, 0);
}

TEST_ALONE(handed_over_frames_are_current_in_a_kernel)
{
    hand_over(by_a_kernel);
}

TEST_ALONE(handed_over_frames_are_current_in_a_copy)
{
    hand_over(by_a_copy);
}

TEST_ALONE(handed_over_frames_are_current_on_the_host)
{
    hand_over(by_the_host);
}
