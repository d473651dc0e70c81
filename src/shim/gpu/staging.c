#include "shim/gpu/staging.h"

#include "os/fault.h"
#include "os/pages.h"
#include "shim/mirror/coherence.h"
#include "util/lock.h"

#include <stdlib.h>

struct staging {
    struct link link;
    struct stream_id stream;
    struct lease buffer;
    unsigned users; /* callers, and their queued copies; any stream may take it when this is 0 */
    pthread_mutex_t queueing;
};

struct job {
    struct rows rows;
    unsigned promotions;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct link *stagings;
static unsigned promotions;

static struct staging *find(struct stream_id stream)
{
    struct staging *staging;
    struct staging *unused = NULL;

    FOR_EACH (staging, stagings, link) {
        if (staging->users && stream_same(staging->stream, stream))
            return staging;
        if (!staging->users && staging->stream.context == stream.context)
            unused = staging;
    }
    return unused;
}

static CUresult add_staging(CUcontext context)
{
    struct staging *staging = malloc(sizeof *staging);

    if (!staging)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *staging = (struct staging){.stream.context = context, .queueing = PTHREAD_MUTEX_INITIALIZER};
    CUresult result = pool_take(context, STAGING_BYTES, 0, LEASE_ANY, &staging->buffer);
    if (result) {
        free(staging);
        return result;
    }
    pthread_mutex_lock(&lock);
    link_insert(&stagings, &staging->link);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult staging_open(CUstream stream, struct staging **opened, struct lease *buffer)
{
    struct stream_id id = stream_identify(stream);
    /* The buffer must last as long as the stream's context, which need not be the current one. */
    CUresult result = id.context && stream_is_default(stream)
                          ? CUDA_SUCCESS
                          : DRIVER(StreamGetCtx, stream, &id.context);

    while (!result) {
        pthread_mutex_lock(&lock);
        struct staging *staging = find(id);
        if (staging && !staging->users++)
            staging->stream = id;
        pthread_mutex_unlock(&lock);
        if (staging) {
            pthread_mutex_lock(&staging->queueing);
            *opened = staging;
            *buffer = staging->buffer;
            break;
        }
        result = add_staging(id.context);
    }
    return result;
}

static void copy_rows(void *data)
{
    const struct rows *rows = data;

    for (size_t z = 0; z < rows->depth; z++)
        for (size_t y = 0; y < rows->height; y++)
            pages_copy(rows->to + z * rows->to_plane + y * rows->to_pitch,
                       rows->from + z * rows->from_plane + y * rows->from_pitch, rows->width);
}

/* Guarded, because a program may free registered memory while a copy from it is queued. */
static void run_job(void *data)
{
    struct job *job = data;
    struct fault_scope scope;
    struct fault fault;

    if (job->promotions != LOAD(promotions))
        coherence_pull();
    fault_scope_open(&scope);
    fault_try(copy_rows, &job->rows, &fault);
    fault_scope_close(&scope);
    if (job->promotions != LOAD(promotions))
        coherence_push();
    free(job);
}

CUresult staging_queue(struct staging *staging, const struct rows *rows)
{
    struct job *job = malloc(sizeof *job);

    if (!job)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *job = (struct job){*rows, LOAD(promotions)};
    CUresult result = DRIVER(LaunchHostFunc, staging->stream.handle, run_job, job);
    if (result)
        free(job);
    return result;
}

static void drop_user(void *data)
{
    struct staging *staging = data;

    pthread_mutex_lock(&lock);
    staging->users--;
    pthread_mutex_unlock(&lock);
}

/* The last step is tried twice: without it, the buffer stays with this stream for good. */
void staging_close(struct staging *staging)
{
    CUstream stream = staging->stream.handle;

    pthread_mutex_unlock(&staging->queueing);
    if (DRIVER(LaunchHostFunc, stream, drop_user, staging))
        DRIVER(LaunchHostFunc, stream, drop_user, staging);
}

void staging_note_promotion(void)
{
    ADD(promotions, 1);
}

void staging_stream_destroying(CUstream stream)
{
    struct staging *staging;

    pthread_mutex_lock(&lock);
    FOR_EACH (staging, stagings, link)
        if (staging->stream.handle == stream && !stream_is_default(stream))
            staging->stream.handle = NULL;
    pthread_mutex_unlock(&lock);
}

void staging_trim(CUcontext context)
{
    struct link *doomed = NULL;
    struct staging *staging;

    pthread_mutex_lock(&lock);
    FOR_EACH (staging, stagings, link) {
        if (context && staging->stream.context != context)
            continue;
        /* One that a stream still names is kept, but where no stream or context can find it. */
        if (staging->users) {
            staging->stream = (struct stream_id){0};
            continue;
        }
        link_remove(&staging->link);
        link_insert(&doomed, &staging->link);
    }
    pthread_mutex_unlock(&lock);
    FOR_EACH (staging, doomed, link) {
        pool_give(&staging->buffer);
        free(staging);
    }
}

void staging_forked(void)
{
    lock_reset(&lock);
    ABANDON(stagings);
}
