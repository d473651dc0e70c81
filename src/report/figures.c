#include "report/figures.h"

#include "os/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_size_is_allowed(size_t size)
{
    struct rlimit limit;

    if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur >= size)
        return true;
    errno = EFBIG;
    return false;
}

struct figures *figures_map(struct figures_link *link)
{
    DEFER_CANCELLATION();
    char path[] = "/dev/shm/pinshim-XXXXXX";
    int file = mkostemp(path, O_CLOEXEC), flags = MAP_SHARED | MAP_ANONYMOUS;
    struct stat status;

    *link = (struct figures_link){.descriptor = -1};
    /* Without fallocate, a full /dev/shm would end the program with SIGBUS. */
    if (file >= 0 && file_size_is_allowed(FIGURES_BYTES) && !fallocate(file, 0, 0, FIGURES_BYTES) &&
        !fstat(file, &status)) {
        *link = (struct figures_link){open(path, O_PATH | O_CLOEXEC), status.st_dev, status.st_ino};
        flags = MAP_SHARED;
    }

    void *memory = mmap(NULL, FIGURES_BYTES, PROT_READ | PROT_WRITE, flags, file, 0);
    if (file >= 0) {
        unlink(path);
        close(file);
    }
    return memory == MAP_FAILED ? NULL : memory;
}

void figures_unmap(struct figures *figures, const struct figures_link *link)
{
    struct stat now;

    /* The program may have closed the descriptor, and given its number to something else. */
    if (!fstat(link->descriptor, &now) && now.st_dev == link->device && now.st_ino == link->inode)
        close(link->descriptor);
    munmap(figures, FIGURES_BYTES);
}
