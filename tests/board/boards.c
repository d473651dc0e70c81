#include "boards.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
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

static int has_mapping(void *address)
{
    return is_mapped(address);
}

bool is_mapped_in_child(void *address)
{
    return status_in_child(has_mapping, address) != 0;
}

static bool shows_pages_of(int descriptor, volatile uint8_t *block)
{
    volatile uint8_t *view = mmap(NULL, 1, PROT_READ, MAP_SHARED, descriptor, 0);
    bool follows = true;
    if (view == MAP_FAILED)
        return false;
    for (int turn = 0; turn < 2; turn++) {
        *block = (uint8_t) ~*block;
        follows &= *view == *block;
    }
    munmap((void *)view, 1);
    return follows;
}

int descriptor_of(void *block)
{
    DIR *folder = opendir("/proc/self/fd");
    int found = -1;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        char name[64] = "";
        if (readlinkat(dirfd(folder), entry->d_name, name, sizeof name - 1) > 0 &&
            strstr(name, "dmabuf") && shows_pages_of(descriptor, block))
            found = descriptor;
    }
    if (folder)
        closedir(folder);
    return found;
}
