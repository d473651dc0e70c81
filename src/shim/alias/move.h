/*
 * The moves of pages that make up a swap. Anybody may kill the helper in the middle of one, and the
 * kernel then lets the threads go. So each is noted first, and the caller of the pause can finish
 * or undo it. The caller holds LOCK_ALIASES.
 */
#ifndef PINSHIM_ALIAS_MOVE_H
#define PINSHIM_ALIAS_MOVE_H

#include "os/pause/pause.h"
#include "shim/alias/record.h"

/* Adds a slice of at most that many bytes to the end of the alias. */
bool move_in(const struct pause *pause, struct alias *alias, size_t most);
/*
 * Gives back part of a piece. If the part is at the alias's start, it stops when the pause has had
 * its time. Otherwise the part is at the alias's end, and all of it moves.
 */
bool move_out(const struct pause *pause, struct alias *alias, const struct piece *piece,
              struct extent part);

/* Call it first after a pause that has failed. */
void move_repair(struct alias *alias);
/* For the fault handler: whether the access met a hole that move_repair fills. */
bool move_awaits_repair(uintptr_t address);

#endif
