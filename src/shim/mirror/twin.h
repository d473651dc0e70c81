/*
 * Carries to one side only the bytes in which the other differs from the twin, the last contents
 * that both agreed on. Pure: no lock, no state, no system call.
 *
 * Each source word is read once, and all of its changed bytes land in one store, so no word tears.
 *
 * A flag that announces data is a short change with none beside it, or lies at either end of the
 * data. So a pass can leave the first and last 16 bytes of each run of changes uncarried, and list
 * them as possible flags. round.h decides when to store those.
 */
#ifndef PINSHIM_MIRROR_TWIN_H
#define PINSHIM_MIRROR_TWIN_H

#include "os/basics.h"

#include <stdatomic.h>

enum {
    TWIN_WORD = 8,
    TWIN_VECTOR = 16,
    TWIN_LINE = 64,
    MOST_FLAGS = 768
};

/* One SSE2 or NEON register. Both load and store each aligned half in one piece. */
typedef uint64_t twin_vector __attribute__((vector_size(TWIN_VECTOR)));

enum twin_way {
    TWIN_PUSH,        /* host to pinned, while the pinned bytes are known to equal the twin */
    TWIN_PUSH_SHARED, /* the same, while the GPU may be writing too */
    TWIN_PULL,        /* pinned to host */
};

/* The three addresses are equal modulo TWIN_VECTOR, and the whole vectors around them are readable.
 */
struct twin_sides {
    uintptr_t host, twin, pinned;
    size_t size;
    uint8_t
        *gpu_bytes; /* a byte for each word of those vectors: which of its bytes the GPU changes */
};

/* In rising order of how much it looks like a flag. */
enum flag_rank {
    RANK_CUT, /* the run may go on beyond the pass */
    RANK_END,
    RANK_END_AT_BORDER, /* near the start or the end of all the bytes, where headers are */
    RANK_LONE,
    RANK_LONE_AT_BORDER,
    FLAG_RANKS
};

struct twin_flag {
    twin_vector value, twin; /* as they were read */
    struct twin_sides *sides;
    size_t from, to;
    enum flag_rank rank;
    enum twin_way way;
    /* Since it was read: the rounds that have come to all of it, a bit each; whether one of them
     * has finished; and whether it may be old for that or any other reason. */
    uint64_t takers;
    bool is_taken, is_touched;
    bool was_overtaken; /* ever */
};

/* Passes on several threads can add to one list. When it is full, they carry everything. */
struct twin_flags {
    atomic_size_t count;
    size_t known; /* a pass leaves the first so many alone */
    struct twin_flag items[MOST_FLAGS];
};

struct twin_pass {
    enum twin_way way;
    struct twin_sides *sides;
    size_t from, to;
    struct twin_flags *flags;           /* or NULL */
    size_t pinned_read, pinned_written; /* added to */
    bool changed;                       /* set if any byte was carried */
};

/*
 * Keeps loads in order, and stores, also as a GPU sees them. x86 does that by itself, and the
 * compiler's fences on Arm reach no device.
 */
static inline void twin_fence(void)
{
#ifdef __aarch64__
    __asm__ volatile("dmb sy" ::: "memory");
#else
    __asm__ volatile("" ::: "memory");
#endif
}

/* Makes a `struct twin_pass`. */
void twin_carry(void *data);

/* Reads a `struct twin_flag` anew. */
void twin_flag_read(void *data);
/* False if another pass has carried any of its bytes, either way, since it was read. */
bool twin_flag_is_current(const struct twin_flag *flag);
/* Takes the page fault and the cache miss that storing it would. */
void twin_flag_prepare(void *data);
/* Stores a `struct twin_flags` by rank, within nanoseconds of each other. */
void twin_flags_store(void *data);

#endif
