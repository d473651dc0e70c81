#include "shim/mirror/twin.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "byte masks assume a little-endian CPU");

#define INLINE static inline __attribute__((always_inline)) UNCHECKED
#define AT(type, address) (*(volatile type *)(address))

enum {
    WORD = TWIN_WORD,
    VECTOR = TWIN_VECTOR,
    PREFETCH = 32 * TWIN_LINE,
    BORDER = 4 * TWIN_LINE,
    KEPT_FOR_BORDERS = MOST_FLAGS / 4
};

typedef twin_vector vector;
typedef uint8_t byte_vector __attribute__((vector_size(VECTOR)));

/* 0xFF in each byte in which two words differ. */
INLINE uint64_t changed_bytes(uint64_t a, uint64_t b)
{
    const uint64_t low = 0x7f7f7f7f7f7f7f7fULL;
    uint64_t difference = a ^ b;

    return (((((difference & low) + low) | difference) & ~low) >> 7) * 0xff;
}

/* The smallest aligned 1, 2, 4 or 8 bytes of a word that hold all of a mask. */
struct unit {
    unsigned offset, size;
    uint64_t mask;
};

INLINE struct unit unit_around(uint64_t mask)
{
    unsigned first = (unsigned)__builtin_ctzll(mask) / 8;
    unsigned spread = first ^ ((63 - (unsigned)__builtin_clzll(mask)) / 8);
    unsigned size = spread ? 2U << (31 - __builtin_clz(spread)) : 1;
    unsigned offset = first & ~(size - 1);

    return (struct unit){offset, size, ~0ULL >> (64 - 8 * size) << (8 * offset)};
}

INLINE void store_unit(uintptr_t word, struct unit unit, uint64_t value)
{
    value >>= 8 * unit.offset;
    if (unit.size == 8)
        AT(uint64_t, word) = value;
    else if (unit.size == 4)
        AT(uint32_t, word + unit.offset) = (uint32_t)value;
    else if (unit.size == 2)
        AT(uint16_t, word + unit.offset) = (uint16_t)value;
    else
        AT(uint8_t, word + unit.offset) = (uint8_t)value;
}

/* Pinned memory may not take atomics, so a unit is split around bytes that the GPU is using. */
UNCHECKED static void store_around(uintptr_t word, uint64_t value, uint64_t mask, uint64_t foreign)
{
    while (mask) {
        uint64_t part = mask;
        struct unit unit = unit_around(part);
        while (unit.mask & foreign & ~part) {
            part &= unit.mask >> (4 * unit.size);
            unit = unit_around(part);
        }
        store_unit(word, unit, value);
        mask &= ~part;
    }
}

INLINE uint8_t *gpu_bytes_of(const struct twin_sides *sides, size_t at)
{
    return &sides->gpu_bytes[(sides->twin % VECTOR + at) / WORD];
}

/* Bit n of the result is set if byte n of the mask is. */
INLINE uint8_t bits_of(uint64_t mask)
{
    return (uint8_t)((mask & 0x8040201008040201ULL) * 0x0101010101010101ULL >> 56);
}

/*
 * The bytes of a word that a push must not store over, or it could undo a write from nanoseconds
 * before: those that the GPU has ever changed. But where the host changes one of those too, the two
 * share a value, which must land whole.
 */
INLINE uint64_t bytes_of_gpu(struct twin_pass *pass, size_t at, uint64_t twin, uint64_t mask)
{
    uint8_t *bits = gpu_bytes_of(pass->sides, at);

    if (*bits & bits_of(mask))
        *bits = 0;
    pass->pinned_read += WORD;
    return changed_bytes(*bits * 0x0101010101010101ULL & 0x8040201008040201ULL, 0) |
           changed_bytes(AT(uint64_t, pass->sides->pinned + at), twin);
}

/* Carries the bytes of `valid` in the word at `at` bytes from the start. */
INLINE void carry_word(struct twin_pass *pass, enum twin_way way, size_t at, uint64_t value,
                       uint64_t valid)
{
    const struct twin_sides *sides = pass->sides;
    uint64_t twin = AT(uint64_t, sides->twin + at);
    uint64_t mask = changed_bytes(value, twin) & valid;

    if (!mask)
        return;

    uintptr_t word = (way == TWIN_PULL ? sides->host : sides->pinned) + at;
    uint64_t blended = (value & mask) | (twin & ~mask);
    struct unit unit = unit_around(mask);

    if (way == TWIN_PULL)
        *gpu_bytes_of(sides, at) |= bits_of(mask);
    if (unit.mask == mask) {
        store_unit(word, unit, value);
    } else if (way == TWIN_PULL) {
        uint64_t host = AT(uint64_t, word);
        while (!atomic_compare_exchange_weak_explicit((_Atomic uint64_t *)word, &host,
                                                      (value & mask) | (host & ~mask),
                                                      memory_order_relaxed, memory_order_relaxed))
            continue;
    } else {
        store_around(word, blended, mask,
                     (way == TWIN_PUSH ? 0 : bytes_of_gpu(pass, at, twin, mask)) | ~valid);
    }
    /* Last, so that a fault on the destination leaves the change to be found again. */
    AT(uint64_t, sides->twin + at) = blended;
}

INLINE uintptr_t source_of(const struct twin_sides *sides, enum twin_way way)
{
    return way == TWIN_PULL ? sides->pinned : sides->host;
}

/* Gives the masked bytes of two aligned host words new values, in one atomic step. */
INLINE void blend_pair(uintptr_t address, vector value, vector mask)
{
    vector bits = value & mask;
#if defined(__x86_64__)
    uint64_t low = AT(uint64_t, address);
    uint64_t high = AT(uint64_t, address + WORD);
    bool done;

    do // NOLINT(bugprone-infinite-loop): the instruction sets `done`
        __asm__ volatile("lock cmpxchg16b %1"
                         : "=@ccz"(done), "+m"(*(vector *)address), "+a"(low), "+d"(high)
                         : "b"((low & ~mask[0]) | bits[0]), "c"((high & ~mask[1]) | bits[1]));
    while (!done);
#else
    uint64_t low, high;
    uint32_t failed;

    __asm__ volatile("1: ldxp %0, %1, %3\n"
                     "bic %0, %0, %4\n"
                     "bic %1, %1, %5\n"
                     "orr %0, %0, %6\n"
                     "orr %1, %1, %7\n"
                     "stxp %w2, %0, %1, %3\n"
                     "cbnz %w2, 1b"
                     : "=&r"(low), "=&r"(high), "=&r"(failed), "+Q"(*(vector *)address)
                     : "r"(mask[0]), "r"(mask[1]), "r"(bits[0]), "r"(bits[1]));
#endif
}

INLINE void pull_vector(const struct twin_sides *sides, size_t at, vector value, vector mask)
{

    if (~(mask[0] & mask[1])) {
        blend_pair(sides->host + at, value, mask);
        gpu_bytes_of(sides, at)[0] |= bits_of(mask[0]);
        gpu_bytes_of(sides, at)[1] |= bits_of(mask[1]);
    } else {
        AT(vector, sides->host + at) = value;
    }
    AT(vector, sides->twin + at) = value;
}

INLINE void carry_vector(struct twin_pass *pass, enum twin_way way, size_t at, vector value)
{
    vector same = (vector)((byte_vector)value == (byte_vector)AT(vector, pass->sides->twin + at));

    if (way == TWIN_PULL) {
        pull_vector(pass->sides, at, value, ~same);
    } else if (way == TWIN_PUSH || !(same[0] | same[1])) {
        AT(vector, pass->sides->pinned + at) = value;
        AT(vector, pass->sides->twin + at) = value;
    } else {
        carry_word(pass, way, at, value[0], ~0ULL);
        carry_word(pass, way, at + WORD, value[1], ~0ULL);
    }
    pass->pinned_written += way == TWIN_PULL ? 0 : VECTOR;
    pass->changed = true;
}

/* Offsets before the first byte wrap around, and adding them to an address wraps back. */
INLINE size_t aligned_down(const struct twin_sides *sides, size_t at, size_t alignment)
{
    return at - (sides->twin + at) % alignment;
}

/* 0xFF in the bytes from `from` to `to`, of the aligned vector that holds them. */
INLINE vector valid_bytes(const struct twin_sides *sides, size_t from, size_t to)
{
    const byte_vector places = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    uint8_t first = (uint8_t)((sides->twin + from) % VECTOR), size = (uint8_t)(to - from);

    return (vector)(places - first < size);
}

/* Carries a vector of which only some bytes may be the mirror's. */
UNCHECKED static void carry_part(struct twin_pass *pass, size_t from, size_t to, vector value)
{
    size_t at = aligned_down(pass->sides, from, VECTOR);
    vector valid = valid_bytes(pass->sides, from, to);

    if (to - from == VECTOR) {
        carry_vector(pass, pass->way, at, value);
        return;
    }
    carry_word(pass, pass->way, at, value[0], valid[0]);
    carry_word(pass, pass->way, at + WORD, value[1], valid[1]);
    pass->pinned_written += pass->way == TWIN_PULL ? 0 : to - from;
    pass->changed = true;
}

/* Lists a changed vector as a possible flag, or carries it if the list has no room. */
UNCHECKED static void list_flag(struct twin_pass *pass, size_t at, vector value, bool lone)
{
    struct twin_sides *sides = pass->sides;
    size_t from = (ptrdiff_t)at < (ptrdiff_t)pass->from ? pass->from : at;
    size_t to = min_size(at + VECTOR, pass->to);
    bool at_border = from < BORDER || sides->size - to < BORDER;
    enum flag_rank rank = (lone ? RANK_LONE : RANK_END) + at_border;

    if (rank == RANK_END && (from == pass->from || to == pass->to))
        rank = RANK_CUT;
    for (size_t count = pass->flags ? pass->flags->count : MOST_FLAGS;
         count < MOST_FLAGS - (at_border ? 0U : KEPT_FOR_BORDERS);) {
        if (atomic_compare_exchange_weak(&pass->flags->count, &count, count + 1)) {
            pass->flags->items[count] = (struct twin_flag){.value = value,
                                                           .twin = AT(vector, sides->twin + at),
                                                           .sides = sides,
                                                           .from = from,
                                                           .to = to,
                                                           .rank = rank,
                                                           .way = pass->way};
            return;
        }
    }
    carry_part(pass, from, to, value);
}

/* A run of changed vectors. Its latest one waits until the next shows whether it is the last. */
struct run {
    size_t length;
    vector latest;
};

INLINE void advance(struct twin_pass *pass, enum twin_way way, struct run *run, size_t at,
                    vector value, vector difference)
{
    bool changed = difference[0] | difference[1];

    if (changed && run->length > 1)
        carry_vector(pass, way, at - VECTOR, run->latest);
    else if (run->length)
        list_flag(pass, at - VECTOR, run->latest, !changed && run->length == 1);
    run->length = changed ? run->length + 1 : 0;
    run->latest = value;
}

INLINE void advance_over_part(struct twin_pass *pass, enum twin_way way, struct run *run,
                              size_t from, size_t to)
{
    const struct twin_sides *sides = pass->sides;

    for (size_t end; from < to; from = end) {
        size_t at = aligned_down(sides, from, VECTOR);
        vector value = AT(vector, source_of(sides, way) + at);
        end = min_size(at + VECTOR, to);
        advance(pass, way, run, at, value,
                (value ^ AT(vector, sides->twin + at)) & valid_bytes(sides, from, end));
    }
}

INLINE void carry_going(struct twin_pass *pass, enum twin_way way)
{
    const uintptr_t source = source_of(pass->sides, way);
    const uintptr_t twin = pass->sides->twin;
    const size_t head = min_size(round_up(source + pass->from, TWIN_LINE) - source, pass->to);
    const size_t tail = head + round_down(pass->to - head, TWIN_LINE);
    struct run run = {0};

    advance_over_part(pass, way, &run, pass->from, head);
    for (size_t at = head; at < tail; at += TWIN_LINE) {
        vector a = AT(vector, source + at), b = AT(vector, source + at + VECTOR);
        vector c = AT(vector, source + at + 2 * VECTOR), d = AT(vector, source + at + 3 * VECTOR);
        vector in_a = a ^ AT(vector, twin + at), in_b = b ^ AT(vector, twin + at + VECTOR);
        vector in_c = c ^ AT(vector, twin + at + 2 * VECTOR);
        vector in_d = d ^ AT(vector, twin + at + 3 * VECTOR);
        vector in_any = in_a | in_b | in_c | in_d;

        __builtin_prefetch((const void *)(source + at + PREFETCH));
        __builtin_prefetch((const void *)(twin + at + PREFETCH));
        if (!(in_any[0] | in_any[1] | run.length))
            continue;
        if (way == TWIN_PULL)
            __builtin_prefetch((const void *)(pass->sides->host + at + PREFETCH), 1);
        advance(pass, way, &run, at, a, in_a);
        advance(pass, way, &run, at + VECTOR, b, in_b);
        advance(pass, way, &run, at + 2 * VECTOR, c, in_c);
        advance(pass, way, &run, at + 3 * VECTOR, d, in_d);
    }
    advance_over_part(pass, way, &run, tail, pass->to);
    if (run.length)
        list_flag(pass, aligned_down(pass->sides, pass->to - 1, VECTOR), run.latest,
                  run.length == 1);
}

/* The first known flag that ends after the pass's start; else nothing, at its end. */
static struct twin_flag next_known(const struct twin_pass *pass, size_t end)
{
    struct twin_flag next = {.from = end, .to = end};

    for (size_t i = 0; pass->flags && i < pass->flags->known; i++) {
        const struct twin_flag *flag = &pass->flags->items[i];
        if (flag->sides == pass->sides && flag->to > pass->from && flag->from < next.from)
            next = *flag;
    }
    return next;
}

UNCHECKED void twin_carry(void *data)
{
    struct twin_pass *pass = data;
    const size_t from = pass->from, to = pass->to;

    if (pass->way == TWIN_PULL)
        pass->pinned_read += to - from;
    while (pass->from < to) {
        struct twin_flag known = next_known(pass, to);
        pass->to = max_size(known.from, pass->from);
        if (pass->way == TWIN_PULL)
            carry_going(pass, TWIN_PULL);
        else if (pass->way == TWIN_PUSH)
            carry_going(pass, TWIN_PUSH);
        else
            carry_going(pass, TWIN_PUSH_SHARED);
        pass->from = known.to;
    }
    pass->from = from;
    pass->to = to;
}

UNCHECKED void twin_flag_read(void *data)
{
    struct twin_flag *flag = data;
    size_t at = aligned_down(flag->sides, flag->from, VECTOR);

    flag->value = AT(vector, source_of(flag->sides, flag->way) + at);
    flag->twin = AT(vector, flag->sides->twin + at);
    flag->takers = flag->is_touched = flag->is_taken = false;
}

INLINE vector bytes_changed_by(const struct twin_flag *flag)
{
    return (vector)((byte_vector)flag->value != (byte_vector)flag->twin);
}

UNCHECKED bool twin_flag_is_current(const struct twin_flag *flag)
{
    const struct twin_sides *sides = flag->sides;
    vector difference =
        (flag->twin ^ AT(vector, sides->twin + aligned_down(sides, flag->from, VECTOR))) &
        bytes_changed_by(flag);

    return !flag->is_touched && !(difference[0] | difference[1]);
}

UNCHECKED void twin_flag_prepare(void *data)
{
    const struct twin_flag *flag = data;
    size_t at = aligned_down(flag->sides, flag->from, VECTOR);

    if (flag->way == TWIN_PULL)
        blend_pair(flag->sides->host + at, flag->value, (vector){0, 0});
    else
        __builtin_prefetch((const void *)(flag->sides->pinned + at), 1);
}

UNCHECKED void twin_flags_store(void *data)
{
    const struct twin_flags *flags = data;
    const size_t count = flags->count;
    uint16_t order[MOST_FLAGS];
    size_t sorted = 0;

    for (enum flag_rank rank = 0; rank < FLAG_RANKS; rank++)
        for (size_t i = 0; i < count; i++)
            if (flags->items[i].rank == rank)
                order[sorted++] = (uint16_t)i;
    for (size_t i = 0; i < sorted; i++) {
        const struct twin_flag *flag = &flags->items[order[i]];
        /* Its neighbours may have been carried the other way, as a tail beside a head is. */
        vector own = bytes_changed_by(flag);
        vector twin = AT(vector, flag->sides->twin + aligned_down(flag->sides, flag->from, VECTOR));

        twin_fence();
        carry_part(&(struct twin_pass){.way = flag->way, .sides = flag->sides}, flag->from,
                   flag->to, (flag->value & own) | (twin & ~own));
    }
}
