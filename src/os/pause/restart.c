#include "os/pause/restart.h"

#include "os/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <termios.h>
#include <unistd.h>

#define SECOND 1000000000ULL
#define MILLISECOND 1000000ULL
/* Below its stack pointer, x86-64 code may keep data. */
#define RED_ZONE 128
/* A goroutine or a small coroutine has only some 450 bytes to spare below its stack pointer. */
#define MOST_VECTORS 8

/* The oldest headers that we build with lack these. */
enum {
#ifdef __x86_64__
    CALL_IO_PGETEVENTS = 333,
#else
    CALL_IO_PGETEVENTS = 292,
#endif
    KERNEL_RESTART = 512,
    AIO_EVENT_SIZE = 32,
    RING_WAITS = 1 << 0,
    RING_HAS_WAIT = 1 << 3,
    RING_TIMEOUT_IS_OTHER = 3 << 5
};

struct ring_wait {
    uint64_t mask, sizes, timeout;
};

struct detour {
    uintptr_t arguments[6], next_instruction, stack;
    size_t done;
    uint64_t deadline; /* or 0 */
    /* What the new arguments point to. */
    struct timespec timeout;
    union {
        struct msghdr message;
        struct ring_wait ring_wait;
    };
    size_t vector_count;
    struct iovec vectors[IOV_MAX]; /* only those in use go on the stack */
};
_Static_assert(offsetof(struct detour, next_instruction) == DETOUR_RETURN &&
                   offsetof(struct detour, done) == DETOUR_DONE &&
                   offsetof(struct detour, stack) == DETOUR_STACK,
               "the stub must agree");

extern const char restart_stub_return[] __attribute__((visibility("hidden")));

enum timeout {
    NO_TIMEOUT,
    IN_MILLISECONDS,
    IN_TIMESPEC,
    IN_RING_WAIT,
    /* These belong to the descriptor, and cannot be shortened. */
    FOR_RECEIVING,
    FOR_SENDING
};

enum bytes {
    NO_BYTES,
    IN_BUFFER,
    IN_VECTORS,
    IN_MESSAGE,
    IN_MESSAGES,
    IN_FILE,
    BETWEEN_FILES,
    AIO_EVENTS,
    RANDOM_BYTES,
    RING_ENTRIES
};

static const struct kind {
    short number;
    unsigned char timeout, timeout_at, bytes, flags_at; /* `at` counts arguments, from 0 */
} kinds[] = {
#ifdef SYS_epoll_wait
    {SYS_epoll_wait, IN_MILLISECONDS, 3, NO_BYTES, 0},
#endif
    {SYS_epoll_pwait, IN_MILLISECONDS, 3, NO_BYTES, 0},
    {CALL_EPOLL_PWAIT2, IN_TIMESPEC, 3, NO_BYTES, 0},
    {SYS_rt_sigtimedwait, IN_TIMESPEC, 2, NO_BYTES, 0},
    {SYS_semop, NO_TIMEOUT, 0, NO_BYTES, 0},
    {SYS_semtimedop, IN_TIMESPEC, 3, NO_BYTES, 0},
    {SYS_io_getevents, IN_TIMESPEC, 4, AIO_EVENTS, 0},
    {CALL_IO_PGETEVENTS, IN_TIMESPEC, 4, AIO_EVENTS, 0},
    {CALL_IO_URING_ENTER, IN_RING_WAIT, 4, RING_ENTRIES, 0},
    {SYS_accept, FOR_RECEIVING, 0, NO_BYTES, 0},
    {SYS_accept4, FOR_RECEIVING, 0, NO_BYTES, 0},
    {SYS_read, FOR_RECEIVING, 0, IN_BUFFER, 0},
    {SYS_readv, FOR_RECEIVING, 0, IN_VECTORS, 0},
    {SYS_recvfrom, FOR_RECEIVING, 0, IN_BUFFER, 3},
    {SYS_recvmsg, FOR_RECEIVING, 0, IN_MESSAGE, 2},
    {SYS_recvmmsg, FOR_RECEIVING, 0, IN_MESSAGES, 3},
    {SYS_connect, FOR_SENDING, 0, NO_BYTES, 0},
    {SYS_write, FOR_SENDING, 0, IN_BUFFER, 0},
    {SYS_writev, FOR_SENDING, 0, IN_VECTORS, 0},
    {SYS_sendto, FOR_SENDING, 0, IN_BUFFER, 3},
    {SYS_sendmsg, FOR_SENDING, 0, IN_MESSAGE, 2},
    {SYS_sendmmsg, FOR_SENDING, 0, IN_MESSAGES, 3},
    {SYS_sendfile, FOR_SENDING, 0, IN_FILE, 0},
    {SYS_copy_file_range, NO_TIMEOUT, 0, BETWEEN_FILES, 0},
    {SYS_getrandom, NO_TIMEOUT, 0, RANDOM_BYTES, 0},
};

/* The call as it is to go on, whose stack pointer is where the detour will be. */
struct rest {
    struct kind kind;
    struct system_call call;
    struct detour detour;
};

#define ON_STACK(rest, member) ((rest)->call.stack + offsetof(struct detour, member))

static struct kind kind_of(long number)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].number == number)
            return kinds[i];
    return (struct kind){0};
}

/* By name, since asking a file anything could wait for its server, which may be stopped. */
static bool is_named(int file, const char *prefix)
{
    char path[48];
    char name[16] = "";

    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return readlink(path, name, sizeof name - 1) > 0 && !strncmp(name, prefix, strlen(prefix));
}

static bool is_terminal(int file, struct termios *terminal)
{
    return (is_named(file, "/dev/tty") || is_named(file, "/dev/pt")) && !tcgetattr(file, terminal);
}

static bool is_stream_socket(int file)
{
    int type = 0;

    return !getsockopt(file, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) &&
           type == SOCK_STREAM;
}

static uintptr_t flags_of(const struct rest *rest)
{
    return rest->kind.flags_at ? rest->call.arguments[rest->kind.flags_at] : 0;
}

static bool may_block(const struct rest *rest)
{
    return !(fcntl((int)rest->call.arguments[0], F_GETFL) & O_NONBLOCK) &&
           !(flags_of(rest) & (MSG_DONTWAIT | MSG_PEEK | MSG_WAITFORONE));
}

/* How many bytes the call moves at the least, given so many, if nothing disturbs it. */
static size_t least_bytes(const struct rest *rest)
{
    int file = (int)rest->call.arguments[0];
    struct termios terminal;
    int low_water = 0;

    if (!may_block(rest))
        return 0;
    if (rest->kind.timeout == FOR_SENDING)
        return is_stream_socket(file) || fcntl(file, F_GETPIPE_SZ) > 0 ||
                       is_terminal(file, &terminal)
                   ? SIZE_MAX
                   : 0;
    if (is_stream_socket(file)) {
        getsockopt(file, SOL_SOCKET, SO_RCVLOWAT, &low_water, &(socklen_t){sizeof low_water});
        return flags_of(rest) & MSG_WAITALL ? SIZE_MAX : (size_t)low_water;
    }
    /* With VTIME too, a silent line ends the read. */
    if (is_terminal(file, &terminal))
        return (terminal.c_lflag & ICANON) || terminal.c_cc[VTIME] ? 0 : terminal.c_cc[VMIN];
    return is_named(file, "/dev/zero") || is_named(file, "/dev/urandom") ? SIZE_MAX : 0;
}

static size_t bytes_owed(const struct rest *rest)
{
    size_t least = least_bytes(rest);

    return least - min_size(rest->detour.done, least);
}

static size_t detour_size(const struct detour *detour)
{
    return offsetof(struct detour, vectors) + detour->vector_count * sizeof *detour->vectors;
}

static void place_detour(struct rest *rest)
{
    rest->call.stack = rest->detour.stack - RED_ZONE - round_up(detour_size(&rest->detour), 16);
}

/* Copies what is left of them into the detour, and returns how many; 0 if too many. */
static size_t skip_in_vectors(struct rest *rest, uintptr_t address, size_t count)
{
    struct iovec *vectors = rest->detour.vectors;
    size_t skip = (size_t)rest->call.result;
    size_t owed = bytes_owed(rest);
    size_t left = 0;

    if (!owed || count > IOV_MAX || !pages_peek(vectors, address, count * sizeof *vectors))
        return 0;
    for (size_t i = 0; i < count; i++) {
        size_t done = min_size(skip, vectors[i].iov_len);
        size_t size = min_size(vectors[i].iov_len - done, owed);
        skip -= done;
        owed -= size;
        if (size)
            vectors[left++] = (struct iovec){(char *)vectors[i].iov_base + done, size};
    }
    if (left > MOST_VECTORS)
        return 0;
    rest->detour.vector_count = left;
    place_detour(rest);
    return left;
}

/* Control data has gone with the first bytes. A receive no longer knows how much room it had. */
static bool skip_in_message(struct rest *rest)
{
    struct msghdr message;

    if (!pages_peek(&message, rest->call.arguments[1], sizeof message) ||
        (rest->kind.timeout == FOR_RECEIVING && message.msg_control) ||
        !skip_in_vectors(rest, (uintptr_t)message.msg_iov, message.msg_iovlen))
        return false;
    rest->detour.message = (struct msghdr){.msg_iov = (struct iovec *)ON_STACK(rest, vectors),
                                           .msg_iovlen = rest->detour.vector_count};
    rest->call.arguments[1] = ON_STACK(rest, message);
    return true;
}

/* A stream's last message may be unfinished. recvmmsg leaves its interruption in SO_ERROR. */
static bool messages_go_on(const struct rest *rest)
{
    int file = (int)rest->call.arguments[0];
    int error = 0;

    if (!may_block(rest))
        return false;
    if (rest->kind.timeout == FOR_SENDING)
        return !is_stream_socket(file);
    getsockopt(file, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return !error || error == EINTR || error == KERNEL_RESTART;
}

static bool skip(uintptr_t *buffer, uintptr_t *size, size_t done)
{
    if (done >= *size)
        return false;
    if (buffer)
        *buffer += done;
    *size -= done;
    return true;
}

/* Moves the arguments past what the call has done. False if that was all that it had to do. */
static bool skip_done(struct rest *rest)
{
    uintptr_t *arguments = rest->call.arguments;
    size_t done = (size_t)rest->call.result;

    rest->detour.done += done;
    switch (rest->kind.bytes) {
    case IN_BUFFER:
        return skip(&arguments[1], &arguments[2], done) &&
               (arguments[2] = min_size(arguments[2], bytes_owed(rest)));
    case IN_VECTORS:
        arguments[2] = skip_in_vectors(rest, arguments[1], arguments[2]);
        arguments[1] = ON_STACK(rest, vectors);
        return arguments[2];
    case IN_MESSAGE:
        return skip_in_message(rest);
    case IN_MESSAGES:
        arguments[1] += done * sizeof(struct mmsghdr);
        arguments[2] = (unsigned)arguments[2];
        return skip(NULL, &arguments[2], done) && messages_go_on(rest);
    case IN_FILE:
        return skip(NULL, &arguments[3], done) && may_block(rest);
    case BETWEEN_FILES:
        return skip(NULL, &arguments[4], done);
    case AIO_EVENTS:
        arguments[3] += done * AIO_EVENT_SIZE;
        return skip(NULL, &arguments[1], done) && skip(NULL, &arguments[2], done);
    case RANDOM_BYTES:
        return skip(&arguments[0], &arguments[1], done);
    default:
        /* Having submitted, it reports success even if its wait for a completion was cut short. */
        if (done != (unsigned)arguments[1] || (unsigned)arguments[2] != 1)
            return false;
        arguments[1] = 0;
        return arguments[3] & RING_WAITS;
    }
}

/* Each of these gives nanoseconds, and 0 for a wait that has no end, or needs no care. */
static uint64_t timespec_at(uintptr_t address)
{
    struct timespec time;

    if (!address || !pages_peek(&time, address, sizeof time) || time.tv_sec > INT_MAX)
        return 0;
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static uint64_t descriptor_timeout(int file, bool sending)
{
    struct termios terminal;
    struct timeval time;

    if (!getsockopt(file, SOL_SOCKET, sending ? SO_SNDTIMEO : SO_RCVTIMEO, &time,
                    &(socklen_t){sizeof time}))
        return time.tv_sec > INT_MAX
                   ? 0
                   : (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_usec * 1000;
    if (sending || !is_terminal(file, &terminal) || (terminal.c_lflag & ICANON) ||
        terminal.c_cc[VMIN])
        return 0;
    return terminal.c_cc[VTIME] * SECOND / 10;
}

static uint64_t timeout_of(struct rest *rest)
{
    uintptr_t argument = rest->call.arguments[rest->kind.timeout_at];
    struct ring_wait *wait = &rest->detour.ring_wait;

    switch (rest->kind.timeout) {
    case NO_TIMEOUT:
        return 0;
    case IN_MILLISECONDS:
        return (int)argument > 0 ? (unsigned)argument * MILLISECOND : 0;
    case IN_TIMESPEC:
        return timespec_at(argument);
    case IN_RING_WAIT:
        return (rest->call.arguments[3] & (RING_HAS_WAIT | RING_TIMEOUT_IS_OTHER)) ==
                           RING_HAS_WAIT &&
                       pages_peek(wait, argument, sizeof *wait)
                   ? timespec_at(wait->timeout)
                   : 0;
    default:
        return descriptor_timeout((int)argument, rest->kind.timeout == FOR_SENDING);
    }
}

/* Leaves the call the time to its deadline. False, with its result set, if it is to end now. */
static bool shorten(struct rest *rest)
{
    uintptr_t *argument = &rest->call.arguments[rest->kind.timeout_at];
    uint64_t left = rest->detour.deadline - min_size(nanoseconds(), rest->detour.deadline);

    rest->detour.timeout = (struct timespec){(time_t)(left / SECOND), (long)(left % SECOND)};
    switch (rest->kind.timeout) {
    case IN_MILLISECONDS:
        *argument = (left + MILLISECOND - 1) / MILLISECOND;
        return true;
    case IN_TIMESPEC:
        *argument = ON_STACK(rest, timeout);
        return true;
    case IN_RING_WAIT:
        rest->detour.ring_wait.timeout = ON_STACK(rest, timeout);
        *argument = ON_STACK(rest, ring_wait);
        return true;
    default:
        if (left)
            return true;
        if (rest->call.number == SYS_connect)
            rest->call.result = -EINPROGRESS;
        else
            rest->call.result = is_named((int)*argument, "socket:") ? -EAGAIN : 0;
        return false;
    }
}

/* False if the call needs no detour, or can have none. */
static bool take_detour(struct stopped_thread *stopped, const struct system_call *call)
{
    struct rest rest;
    bool begun = call->next_instruction == (uintptr_t)restart_stub_return;
    bool partial = !call->will_restart && call->result > 0;

    /* Not the vectors, which are many. */
    memset(&rest, 0, offsetof(struct rest, detour.vectors));
    rest.kind = kind_of(call->number);
    rest.call = *call;
    if (begun && !pages_peek(&rest.detour, call->stack, offsetof(struct detour, vectors)))
        return false;
    /* Any that are on the stack stay there, unless they change. */
    rest.detour.vector_count = 0;
    if (!begun) {
        memcpy(rest.detour.arguments, call->arguments, sizeof call->arguments);
        rest.detour.next_instruction = call->next_instruction;
        rest.call.next_instruction = (uintptr_t)restart_stub_return;
        rest.detour.stack = call->stack;
    }
    if (partial && !skip_done(&rest))
        return false;
    if (!begun) {
        place_detour(&rest);
        /* Nothing tells when the wait began, so its time is counted from the first pause. */
        uint64_t timeout = timeout_of(&rest);
        rest.detour.deadline = timeout ? nanoseconds() + timeout : 0;
        if (!(timeout || partial) || !system_call_allows_detour(stopped->thread, call))
            return false;
    }

    bool goes_on = !rest.detour.deadline || shorten(&rest);
    if (!pages_poke(rest.call.stack, &rest.detour, detour_size(&rest.detour)))
        return false;
    if (goes_on)
        system_call_repeat(stopped, &rest.call);
    else
        system_call_finish(stopped->thread, &rest.call);
    return true;
}

static bool only_waits(struct kind kind, const struct system_call *call)
{
    switch (kind.bytes) {
    case NO_BYTES:
        return kind.number != 0; /* it is listed */
    case RING_ENTRIES:
        return true;
    case IN_BUFFER:
    case IN_VECTORS:
    case IN_MESSAGE:
        return is_named((int)call->arguments[0], "socket:") &&
               least_bytes(&(struct rest){.kind = kind, .call = *call}) <= 1;
    default:
        return false;
    }
}

void restart_interrupted_call(struct stopped_thread *stopped)
{
    struct system_call call;

    if (!system_call_read(stopped->thread, &call))
        return;
    struct kind kind = kind_of(call.number);
    /* close has done its work even then. */
    bool failed = !call.will_restart && call.result == -EINTR && call.number != SYS_close;
    bool may_need_detour = call.will_restart ? kind.timeout : call.result > 0 && kind.bytes;

    if (!(failed || may_need_detour) ||
        (!call.will_restart && !system_call_confirm(*stopped, &call)))
        return;
    call.only_waits = !call.will_restart && only_waits(kind, &call);
    if (!take_detour(stopped, &call) && failed)
        system_call_repeat(stopped, &call);
}
