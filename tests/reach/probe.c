/* The scratch graph's method, against each way in which an old driver might differ. */
#include "os/pages.h"
#include "shim/arguments/layout_probe.h"
#include "shim/gpu/driver.h"
#include "support/harness.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum quirk {
    NONE,
    DIRTY_PADDING,    /* nodes are built on what the last probe left */
    TAKES_ANY_SIZE,   /* a packed buffer's size is not checked */
    TAKES_ONLY_TOTAL, /* or must be exact */
    ROUNDS_THE_TOTAL, /* or may include padding at the end */
    KEEPS_THE_LIST,   /* a node reads back the caller's own pointers */
    SEPARATE_VALUES,  /* or a block for each value */
    NO_LIST,          /* or nothing */
    DANGLING_LIST,    /* or memory that is gone */
    QUIRKS
};

static struct {
    enum quirk quirk;
    const struct parameter *parameters;
    unsigned count, nodes;
    void **lists[2];
    unsigned char *bytes[2];
} fake;

static size_t total(void)
{
    return fake.count
               ? fake.parameters[fake.count - 1].offset + fake.parameters[fake.count - 1].size
               : 0;
}

static bool takes_size(size_t size)
{
    if (!fake.count || fake.quirk == TAKES_ANY_SIZE)
        return true;
    if (fake.quirk == TAKES_ONLY_TOTAL)
        return size == total();
    return size <= (fake.quirk == ROUNDS_THE_TOTAL ? (total() + 7) / 8 * 8 : total());
}

/* Where `size` bytes end at a guard page. */
static void *before_guard(size_t size)
{
    char *pages = mmap(NULL, 2 * page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    EXPECT_OK(mprotect(pages, page_size(), PROT_READ | PROT_WRITE));
    return pages + page_size() - size;
}

static CUresult add_node(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                         const CUDA_KERNEL_NODE_PARAMS *params)
{
    EXPECT(graph && !after && !count);
    if (params->extra)
        return takes_size(*(size_t *)params->extra[3]) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    if (!params->kernelParams)
        return fake.count ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;

    unsigned index = fake.nodes++ % 2;
    void **list = fake.lists[index] = before_guard(fake.count * sizeof *list);
    if (fake.quirk != DIRTY_PADDING || !fake.bytes[index])
        fake.bytes[index] = before_guard(fake.quirk == DIRTY_PADDING ? page_size() : total());
    for (unsigned i = 0; i < fake.count; i++) {
        struct parameter one = fake.parameters[i];
        list[i] =
            fake.quirk == SEPARATE_VALUES ? before_guard(one.size) : fake.bytes[index] + one.offset;
        memcpy(list[i], params->kernelParams[i], one.size);
        if (fake.quirk == KEEPS_THE_LIST)
            list[i] = params->kernelParams[i];
    }
    *node = (CUgraphNode)&fake.lists[index];
    return CUDA_SUCCESS;
}

static CUresult read_node(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *params)
{
    if (fake.quirk != NO_LIST)
        params->kernelParams = fake.quirk == DANGLING_LIST ? before_guard(0) : *(void ***)node;
    return CUDA_SUCCESS;
}

static CUresult create_graph(CUgraph *graph, unsigned flags)
{
    *graph = (CUgraph)&fake;
    return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

void *driver_function(enum driver_call call)
{
    if (call == DRIVER_GraphCreate)
        return create_graph;
    if (call == DRIVER_GraphAddKernelNode)
        return add_node;
    return call == DRIVER_GraphKernelNodeGetParams ? read_node : NULL;
}

/* Whether the probe gave a layout. If it did, that is the right one. */
static bool learns(enum quirk quirk, const struct parameter *parameters, unsigned count)
{
    struct layout *layout = calloc(1, sizeof *layout);

    test_note("quirk %d, %u parameters", quirk, count);
    fake.quirk = quirk;
    fake.parameters = parameters;
    fake.count = count;
    CUresult result = layout_probe((CUDA_KERNEL_NODE_PARAMS){0}, &layout);
    test_defer(free, layout);
    if (!result) {
        EXPECT_EQ(layout->count, count);
        EXPECT_BYTES(layout->parameters, parameters, count * sizeof *parameters);
    }
    return !result;
}

static const struct parameter mixed[] = {{0, 1}, {8, 8}, {16, 4}, {24, 40}, {64, 2}};

TEST(probe_learns_every_shape)
{
    struct parameter bytes[256];

    for (unsigned i = 0; i < COUNT_OF(bytes); i++)
        bytes[i] = (struct parameter){i, 1};
    for (unsigned count = 0; count <= COUNT_OF(mixed); count++)
        EXPECT(learns(NONE, mixed, count));
    EXPECT(learns(NONE, bytes, COUNT_OF(bytes)));
    EXPECT(learns(NONE, (struct parameter[]){{0, OLD_MAX_PARAMETER_BYTES}}, 1));
}

TEST(probe_is_not_misled_by_an_earlier_one)
{
    memset(fake.bytes, 0, sizeof fake.bytes);
    EXPECT(learns(DIRTY_PADDING, (struct parameter[]){{0, 66}}, 1));
    EXPECT(learns(DIRTY_PADDING, mixed, COUNT_OF(mixed)));
}

TEST(probe_gives_up_where_a_driver_differs)
{
    for (enum quirk quirk = TAKES_ANY_SIZE; quirk < QUIRKS; quirk++)
        EXPECT(!learns(quirk, mixed, COUNT_OF(mixed)));
}

/* Driver 580 puts a first parameter that is aligned to 64 bytes at 48. */
TEST(probe_gives_up_if_the_first_parameter_is_not_at_the_start)
{
    EXPECT(!learns(NONE, (struct parameter[]){{48, 64}, {112, 1}}, 2));
}
