#include "boards.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

int status_in_child(int (*body)(void *), void *argument)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(body(argument));
    EXPECT_EQ(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void require_real_kernel(void)
{
    if (getenv("PINSHIM_TEST_EMULATOR"))
        test_skip("this needs the kernel's own handling of mappings");
}

bool is_mapped(const void *address)
{
    unsigned char resident[64];
    return mincore((char *)address - (uintptr_t)address % page_size(), 1, resident) == 0;
}
