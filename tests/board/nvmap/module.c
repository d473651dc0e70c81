/* What the kernel module does beyond its imitation, which the shim's tests rely on. */
#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../boards.h"
#include "buffers.h"

/* The signal that ends a child which stores a word at this offset of a new mapping, or 0. */
static int signal_from_store(enum nvmap_model_mode mode, size_t offset)
{
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        (void)signal(SIGBUS, SIG_DFL);
        *(volatile uint32_t *)(buffer_map(buffer_open(), mode, NULL) + offset) = 1;
        _exit(0);
    }
    EXPECT_EQ(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
}

TEST(pinned_memory_is_the_modules_and_has_no_shared_futex)
{
    struct stat ours, other;
    void *block;
    fixture_context();
    EXPECT_OK(cu.MemHostAlloc(&block, 3 * MIB, 0));
    EXPECT_OK(fstat(descriptor_of(block), &ours));
    EXPECT_OK(fstat(buffer_open(), &other));
    EXPECT(ours.st_dev == other.st_dev && ours.st_ino == other.st_ino);
    EXPECT(syscall(SYS_futex, block, FUTEX_WAKE, 1) == -1 && errno == EFAULT);
    EXPECT_OK(syscall(SYS_futex, block, FUTEX_WAKE_PRIVATE, 1));
}

TEST(only_uncached_memory_faults_on_an_unaligned_store)
{
    EXPECT_EQ(signal_from_store(NVMAP_MODEL_WRITE_COMBINED, 1), 0);
    EXPECT_EQ(signal_from_store(NVMAP_MODEL_UNCACHED, 4), 0);
    EXPECT_EQ(signal_from_store(NVMAP_MODEL_UNCACHED, 1), SIGBUS);
}

TEST(a_watched_mapping_counts_exclusive_stores)
{
    int buffer = buffer_open();
    uint8_t *pages = buffer_map(buffer, NVMAP_MODEL_WATCHED, NULL);
    __atomic_store_n(pages, 1, __ATOMIC_RELEASE);
    EXPECT_EQ(ioctl(buffer, NVMAP_MODEL_COUNT_EXCLUSIVES), 0);
    __atomic_fetch_add(pages + page_size(), 1, __ATOMIC_SEQ_CST);
    EXPECT_EQ(ioctl(buffer, NVMAP_MODEL_COUNT_EXCLUSIVES), 1);
}
