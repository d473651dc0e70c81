#include "os/basics.h"
#include "shim/transfer/box.h"
#include "unit.h"

#include <string.h>

enum {
    SPACE = 1 << 14
};

/* Two small address spaces with a seam every so many bytes. A byte notes where it came from. */
struct world {
    size_t seam_every[SIDES];
    uint16_t source_of[SPACE];
    size_t parts, bytes;
    bool crossed;
};

static size_t room(void *data, enum side side, uintptr_t address)
{
    size_t every = ((struct world *)data)->seam_every[side];

    return every - address % every;
}

static size_t place(const struct operand *end, size_t x, size_t y, size_t z)
{
    return end->address + end->x + x + (end->y + y + (end->z + z) * end->rows) * end->pitch;
}

static CUresult copy(void *data, const struct box *box)
{
    struct world *world = data;

    world->parts++;
    for (enum side side = FROM; side < SIDES; side++) {
        size_t first = place(&box->ends[side], 0, 0, 0);
        size_t last = place(&box->ends[side], box->width - 1, box->height - 1, box->depth - 1);
        world->crossed |= first / world->seam_every[side] != last / world->seam_every[side];
    }
    for (size_t z = 0; z < box->depth; z++)
        for (size_t y = 0; y < box->height; y++)
            for (size_t x = 0; x < box->width; x++, world->bytes++)
                world->source_of[place(&box->ends[TO], x, y, z)] =
                    1 + place(&box->ends[FROM], x, y, z);
    return CUDA_SUCCESS;
}

static struct box random_box(uint64_t *seed)
{
    struct box box = {.width = 1 + next_random(seed) % 40,
                      .height = 1 + next_random(seed) % 12,
                      .depth = 1 + next_random(seed) % 6,
                      .element = 1};

    for (struct operand *end = box.ends; end < box.ends + SIDES; end++) {
        *end = (struct operand){.type = CU_MEMORYTYPE_HOST, .address = next_random(seed) % 500};
        end->x = next_random(seed) % 9;
        end->y = next_random(seed) % 4;
        end->z = next_random(seed) % 3;
        end->pitch = end->x + box.width + next_random(seed) % 9;
        end->rows = end->y + box.height + next_random(seed) % 3;
    }
    return box;
}

START_TEST(the_parts_make_the_same_copy_in_a_few_calls_for_each_seam)
{
    static struct world whole;
    static struct world split;
    uint64_t seed = 2;

    for (int round = 0; round < 3000; round++) {
        struct box box = random_box(&seed);
        size_t seams = 0;

        whole = (struct world){
            .seam_every = {1 + next_random(&seed) % 3000, 1 + next_random(&seed) % 3000}};
        split = whole;
        copy(&whole, &box);
        box_split(&box, &(struct splitter){room, copy, &split});
        for (enum side side = FROM; side < SIDES; side++) {
            uintptr_t first;
            size_t size;
            box_extent(&box, side, &first, &size);
            seams += (first + size - 1) / whole.seam_every[side] - first / whole.seam_every[side];
        }
        if (split.crossed || split.bytes != whole.bytes || split.parts > 1 + 5 * seams ||
            memcmp(split.source_of, whole.source_of, sizeof whole.source_of) != 0)
            ck_abort_msg("round %d: %zu parts for %zu seams", round, split.parts, seams);
    }
}
END_TEST

START_TEST(an_extent_ends_at_the_last_byte_of_the_last_row)
{
    struct box box = {.ends[TO] = {CU_MEMORYTYPE_HOST, 1000, .x = 2, .y = 1, .pitch = 100},
                      .width = 10,
                      .height = 3,
                      .depth = 1};
    uintptr_t first;
    size_t size;

    ck_assert(box_extent(&box, TO, &first, &size) && first == 1102 && size == 210);
    box.ends[TO].pitch = 0;
    ck_assert(box_extent(&box, TO, &first, &size) && first == 1014 && size == 34);
    box.ends[TO].pitch = SIZE_MAX / 2;
    ck_assert(!box_extent(&box, TO, &first, &size));
}
END_TEST

START_TEST(rows_must_fit_their_pitch_and_memsets_their_element)
{
    struct box box = {.ends[TO] = {CU_MEMORYTYPE_HOST, 1000, .x = 2, .pitch = 12},
                      .width = 10,
                      .height = 1,
                      .depth = 1};

    ck_assert(box_fits_pitch(&box, TO));
    box.ends[TO].x++;
    ck_assert(!box_fits_pitch(&box, TO));

    box = box_from_memset(&(CUDA_MEMSET_NODE_PARAMS){1000, 40, 0, 4, 10, 2});
    ck_assert(box_fits_pitch(&box, TO));
    box.ends[TO].pitch = 42;
    ck_assert(!box_fits_pitch(&box, TO));
    box.height = 1;
    ck_assert(box_fits_pitch(&box, TO));
    box.ends[TO].address++;
    ck_assert(!box_fits_pitch(&box, TO));
}
END_TEST

void add_box_tests(TCase *tests)
{
    tcase_add_test(tests, the_parts_make_the_same_copy_in_a_few_calls_for_each_seam);
    tcase_add_test(tests, an_extent_ends_at_the_last_byte_of_the_last_row);
    tcase_add_test(tests, rows_must_fit_their_pitch_and_memsets_their_element);
}
