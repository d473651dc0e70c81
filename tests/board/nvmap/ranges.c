#include "ranges.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

const char *register_logged(uint8_t *start, size_t size)
{
    log_capture_begin();
    fixture_register(start, size, CU_MEMHOSTREGISTER_DEVICEMAP);
    return log_capture_end();
}

void register_aliased(uint8_t *start, size_t size)
{
    EXPECT_TEXT(register_logged(start, size), ALIASED);
}

void expect_kernel_reads(uint8_t *start, size_t size)
{
    CUdeviceptr copy = fixture_device_memory(size);
    uint8_t *seen = pages_map(size);

    EXPECT_OK(kernel_launch(fixture_kernels()->add_u32, NULL, copy, fixture_device_pointer(start),
                            size / 4, 0));
    EXPECT_OK(cu.MemcpyDtoH(seen, copy, size));
    EXPECT_BYTES(seen, start, size);
}

/* Only private pages come back as zeros. */
void expect_private(uint8_t *pages, size_t size)
{
    /* Only private pages take this advice. */
    EXPECT_OK(madvise(pages, size, MADV_FREE));
    memset(pages, 0, size);
}

void expect_child_gets_a_copy(uint8_t *pages, size_t size)
{
    int status = -1;

    pattern_fill(pages, size, 7);
    pid_t child = fork();
    if (child == 0) {
        EXPECT_PATTERN(pages, size, 7);
        pattern_fill(pages, size, 8);
        _exit(0);
    }
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    EXPECT_PATTERN(pages, size, 7);
}
