/*
 * Buffers of every kind, each with a plain model of what it should hold. A case does the same to
 * both and compares them, without knowing where the seams are. No locks.
 */
#ifndef PINSHIM_TEST_SCENE_H
#define PINSHIM_TEST_SCENE_H

#include "support/support.h"

enum buffer_kind {
    REGISTERED,
    UNREGISTERED,
    ON_DEVICE,
    ARRAY,
};

struct buffer {
    enum buffer_kind kind;
    size_t size;
    uint8_t *host, *model;
    CUdeviceptr device;
    CUarray array;
    /* An array's shape: bytes in a row, and rows in a layer. */
    size_t pitch, rows;
};

/* Of an array. Registered buffers start at an odd address, so elements straddle their seams. */
#define ELEMENT_SIZE ((size_t)16)

struct scene {
    CUcontext context;
    CUstream stream;
    /* Asking for a device address changes a range's strategy, so one kind of scene never does. */
    bool device_addresses;
    uint64_t random;
    struct buffer registered[2], unregistered, on_device;
};

/*
 * Runs a check on three scenes: host addresses only, both addresses, and both with DEVICEMAP.
 * PINSHIM_TEST_SEED changes the random numbers, and PINSHIM_TEST_ROUNDS multiplies the rounds.
 */
void scene_each(void (*check)(struct scene *));
int scene_rounds(const struct scene *scene, int usual);

#define SCENE_TEST(name)                      \
    static void check_##name(struct scene *); \
    TEST(name)                                \
    {                                         \
        scene_each(check_##name);             \
    }                                         \
    static void check_##name(struct scene *scene)

size_t scene_below(struct scene *scene, size_t limit);
/* One of the addresses that this scene may use for the buffer's first byte. */
CUdeviceptr scene_address(struct scene *scene, const struct buffer *buffer);
void scene_add_array(struct scene *scene, struct buffer *buffer, int dimensions);

/* The host gives part of a host buffer new contents. Other buffers are left alone. */
void buffer_scramble(struct scene *scene, struct buffer *buffer, size_t offset, size_t size);
/* The buffer equals its model, and the bytes around a host buffer are untouched. */
void buffer_expect(const struct buffer *buffer);

/* How many pieces the driver holds: at least the number of seams. Needs the simulated driver. */
long long scene_pieces(void);

#endif
