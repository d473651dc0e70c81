/* Every way to launch a kernel takes host addresses, as on a desktop. */
#include "words.h"

#include <pthread.h>
#include <string.h>

typedef CUresult launch_fn(const struct addition *addition, CUstream stream);

static void expect_launch_works(launch_fn *launch, enum form form)
{
    static const unsigned flags[] = {0, CU_MEMHOSTREGISTER_DEVICEMAP};

    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        uint32_t *words = words_registered(flags[i]);
        CUstream stream = fixture_stream();
        struct addition addition, before;

        test_note("form %d, flags %u", form, flags[i]);
        addition_make(&addition, form, client_address(words + WORDS / 2), 7);
        memcpy(&before, &addition, sizeof before);
        EXPECT_OK(launch(&addition, stream));
        EXPECT_OK(launch(&addition, stream));
        EXPECT_OK(cu.CtxSynchronize());
        words_expect(words, WORDS / 2, SOME, 14);
        EXPECT_BYTES(&addition, &before, sizeof before);
    }
}

static CUresult plainly(const struct addition *addition, CUstream stream)
{
    return addition_launch(addition, &cu, stream);
}

static CUresult per_thread(const struct addition *addition, CUstream stream)
{
    (void)stream;
    return addition_launch(addition, &cu_per_thread, NULL);
}

static CUresult configured(const struct addition *addition, CUstream stream)
{
    return cu.LaunchKernelEx(&(CUlaunchConfig){4, 1, 1, 64, 1, 1, 0, stream, NULL, 0},
                             addition->params.func, addition->params.kernelParams,
                             addition->params.extra);
}

static CUresult cooperatively(const struct addition *addition, CUstream stream)
{
    return cu.LaunchCooperativeKernel(addition->params.func, 4, 1, 1, 64, 1, 1, 0, stream,
                                      addition->params.kernelParams);
}

static CUresult on_devices(const struct addition *addition, CUstream stream)
{
    CUDA_LAUNCH_PARAMS one = {addition->params.func,        4, 1, 1, 64, 1, 1, 0, stream,
                              addition->params.kernelParams};
    CUresult result = cu.LaunchCooperativeKernelMultiDevice(&one, 1, 0);

    EXPECT(one.kernelParams == addition->params.kernelParams);
    return result;
}

TEST(launch_takes_a_list_and_a_packed_buffer)
{
    for (enum form form = LIST; form < FORMS; form++)
        expect_launch_works(plainly, form);
}

TEST(launch_on_the_per_thread_stream)
{
    expect_launch_works(per_thread, LIST);
}

TEST(new_launch_with_a_configuration)
{
    for (enum form form = LIST; form < FORMS; form++)
        expect_launch_works(configured, form);
}

TEST(launch_cooperatively)
{
    expect_launch_works(cooperatively, LIST);
    expect_launch_works(on_devices, LIST);
}

TEST(launch_the_oldest_way_with_ranges_that_come_and_go)
{
    CUfunction add = fixture_kernels()->add_u32;
    uint32_t *words = (void *)pages_map_like_numpy(WORDS * sizeof *words);
    uint64_t values[] = {client_address(words), 0, SOME, 5};

    EXPECT_OK(cu.FuncSetBlockShape(add, 64, 1, 1));
    EXPECT_OK(cu.ParamSetv(add, 0, values, sizeof values));
    EXPECT_OK(cu.ParamSeti(add, 8, (uint32_t)values[0]));
    EXPECT_OK(cu.ParamSeti(add, 12, (uint32_t)(values[0] >> 32)));
    EXPECT_OK(cu.ParamSetSize(add, sizeof values));
    for (int round = 0; round < 2; round++) {
        /* This one takes the device address that the range had the round before. */
        uint32_t *other = words_registered(CU_MEMHOSTREGISTER_DEVICEMAP);
        words_register(words, WORDS, 0);
        EXPECT_OK(cu.Launch(add));
        EXPECT_OK(cu.LaunchGrid(add, 2, 1));
        EXPECT_OK(cu.LaunchGridAsync(add, 2, 1, NULL));
        EXPECT_OK(cu.CtxSynchronize());
        words_expect(words, 0, SOME, 15);
        words_expect(other, 0, SOME, 0);
        EXPECT_OK(cu.MemHostUnregister(words));
    }
}

TEST(launch_with_a_span_by_value_up_to_the_end)
{
    uint32_t *words = words_registered(0);

    EXPECT_OK(kernel_add_span(fixture_kernels(), NULL, client_address(words),
                              client_address(words + WORDS), 0x10203));
    EXPECT_OK(cu.CtxSynchronize());
    words_expect(words, 0, WORDS, 0x10203);
}

TEST(launch_with_several_ranges_by_either_address)
{
    uint32_t *sum = words_registered(0), *a = words_registered(0);
    CUdeviceptr b = fixture_device_pointer(words_registered(CU_MEMHOSTREGISTER_DEVICEMAP));

    EXPECT_OK(kernel_launch(fixture_kernels()->sum_u32, NULL, client_address(sum),
                            client_address(a + 9), b, SOME));
    EXPECT_OK(cu.CtxSynchronize());
    for (size_t i = 0; i < SOME; i++)
        EXPECT_EQ(sum[i], 2 * i + 9);
}

TEST(launch_sees_what_was_written_and_copied_before_it)
{
    uint32_t *words = words_registered(0), numbers[] = {100, 200};
    CUdeviceptr device = fixture_device_memory(sizeof numbers);
    CUstream stream = fixture_stream();
    struct addition addition;

    EXPECT_OK(cu.MemcpyHtoD(device, numbers, sizeof numbers));
    EXPECT_OK(cu.CtxSynchronize());
    EXPECT_OK(cu.MemcpyDtoHAsync(words, device, sizeof numbers, stream));
    addition_make(&addition, LIST, client_address(words), 1);
    EXPECT_OK(addition_launch(&addition, &cu, stream));
    EXPECT_OK(cu.StreamSynchronize(stream));
    words[1] += 50;
    EXPECT_OK(addition_launch(&addition, &cu, stream));
    EXPECT_OK(cu.StreamSynchronize(stream));
    EXPECT_EQ(words[0], 102);
    EXPECT_EQ(words[1], 252);
}

TEST(launch_is_refused_as_the_driver_refuses_it)
{
    uint32_t *words = words_registered(0);
    struct addition addition;

    addition_make(&addition, LIST, client_address(words), 1);
    addition.params.extra = addition.extra;
    EXPECT_EQ(addition_launch(&addition, &cu, NULL), CUDA_ERROR_INVALID_VALUE);
    addition.params.kernelParams = addition.params.extra = NULL;
    EXPECT_EQ(addition_launch(&addition, &cu, NULL), CUDA_ERROR_INVALID_VALUE);
    addition_make(&addition, LIST, client_address(words), 1);
    addition.list[2] = NULL;
    EXPECT_EQ(addition_launch(&addition, &cu, NULL), CUDA_ERROR_INVALID_VALUE);
    addition_make(&addition, LIST, client_address(words), 1);
    addition.params.func = NULL;
    EXPECT_EQ(addition_launch(&addition, &cu, NULL), CUDA_ERROR_INVALID_HANDLE);
    EXPECT_OK(cu.CtxSynchronize());
    words_expect(words, 0, SOME, 0);
}

enum {
    THREADS = 4,
    ROUNDS = 50
};

struct share {
    CUcontext context;
    struct addition addition;
};

static void *launch_often(void *data)
{
    const struct share *share = data;

    EXPECT_OK(cu.CtxSetCurrent(share->context));
    for (int round = 0; round < ROUNDS; round++) {
        CUfunction again;
        EXPECT_OK(addition_launch(&share->addition, &cu_per_thread, NULL));
        EXPECT_OK(cu.ModuleGetFunction(&again, fixture_kernels()->module, "pinshim_add_u32"));
    }
    EXPECT_OK(cu_per_thread.StreamSynchronize(NULL));
    return NULL;
}

TEST(launch_from_threads_that_race_to_promote_and_to_learn)
{
    uint32_t *words = words_registered(0);
    struct share shares[THREADS];
    pthread_t threads[THREADS];

    for (size_t i = 0; i < THREADS; i++) {
        shares[i].context = fixture_context();
        addition_make(&shares[i].addition, i % FORMS, client_address(words + i * SOME), 1);
    }
    for (size_t i = 0; i < THREADS; i++)
        EXPECT_OK(pthread_create(&threads[i], NULL, launch_often, &shares[i]));
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    words_expect(words, 0, (size_t)THREADS * SOME, ROUNDS);
}
