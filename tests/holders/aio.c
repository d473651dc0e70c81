/* O_DIRECT reads through Linux AIO, which holds the pages while a request is under way. */
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "holder.h"

const char holder_name[] = "AIO";
const bool holder_tells_addresses = false;

static aio_context_t context;
static int source;

void holder_open(void)
{
    static uint8_t contents[HELD_SIZE];

    source = disk_file(HELD_SIZE);
    pattern_fill(contents, HELD_SIZE, 1);
    EXPECT_EQ(write(source, contents, HELD_SIZE), HELD_SIZE);
    if (fcntl(source, F_SETFL, O_DIRECT) != 0)
        test_skip("this file system has no O_DIRECT");
    if (syscall(SYS_io_setup, 1, &context) != 0)
        test_skip("this system has no AIO");
}

void holder_start(uint8_t *buffer)
{
    static struct iocb request;

    request = (struct iocb){.aio_lio_opcode = IOCB_CMD_PREAD,
                            .aio_fildes = (uint32_t)source,
                            .aio_buf = (uintptr_t)buffer,
                            .aio_nbytes = HELD_SIZE};
    EXPECT_EQ(syscall(SYS_io_submit, context, 1L, (struct iocb *[]){&request}), 1);
}

size_t holder_finish(void)
{
    struct io_event event = {0};

    EXPECT_EQ(syscall(SYS_io_getevents, context, 1L, 1L, &event, NULL), 1);
    EXPECT_EQ(event.res, HELD_SIZE);
    return HELD_SIZE;
}

void holder_close(void)
{
    if (!context)
        return;
    syscall(SYS_io_destroy, context);
    close(source);
    context = 0;
}
