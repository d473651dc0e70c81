/* Finds the pages that still map an alias's block. The caller holds LOCK_ALIASES. */
#ifndef PINSHIM_ALIAS_PIECES_H
#define PINSHIM_ALIAS_PIECES_H

#include "shim/alias/record.h"

/* How to tell the block from other buffers where they all have one inode. */
enum proof {
    /* Passes a buffer with the same bytes, and finds no pages that were moved. */
    PROOF_BY_COMPARING,
    /* Changes a word for a moment, so only with the threads paused and the GPU done. */
    PROOF_BY_MARKER
};

/* Fills in the alias's pieces. False if the mappings cannot be read. */
bool pieces_find(struct alias *alias, enum proof proof);
/* After a pause that has failed: a killed helper may have left a marker in the program's data. */
void pieces_remove_marker(void);
/* For when the mappings cannot be read: takes all of the alias to be where it was put. */
void pieces_guess(struct alias *alias);

/* Gives the alias's pages among these what its original pages show: zeros, or their file. */
void pieces_discard(struct alias *alias, uintptr_t start, uintptr_t end);

#endif
