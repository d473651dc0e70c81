/* Chooses a range's strategy, by trying them in turn. No state. */
#ifndef PINSHIM_REGISTRY_CHOOSE_H
#define PINSHIM_REGISTRY_CHOOSE_H

#include "shim/strategy/backing.h"

struct decision {
    bool asked;
    CUresult answer; /* the driver's, if it was asked */
    struct backing *backing;
    enum strategy strategy; /* the backing's, for after it is out of our hands */
    struct explanation explanation;
};

/* Fills in the rest of the request. On failure, returns the code that the program should get. */
CUresult choose_backing(struct request *request, struct original original,
                        struct decision *decision);

#endif
