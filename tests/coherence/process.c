#include "process.h"

#include "support/support.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

void for_each_vma(void (*visit)(const struct vma *, void *), void *argument)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        abort();
    char line[4400], *rest;
    while (fgets(line, sizeof line, maps)) {
        struct vma vma = {.start = strtoul(line, &rest, 16)};
        vma.end = strtoul(rest + 1, &rest, 16);
        if (sscanf(rest, "%4s %*s %*s %*s %127[^\n]", vma.access, vma.name) >= 1)
            visit(&vma, argument);
    }
    fclose(maps);
}

struct search {
    uintptr_t address;
    struct vma found;
};

static void keep_if_holder(const struct vma *vma, void *argument)
{
    struct search *search = argument;
    if (vma->start <= search->address && search->address < vma->end)
        search->found = *vma;
}

struct vma vma_at(const void *address)
{
    struct search search = {.address = (uintptr_t)address};
    for_each_vma(keep_if_holder, &search);
    return search.found;
}

void pages_replace(uint8_t *pages, size_t size, int protection)
{
    EXPECT_EQ(mmap(pages, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), pages);
}

uint8_t *pages_map_shared(size_t size)
{
    uint8_t *pages = pages_map(size);
    EXPECT_EQ(
        mmap(pages, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
        pages);
    return pages;
}

void expect_ordinary(uint8_t *pages, size_t size, const char *access)
{
    for (uintptr_t at = (uintptr_t)pages; at < (uintptr_t)pages + size;) {
        struct vma vma = vma_at((void *)at);
        EXPECT_TEXT(vma.access, access);
        EXPECT_NO_TEXT(vma.name, "/");
        at = vma.end;
    }
    EXPECT_OK(madvise(pages, size, MADV_DONTNEED));
    /* qemu-user may ignore the advice. */
    if (!getenv("PINSHIM_TEST_EMULATOR"))
        EXPECT_BYTES(pages, pages_map(size), size);
}

size_t resident_bytes(void)
{
    FILE *file = fopen("/proc/self/smaps_rollup", "re");
    if (!file)
        file = fopen("/proc/self/smaps", "re");
    if (!file)
        abort();
    size_t total = 0, kib;
    char line[256];
    /* Our share of the libraries' pages changes whenever another process starts or ends. */
    while (fgets(line, sizeof line, file)) {
        if (sscanf(line, "Pss: %zu", &kib) == 1)
            total += kib * KIB;
        else if (sscanf(line, "Pss_File: %zu", &kib) == 1)
            total -= kib * KIB;
    }
    fclose(file);
    return total;
}

size_t open_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        abort();
    size_t count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

pid_t child_start(void (*body)(void *), void *argument)
{
    pid_t child = fork();
    EXPECT_GE(child, 0);
    if (child == 0) {
        test_deadline(60);
        body(argument);
        _exit(0);
    }
    return child;
}

int child_finish(pid_t child)
{
    int status = -1;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

pthread_t thread_start(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, argument) != 0)
        abort();
    return thread;
}

void coroutine_run(void (*body)(void), void *stack, size_t size)
{
    ucontext_t caller, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, body, 0);
    swapcontext(&caller, &coroutine);
}

void require_ptrace(void)
{
    if (getenv("PINSHIM_TEST_EMULATOR"))
        test_skip("qemu-user has no ptrace, so nothing is aliased");
}

void require_prompt_signals(void)
{
#ifdef __SANITIZE_THREAD__
    test_skip("the sanitizer delivers signals itself");
#endif
}

void block_all_signals(bool blocked)
{
    sigset_t signals;
    sigfillset(&signals);
    sigdelset(&signals, SIGALRM); /* the harness's deadline */
    pthread_sigmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &signals, NULL);
}

uint64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000 * MILLISECOND + (uint64_t)time.tv_nsec;
}

void sleep_ns(uint64_t duration)
{
    const uint64_t second = 1000 * MILLISECOND;
    struct timespec time = {(time_t)(duration / second), (long)(duration % second)};
    while (nanosleep(&time, &time) != 0 && errno == EINTR)
        continue;
}

bool word_await(const void *word, uint32_t value)
{
    uint64_t deadline = now_ns() + PATIENCE;
    while (word_load(word) != value) {
        if (now_ns() > deadline)
            return false;
        sleep_ns(MILLISECOND / 20);
    }
    return true;
}
