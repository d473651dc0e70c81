/* What Linux says about this process, and its children, threads and clock. No state, no lock. */
#ifndef PINSHIM_COHERENCE_PROCESS_H
#define PINSHIM_COHERENCE_PROCESS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define MILLISECOND ((uint64_t)1000000)
/* How long a poll, on either side, goes on before it calls the other side stuck. */
#define PATIENCE (20000 * MILLISECOND)

struct vma {
    uintptr_t start, end;
    char access[5]; /* "rw-p" */
    char name[128];
};

/* Calls `visit` on each line of /proc/self/maps. */
void for_each_vma(void (*visit)(const struct vma *, void *), void *argument);
/* All zero if nothing is mapped there. */
struct vma vma_at(const void *address);
/* These pages are private, anonymous and have this access. Destroys their contents. */
void expect_ordinary(uint8_t *pages, size_t size, const char *access);
/* Puts new zeroed private pages in the place of these. */
void pages_replace(uint8_t *pages, size_t size, int protection);

/* As pages_map(), but shared, so that the shim must mirror them. */
uint8_t *pages_map_shared(size_t size);

/* Resident bytes, with a page that is mapped twice counted once. */
size_t resident_bytes(void);
size_t open_descriptors(void);

/* Runs `body` in a forked child, which exits with 0 if it returns. */
pid_t child_start(void (*body)(void *), void *argument);
/* The wait status. */
int child_finish(pid_t child);

pthread_t thread_start(void *(*body)(void *), void *argument);
/* Runs `body` to its end on this stack. */
void coroutine_run(void (*body)(void), void *stack, size_t size);
/* Skips the case under qemu-user, where threads cannot be paused, and so nothing is aliased. */
void require_ptrace(void);
void require_prompt_signals(void);
void block_all_signals(bool blocked);

uint64_t now_ns(void);
void sleep_ns(uint64_t duration);

/* For words that the GPU or another thread uses at the same time. Plain loads and stores with no
 * read-modify-write, which a Nano's pinned memory would not take. */
static inline uint32_t word_load(const void *word)
{
    return __atomic_load_n((const uint32_t *)word, __ATOMIC_ACQUIRE);
}

static inline void word_store(void *word, uint32_t value)
{
    __atomic_store_n((uint32_t *)word, value, __ATOMIC_RELEASE);
}

/* Polls with no CUDA call. False if PATIENCE runs out. */
bool word_await(const void *word, uint32_t value);

#endif
