/*
 * Random operations on several threads, against a plain model.
 *
 *     coherence-model [OPERATIONS [SEED [THREADS]]]
 *
 * A seed fixes each thread's operations. How the threads interleave is up to the machine.
 */
#include "model.h"

#include "buffer.h"
#include "bystander.h"
#include "process.h"
#include "work.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_THREADS = 64,
    USAGE_ERROR = 2,
    STEPS_PER_DEADLINE = 256
};

static struct {
    unsigned long long operations, seed, threads;
} wanted = {2000, 1, 4};

static uint32_t any_failed;

static void *act(void *argument)
{
    struct actor *actor = argument;
    EXPECT_OK(cu.CtxSetCurrent(actor->context));
    while (actor->done < actor->operations && !word_load(&any_failed)) {
        if (actor->done % STEPS_PER_DEADLINE == 0)
            test_deadline(60);
        actor_step(actor);
        if (actor->failed)
            word_store(&any_failed, true);
    }
    actor_finish(actor);
    return NULL;
}

/* All but one of a thread's slots lie in the arena, between other threads' slots. */
static void actor_open(struct actor *actor, uint8_t *arena)
{
    actor->random = wanted.seed * MAX_THREADS + actor->number;
    actor->operations = (wanted.operations + actor->number) / wanted.threads;
    actor->kernels = fixture_kernels();
    actor->context = fixture_context();
    actor->stream = CU_STREAM_PER_THREAD;
    actor->stream_for_captures = fixture_stream();
    actor->store = fixture_device_memory(SLOT_SIZE);
    actor->expected_store = pages_map(SLOT_SIZE);
    actor->flag = work_pinned_word();
    actor->file = memory_file(SLOT_SIZE);
    pattern_fill(actor->expected_store, SLOT_SIZE, actor->number);
    EXPECT_EQ(pwrite(actor->file, actor->expected_store, SLOT_SIZE, 0), SLOT_SIZE);
    EXPECT_OK(cu.MemcpyHtoD(actor->store, actor->expected_store, SLOT_SIZE));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_OK(cu.EventCreate(&actor->events[0], CU_EVENT_DISABLE_TIMING));
    EXPECT_OK(cu.EventCreate(&actor->events[1], CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS));

    for (size_t i = 0; i < SLOTS_PER_THREAD; i++) {
        struct slot *slot = &actor->slots[i];
        slot->owns_pages = i == SLOTS_PER_THREAD - 1;
        slot->host = slot->owns_pages ? pages_map(SLOT_SIZE)
                                      : arena + (i * wanted.threads + actor->number) * SLOT_SIZE;
        slot->expected = pages_map(SLOT_SIZE);
    }
}

enum {
    BYSTANDERS = STARTS_THREADS + 1
};

static uint32_t acting;
static pthread_t registrar;

static void *register_the_bystanders_pages(void *pages)
{
    fixture_context();
    while (word_load(&acting)) {
        EXPECT_OK(
            cu.MemHostRegister(pages, BYSTANDERS * BYSTANDER_PAGES, CU_MEMHOSTREGISTER_DEVICEMAP));
        sleep_ns(20 * MILLISECOND);
        EXPECT_OK(cu.MemHostUnregister(pages));
        sleep_ns(20 * MILLISECOND);
    }
    return NULL;
}

static void stop_registrar(void *unused)
{
    (void)unused;
    word_store(&acting, false);
    pthread_join(registrar, NULL);
}

static void run_model(void)
{
    static struct actor actors[MAX_THREADS];
    pthread_t threads[MAX_THREADS];
    const unsigned count = (unsigned)wanted.threads;
    uint8_t *arena = pages_map((size_t)count * (SLOTS_PER_THREAD - 1) * SLOT_SIZE);
    unsigned long long done = 0;

    for (unsigned i = 0; i < count; i++) {
        actors[i].number = i;
        actor_open(&actors[i], arena);
    }
    for (unsigned i = 0; i < count; i++)
        threads[i] = thread_start(act, &actors[i]);
    for (unsigned i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        done += actors[i].done;
        cu.EventDestroy(actors[i].events[0]);
        cu.EventDestroy(actors[i].events[1]);
        close(actors[i].file);
    }
    printf("# %llu operations on %u threads, seed %llu\n", done, count, wanted.seed);
    EXPECT_EQ(done, wanted.operations);
}

TEST(random_operations_match_the_model)
{
    struct bystander *bystanders[BYSTANDERS];
    const char *decision = getenv("PINSHIM_TEST_DECISION");

    if (!decision || !strstr(decision, "aliased")) {
        run_model();
        return;
    }
    /* Where pages are swapped, it runs beside threads of every awkward kind. */
    uint8_t *pages = pages_map(BYSTANDERS * BYSTANDER_PAGES);
    fixture_kernels();
    for (size_t i = 0; i < BYSTANDERS; i++)
        bystanders[i] = bystander_start((enum habit)i, pages + i * BYSTANDER_PAGES);
    word_store(&acting, true);
    registrar = thread_start(register_the_bystanders_pages, pages);
    test_defer(stop_registrar, NULL);
    run_model();
    for (size_t i = 0; i < BYSTANDERS; i++)
        bystander_finish(bystanders[i]);
}

static bool parse(const char *text, unsigned long long *number)
{
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end && !errno;
}

/* The linker sends the start of the program here, so the harness sees none of these numbers. */
int harness_main(int argc, char **argv) __asm__("__real_main");
int model_main(int argc, char **argv) __asm__("__wrap_main");

int model_main(int argc, char **argv)
{
    unsigned long long *numbers[] = {&wanted.operations, &wanted.seed, &wanted.threads};
    bool valid = (size_t)argc <= 1 + COUNT_OF(numbers);
    for (int i = 1; valid && i < argc; i++)
        valid = parse(argv[i], numbers[i - 1]);
    if (!valid || !wanted.operations || !wanted.threads || wanted.threads > MAX_THREADS) {
        fprintf(stderr, "usage: %s [OPERATIONS [SEED [THREADS, 1 to %d]]]\n", argv[0], MAX_THREADS);
        return USAGE_ERROR;
    }
    return harness_main(1, (char *[]){argv[0], NULL});
}
