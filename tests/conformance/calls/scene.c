#include "scene.h"

#include <string.h>
#include <sys/mman.h>

enum {
    SHIFTS = 4093,
    NOISE_SIZE = LARGE + 2 * BIG_PAGE + SHIFTS
};

static const struct subject subjects[] = {
    {"small by host", 101, 1001, 0, false},
    {"small by device", 3501, 1001, CU_MEMHOSTREGISTER_DEVICEMAP, true},
    {"medium by host", 1237, 200003, CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_PORTABLE,
     false},
    {"large by host", 2051, LARGE, 0, false},
    {"large by device", 2051, LARGE, 0, true},
};

CUcontext context;
CUstream stream;
const struct subject *subject;
struct range range;
struct range other;
CUdeviceptr gpu;

/* Every fill is a window on this, which is much quicker than making new numbers. */
static uint64_t noise[NOISE_SIZE / sizeof(uint64_t) + 1];
static unsigned char read_back[LARGE + MARGIN];

static const unsigned char *noise_window(uint32_t seed)
{
    return (const unsigned char *)noise + seed % SHIFTS;
}

void scene_start(void)
{
    uint64_t state = 88172645463325252U;

    for (size_t i = 0; i < COUNT(noise); i++) {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        noise[i] = state;
    }
    NEED(client_start(&context));
    NEED(cu.StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    NEED(cu.MemAlloc(&gpu, LARGE + MARGIN));
}

void scene_stop(void)
{
    NEED(cu.MemFree(gpu));
    NEED(cu.StreamDestroy(stream));
    NEED(cu.DevicePrimaryCtxRelease(0));
}

void for_each_subject(void (*calls)(void))
{
    for (subject = subjects; subject < subjects + COUNT(subjects); subject++) {
        transcript_subject(subject->name);
        range_open(&range);
        calls();
        range_close(&range);
    }
    transcript_subject(NULL);
}

void fill(void *bytes, size_t size, uint32_t seed)
{
    memcpy(bytes, noise_window(seed), size);
}

unsigned char *pages_map(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    NEED(pages == MAP_FAILED);
    fill(pages, size, (uint32_t)size);
    return pages;
}

void pages_unmap(void *pages, size_t size)
{
    NEED(munmap(pages, size));
}

void range_open(struct range *opened)
{
    opened->size = subject->size;
    opened->pages = pages_map(opened->size + BIG_PAGE);
    /* As NumPy does, which leaves the range in two VMAs. */
    if (opened->size == LARGE)
        madvise(opened->pages + BIG_PAGE, opened->size, MADV_HUGEPAGE);
    opened->host = opened->pages + subject->page_offset;
    opened->address = client_address(opened->host);
    NEED(cu.MemHostRegister(opened->host, opened->size, subject->flags));
    if (subject->by_device)
        NEED(cu.MemHostGetDevicePointer(&opened->address, opened->host, 0));
}

static uint32_t range_digest(const struct range *digested)
{
    return digest(digested->host - MARGIN, digested->size + 2 * MARGIN);
}

void range_close(struct range *closed)
{
    uint32_t before = range_digest(closed);

    NEED(cu.MemHostUnregister(closed->host));
    NEED(range_digest(closed) != before);
    pages_unmap(closed->pages, closed->size + BIG_PAGE);
    *closed = (struct range){0};
}

size_t range_lead(void)
{
    return -subject->page_offset % sizeof(uint64_t);
}

size_t range_words(void)
{
    return (range.size - range_lead()) / sizeof(uint64_t);
}

CUdeviceptr range_device_address(void)
{
    CUdeviceptr address = 0;

    NEED(cu.MemHostGetDevicePointer(&address, range.host, 0));
    return address;
}

uint32_t gpu_digest(size_t size)
{
    NEED(cu.MemcpyDtoH(read_back, gpu, size));
    return digest(read_back, size);
}

const char *locate(CUdeviceptr address)
{
    const struct {
        const char *name;
        CUdeviceptr base;
    } places[] = {
        {"range", client_address(range.host)},
        {"range", range.address},
        {"other", client_address(other.host)},
        {"other", other.address},
        {"gpu", gpu},
    };

    if (!address)
        return "null";
    for (size_t i = 0; i < COUNT(places); i++)
        if (places[i].base && address - places[i].base < range.size)
            return text("%s+%llu", places[i].name, address - places[i].base);
    return "elsewhere";
}

void scene_refill(const char *call)
{
    uint32_t seed = digest(call, strlen(call)) % SHIFTS;

    /* A batch that failed may still be running its first copies. */
    NEED(cu.CtxSynchronize());
    NEED(cu.MemcpyHtoD(gpu, noise_window(seed), range.size + MARGIN));
    NEED(cu.CtxSynchronize());
    fill(range.host - MARGIN, range.size + 2 * MARGIN, seed + 1000);
    if (other.host)
        fill(other.host - MARGIN, other.size + 2 * MARGIN, seed + 2000);
}

void scene_answer(const char *call, CUresult result, enum wait wait)
{
    if (wait == WAIT_FOR_STREAM)
        NEED(cu.StreamSynchronize(stream));
    if (wait == WAIT_FOR_CONTEXT)
        NEED(cu.CtxSynchronize());

    /* The host's bytes first: reading the device's is one more wait. */
    const char *host = text("range %08x", range_digest(&range));
    if (other.host)
        host = text("%s other %08x", host, range_digest(&other));
    answer(call, "%d %s gpu %08x", result, host, gpu_digest(range.size + MARGIN));
}
