/*
 * Usage: workload [SIZE:FLAGS[:shared] | fork]...
 * Registers and unregisters each range in turn, and prints the result code of each registration.
 * `fork` makes a child that does nothing but exit.
 */
#include "cli/client.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static bool run_child(void)
{
    int status = -1;
    fflush(stdout);
    pid_t child = fork();
    if (child == 0)
        exit(0);
    return waitpid(child, &status, 0) == child && status == 0;
}

static bool register_range(const char *description)
{
    char *rest = NULL;
    size_t size = strtoul(description, &rest, 10);
    unsigned flags = *rest == ':' ? (unsigned)strtoul(rest + 1, &rest, 10) : 0;
    int sharing = strcmp(rest, ":shared") == 0 ? MAP_SHARED : MAP_PRIVATE;
    /* Ranges of one size in a row have one address, as a block that is reused must. */
    static char *start;
    static size_t last_size;
    bool again = size == last_size;
    /* Whole pages, since qemu does not round up to the large ones that it pretends to have. */
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    start = mmap(again ? start : NULL, (size + page - 1) / page * page, PROT_READ | PROT_WRITE,
                 sharing | MAP_ANONYMOUS | (again ? MAP_FIXED : 0), -1, 0);
    last_size = size;
    if (start == MAP_FAILED)
        return false;

    /* As NumPy does, which leaves a large range in two VMAs. */
    *(volatile char *)start = 0;
    if (size >= 4 << 20)
        madvise(start + page, size - page, MADV_HUGEPAGE);
    CUresult result = cu.MemHostRegister(start, size, flags);
    printf("%d\n", result);
    return result != CUDA_SUCCESS || cu.MemHostUnregister(start) == CUDA_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc > 1 && client_start(NULL) != CUDA_SUCCESS)
        return 1;
    for (int i = 1; i < argc; i++)
        if (!(strcmp(argv[i], "fork") == 0 ? run_child() : register_range(argv[i])))
            return 1;
    return 0;
}
