/* Small helpers that every folder uses: address arithmetic and a clock. */
#ifndef PINSHIM_OS_BASICS_H
#define PINSHIM_OS_BASICS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer) - (offsetof(type, member))))

/* The static model needs no call into the loader, so signal handlers may use it. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* For code that handles the program's bytes as a device does, whoever else writes or frees them. */
#define UNCHECKED __attribute__((no_sanitize_address, no_sanitize_thread))

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline uintptr_t round_down(uintptr_t value, size_t power_of_two)
{
    return value & ~(power_of_two - 1);
}

static inline uintptr_t round_up(uintptr_t value, size_t power_of_two)
{
    return round_down(value + power_of_two - 1, power_of_two);
}

static inline uint64_t nanoseconds_on(clockid_t clock)
{
    struct timespec now = {0};

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

static inline uint64_t nanoseconds(void)
{
    return nanoseconds_on(CLOCK_MONOTONIC);
}

#endif
