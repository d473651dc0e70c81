/* Chooses a range's strategy, and tells a bad range from a refused one. No state. */
#ifndef PINSHIM_REGISTRY_CHOOSE_H
#define PINSHIM_REGISTRY_CHOOSE_H

#include "shim/strategy/backing.h"

/* The program's own call to the driver, made just as it came. */
struct original {
    CUresult (*call)(void *data);
    void *data;
};

struct decision {
    bool asked;
    CUresult answer; /* the driver's, if it was asked */
    struct backing *backing;
    enum strategy strategy; /* the backing's, for after it is out of our hands */
    struct remark remark;
};

/* Fills in the rest of the request. On failure, returns the code that the program should get. */
CUresult choose_backing(struct request *request, struct original original,
                        struct decision *decision);

/* What a registration call would get from a capture in progress, which it then invalidates. */
CUresult choose_check_capture(CUcontext context);

#endif
