/* Whichever move is refused, no other thread meets a hole or a wrong byte. */
#include "bystander.h"
#include "pairs.h"
#include "saboteur.h"

#include <sys/mman.h>

enum {
    SLICES = 2
};

/* In memory that is shared with the process that takes the turn. */
struct turn {
    long nth;
    bool refused;
};

static void take_turn(void *argument)
{
    struct turn *turn = argument;
    uint8_t *pages = pages_map(SLICES * BYSTANDER_PAGES);
    struct bystander *bystanders[SLICES];

    saboteur_install();
    alias_pair(pages_map(RANGE), RANGE);
    /* A mapping of its own, and so a slice. */
    EXPECT_OK(madvise(pages + BYSTANDER_PAGES, BYSTANDER_PAGES, MADV_RANDOM));
    for (size_t i = 0; i < SLICES; i++)
        bystanders[i] =
            bystander_start(i ? BLOCKS_SIGNALS : READS_A_PIPE, pages + i * BYSTANDER_PAGES);

    saboteur_arm(SABOTAGE_OLD_MREMAP, turn->nth);
    if (!cu.MemHostRegister(pages, SLICES * BYSTANDER_PAGES, CU_MEMHOSTREGISTER_DEVICEMAP))
        EXPECT_OK(cu.MemHostUnregister(pages));
    turn->refused = saboteur_victim();
    for (size_t i = 0; i < SLICES; i++) {
        bystander_finish(bystanders[i]);
        EXPECT_TEXT(vma_at(pages + i * BYSTANDER_PAGES).access, "rw-p");
    }
}

TEST_ALONE(a_move_is_refused_after_it_has_unmapped_its_destination)
{
    struct turn *turn = (struct turn *)pages_map_shared(page_size());

    require_ptrace();
    do {
        test_note("refusing call %ld", ++turn->nth);
        EXPECT_OK(child_finish(child_start(take_turn, turn)));
    } while (turn->refused);
    EXPECT_GE(turn->nth, 3 * SLICES);
}
