/*
 * Bounded pinned buffers through which pageable copies keep their place in a busy stream. There
 * is one per stream, so that the stream's own order makes reuse safe and no stream waits for
 * another. A leaf lock guards the list; a buffer's own lock is held while its copies are queued.
 */
#ifndef PINSHIM_GPU_STAGING_H
#define PINSHIM_GPU_STAGING_H

#include "shim/gpu/pool.h"
#include "shim/gpu/stream.h"
#include "util/size.h"

#define STAGING_BYTES (2 * MIB)

/* A copy of rows that the CPU makes when the stream reaches it. */
struct rows {
    uintptr_t to, from;
    size_t to_pitch, to_plane, from_pitch, from_plane;
    size_t width, height, depth;
};

struct staging;
CUresult staging_open(CUstream stream, struct staging **opened, struct lease *buffer);
CUresult staging_queue(struct staging *staging, const struct rows *rows);
void staging_close(struct staging *staging);

/* Tells queued copies that their memory may be mirrored by the time they run. */
void staging_note_promotion(void);

/* Its handle may be given to a new stream while its copies still run. */
void staging_stream_destroying(CUstream stream);
/* Gives back the buffers of a context whose work has finished. NULL stands for every context. */
void staging_trim(CUcontext context);
void staging_forked(void);

#endif
