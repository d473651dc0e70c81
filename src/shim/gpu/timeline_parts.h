/* What the three files of the timelines share. */
#ifndef PINSHIM_GPU_TIMELINE_PARTS_H
#define PINSHIM_GPU_TIMELINE_PARTS_H

#include "shim/gpu/timeline.h"

/* A timeline's own mark has the timeline as its owner. */
struct mark {
    LIST_ENTRY(mark) link;
    const void *owner;
    CUcontext context;
    CUevent event;
    uint64_t ticket; /* the event follows the work up to this one */
};

/* Under LOCK_TIMELINES. Reviewing follows any change of tickets or counts, and may close it. */
struct timeline *timeline_first(void);
struct timeline *timeline_find(struct stream_id id);
void timeline_pass(struct timeline *timeline, uint64_t ticket);
void timeline_review(struct timeline *timeline);
struct mark *mark_find(const struct timeline *timeline, const void *owner);
void marks_recycle(struct timeline *timeline);

/* `stream` is the timeline's own, or one that waits for it. */
bool mark_in(CUstream stream, struct timeline *timeline, const void *owner);
void marks_context_ended(CUcontext context);

#endif
