#include "shim/order/mailbox.h"

#include "os/fault.h"
#include "os/lifecycle.h"
#include "os/lock.h"
#include "shim/pinned/block.h"
#include "shim/pinned/scratch.h"

#include <stdlib.h>
#include <string.h>

enum {
    STEPS = 16,
    NAP_NS = 100000
};
/* Numbers are odd, and unlike what may take the place of a dead context's memory. */
#define NUMBERS_APART 0x9e3779b9U

struct words {
    uint32_t reached, done;
};

struct step {
    _Atomic uint32_t number; /* 0 while it is free */
    _Atomic(CUhostFn) run;   /* NULL once it has begun, or was withdrawn */
    uint64_t data[STEP_DATA_WORDS];
};

/* Never freed. A stream has it until it runs dry, and takes another if this one is full. */
struct mailbox {
    struct mailbox *_Atomic next;
    const struct timeline *_Atomic timeline;
    CUcontext context;
    struct words *_Atomic words; /* in its scratch memory */
    _Atomic uint32_t next_number, waiting;
    struct on_drained action;
    struct step steps[STEPS];
};

NOT_INHERITED static struct {
    atomic_bool lacks_v2;    /* kept, since a call that the driver lacks is looked up each time */
    struct mailbox first[2]; /* one for pushes and one for copies need no allocation */
    atomic_uint rounds;
} state;

#define EACH_MAILBOX(mailbox) \
    for (struct mailbox *mailbox = state.first; mailbox; mailbox = mailbox->next)

/* The compiler's fences on Arm order nothing for a device outside the CPUs' own domain. */
static void fence_for_gpu(void)
{
#ifdef __aarch64__
    __asm__ volatile("dmb sy" ::: "memory");
#else
    __asm__ volatile("mfence" ::: "memory");
#endif
}

struct letter {
    volatile struct words *words;
    uint32_t number;
};

UNCHECKED static void read_reached(void *data)
{
    struct letter *letter = data;

    letter->number = letter->words->reached;
    fence_for_gpu();
}

UNCHECKED static void write_done(void *data)
{
    const struct letter *letter = data;

    fence_for_gpu();
    letter->words->done = letter->number;
}

static struct step *step_numbered(struct mailbox *mailbox, uint32_t number)
{
    return &mailbox->steps[number / 2 % STEPS];
}

static void free_step(struct mailbox *mailbox, uint32_t number)
{
    struct step *step = step_numbered(mailbox, number);

    if (number && atomic_compare_exchange_strong(&step->number, &number, 0))
        mailbox->waiting--;
}

/* Guarded, since a context that has faulted takes the words along while its steps still wait. */
static bool run_due_step(struct mailbox *mailbox)
{
    struct letter letter = {mailbox->words, 0};
    struct fault fault;

    if (!fault_try(read_reached, &letter, &fault))
        return false;

    struct step *step = step_numbered(mailbox, letter.number);
    if (!letter.number || step->number != letter.number)
        return false;

    CUhostFn run = atomic_exchange(&step->run, NULL);
    if (run)
        run(step->data);
    fault_try(write_done, &letter, &fault);
    free_step(mailbox, letter.number);
    return true;
}

bool mailbox_any_step_waits(void)
{
    EACH_MAILBOX (mailbox)
        if (mailbox->waiting)
            return true;
    return false;
}

bool mailbox_run_due_steps(void)
{
    struct fault_scope scope;
    bool ran = false;

    fault_scope_open(&scope);
    EACH_MAILBOX (mailbox)
        ran |= mailbox->waiting && run_due_step(mailbox);
    fault_scope_close(&scope);
    state.rounds++;
    return ran;
}

void mailbox_leave_context(CUcontext context)
{
    (void)context;
    for (unsigned start = state.rounds; mailbox_any_step_waits() && state.rounds - start < 2;)
        nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
}

void mailbox_give_back_scratch(CUcontext context)
{
    HOLD(LOCK_MAILBOXES);

    EACH_MAILBOX (mailbox)
        if (mailbox->timeline && mailbox->context == context)
            return;
    scratch_give_back(context);
}

/* Steps are left only if the context has ended. */
static void leave_stream(struct on_drained *action)
{
    struct mailbox *mailbox = CONTAINER_OF(action, struct mailbox, action);

    for (size_t i = 0; i < STEPS && mailbox->waiting; i++)
        free_step(mailbox, mailbox->steps[i].number);
    mailbox->timeline = NULL;
}

/* NULL if there is no memory for one. Each has its place in every context's scratch memory. */
static struct mailbox *take_idle(struct timeline *timeline)
{
    uintptr_t scratch;
    uint32_t place = 1;
    HOLD(LOCK_MAILBOXES);

    if (!timeline->id.context || scratch_get(timeline->id.context, &scratch))
        return NULL;

    struct mailbox *mailbox = state.first;
    for (; mailbox && mailbox->timeline; mailbox = mailbox->next) {
        if (++place == SCRATCH_BYTES / sizeof(struct words))
            return NULL;
        if (!mailbox->next)
            mailbox->next = mailbox == state.first ? mailbox + 1 : calloc(1, sizeof *mailbox);
    }
    if (!mailbox)
        return NULL;
    if (!mailbox->next_number)
        mailbox->next_number = place * NUMBERS_APART | 1;
    mailbox->context = timeline->id.context;
    mailbox->words = (struct words *)scratch + place;
    mailbox->action.run = leave_stream;
    mailbox->timeline = timeline;
    timeline_defer(timeline, &mailbox->action);
    return mailbox;
}

static CUresult queue_exchange(CUstream stream, CUdeviceptr words, uint32_t number)
{
    CUstreamBatchMemOpParams batch[] = {
        {.writeValue = {.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32,
                        .address = words + offsetof(struct words, reached),
                        .value = number}},
        {.waitValue = {.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32,
                       .address = words + offsetof(struct words, done),
                       .value = number,
                       .flags = CU_STREAM_WAIT_VALUE_EQ}},
    };

    if (!state.lacks_v2 && driver_function(DRIVER_StreamBatchMemOp_v2))
        return DRIVER(StreamBatchMemOp_v2, stream, COUNT_OF(batch), batch, 0);
    state.lacks_v2 = true;
    return DRIVER(StreamBatchMemOp, stream, COUNT_OF(batch), batch, 0);
}

/* A step's number, or 0 if the mailbox is full. */
static uint32_t reserve(struct mailbox *mailbox)
{
    uint32_t number = atomic_fetch_add(&mailbox->next_number, 2), none = 0;

    return atomic_compare_exchange_strong(&step_numbered(mailbox, number)->number, &none, number)
               ? number
               : 0;
}

CUresult mailbox_post(struct timeline *timeline, CUhostFn run, const void *data, size_t size)
{
    struct mailbox *mailbox = state.first;
    uint32_t number = 0;

    while (mailbox && (mailbox->timeline != timeline || !(number = reserve(mailbox))))
        mailbox = mailbox->next;
    if (!mailbox && (mailbox = take_idle(timeline)))
        number = reserve(mailbox);
    if (!number)
        return CUDA_ERROR_OUT_OF_MEMORY;

    struct step *step = step_numbered(mailbox, number);
    memcpy(step->data, data, size);
    step->run = run;
    mailbox->waiting++;

    CUdeviceptr words = block_device_address((uintptr_t)mailbox->words);
    CUresult result = queue_exchange(timeline->id.handle, words, number);
    /* A call that blocks may report a fault from after the step. */
    if (!result || step->number != number || !atomic_exchange(&step->run, NULL))
        return CUDA_SUCCESS;
    free_step(mailbox, number);
    return result;
}
