/* Every pointer attribute, asked singly and in a list, and the other questions about a pointer. */
#include <string.h>
#include <unistd.h>

#include "families.h"
#include "scene.h"

static const char *const attribute_names[] = {
    "attribute 0",
    "CONTEXT",
    "MEMORY_TYPE",
    "DEVICE_POINTER",
    "HOST_POINTER",
    "P2P_TOKENS",
    "SYNC_MEMOPS",
    "BUFFER_ID",
    "IS_MANAGED",
    "DEVICE_ORDINAL",
    "IS_LEGACY_CUDA_IPC_CAPABLE",
    "RANGE_START_ADDR",
    "RANGE_SIZE",
    "MAPPED",
    "ALLOWED_HANDLE_TYPES",
    "IS_GPU_DIRECT_RDMA_CAPABLE",
    "ACCESS_FLAGS",
    "MEMPOOL_HANDLE",
    "MAPPING_SIZE",
    "MAPPING_BASE_ADDR",
    "MEMORY_BLOCK_ID",
    "IS_HW_DECOMPRESS_CAPABLE",
};

struct reply {
    CUresult result;
    size_t width;
    uint64_t value;
};

static CUresult ask_once(bool plural, int attribute, CUdeviceptr address, void *data)
{
    return plural ? cu.PointerGetAttributes(1, &attribute, &data, address)
                  : cu.PointerGetAttribute(data, attribute, address);
}

/* Asks over two different fills: the bytes that then agree are those that were written. */
static struct reply ask(bool plural, int attribute, CUdeviceptr address)
{
    _Alignas(uint64_t) unsigned char zeros[32] = {0};
    _Alignas(uint64_t) unsigned char ones[sizeof zeros];
    struct reply reply = {.result = ask_once(plural, attribute, address, zeros)};

    memset(ones, 0xff, sizeof ones);
    ask_once(plural, attribute, address, ones);
    while (reply.width < sizeof zeros && zeros[reply.width] == ones[reply.width])
        reply.width++;
    memcpy(&reply.value, zeros, sizeof reply.value);
    return reply;
}

static uint64_t page_size(void)
{
    return (uint64_t)sysconf(_SC_PAGESIZE);
}

static const char *describe_mapping_size(uint64_t size)
{
    uint64_t pages = (range.address % page_size() + range.size + page_size() - 1) / page_size();

    if (size == range.size)
        return "the range's size";
    return size == pages * page_size() ? "the size of its pages" : "another size";
}

static const char *describe_mapping_base(CUdeviceptr base)
{
    if (base == range.address)
        return "the range's start";
    return base == range.address / page_size() * page_size() ? "its first page" : "elsewhere";
}

static const char *describe_device_pointer(CUdeviceptr address)
{
    CUdeviceptr start = 0;

    if (cu.MemHostGetDevicePointer(&start, range.host, 0) != CUDA_SUCCESS)
        return locate(address);
    if (address - start >= range.size && address - client_address(range.host) < range.size)
        return "the host address";
    return text("device%+lld", (long long)(address - start));
}

static const char *describe(int attribute, uint64_t value)
{
    if (value == 0)
        return "0";
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        return value == (uintptr_t)context ? "this context" : "another context";
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return describe_device_pointer(value);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        return text("host%+lld", (long long)(value - client_address(range.host)));
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        return locate(value);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        return describe_mapping_size(value);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        return describe_mapping_base(value);
    case CU_POINTER_ATTRIBUTE_P2P_TOKENS:
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
        return "not 0";
    default:
        return text("%lld", (long long)value);
    }
}

static void answer_attribute(const char *call, bool plural, int attribute, CUdeviceptr address)
{
    struct reply reply = ask(plural, attribute, address);

    if (reply.result != CUDA_SUCCESS)
        answer_code(call, reply.result);
    else
        answer(call, "0 %zu bytes: %s", reply.width, describe(attribute, reply.value));
}

/* The device pointer comes last, because asking for it can change how a range is backed. */
static void ask_everything(const char *prefix, CUdeviceptr address)
{
    const int last = CU_POINTER_ATTRIBUTE_DEVICE_POINTER;

    for (int attribute = 0; attribute < (int)COUNT(attribute_names); attribute++) {
        const char *name = attribute_names[attribute];

        if (attribute == last)
            continue;
        answer_attribute(text("%splural %s", prefix, name), true, attribute, address);
        answer_attribute(text("%ssingle %s", prefix, name), false, attribute, address);
    }
    answer_attribute(text("%splural DEVICE_POINTER", prefix), true, last, address);
    answer_attribute(text("%ssingle DEVICE_POINTER", prefix), false, last, address);
    answer_attribute(text("%splural DEVICE_POINTER again", prefix), true, last, address);
}

static void ask_identity(int attribute, uint64_t at_first)
{
    uint64_t start = ask(false, attribute, range.address).value;
    uint64_t end = ask(true, attribute, range.address + range.size - 1).value;

    range_open(&other);
    answer(text("%s is one", attribute_names[attribute]), "throughout %s, over time %s, alone %s",
           yes_or_no(start == end), yes_or_no(start == at_first),
           yes_or_no(start != ask(false, attribute, other.address).value));
    range_close(&other);
}

static void ask_extent(const char *place, long offset)
{
    CUdeviceptr base = 0;
    size_t size = 0;
    unsigned flags = 0;
    CUresult result = cu.MemGetAddressRange(&base, &size, range.address + offset);

    answer(text("address range, %s", place), "%d %s", result,
           result ? "-" : text("%s size %zu", locate(base), size));
    result = cu.MemHostGetFlags(&flags, range.host + offset);
    answer(text("flags, %s", place), "%d %u", result, result ? 0 : flags);
    answer_attribute(text("MEMORY_TYPE, %s", place), false, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                     range.address + offset);
}

static void ask_several(void)
{
    int attributes[] = {CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_HOST_POINTER,
                        CU_POINTER_ATTRIBUTE_MEMORY_TYPE};
    uint64_t size = 0, host = 0;
    unsigned type = 0;
    void *data[] = {&size, &host, &type};
    CUresult result = cu.PointerGetAttributes(3, attributes, data, range.address + 5);

    answer("three attributes", "%d %llu %s %u", result, (unsigned long long)size, locate(host),
           type);
    answer_code("no attributes", cu.PointerGetAttributes(0, attributes, data, range.address));
    answer_code("null list", cu.PointerGetAttributes(1, NULL, data, range.address));
    answer_code("null results", cu.PointerGetAttributes(1, attributes, NULL, range.address));
    answer_code("null result", cu.PointerGetAttribute(NULL, attributes[0], range.address));
    answer_code("attribute 999", cu.PointerGetAttribute(&size, 999, range.address));
    answer_code("address range, null results", cu.MemGetAddressRange(NULL, NULL, range.address));
    answer_code("address range before, null results",
                cu.MemGetAddressRange(NULL, NULL, range.address - 1));
    answer_code("flags, null result", cu.MemHostGetFlags(NULL, range.host));
}

static void set_attributes(void)
{
    const int sync = CU_POINTER_ATTRIBUTE_SYNC_MEMOPS;
    const unsigned on = 1, off = 0;
    CUdeviceptr last = range.address + range.size - 1;

    answer_code("set SYNC_MEMOPS", cu.PointerSetAttribute(&on, sync, range.address + 1));
    answer_attribute("SYNC_MEMOPS once set", false, sync, last);
    answer_code("clear SYNC_MEMOPS", cu.PointerSetAttribute(&off, sync, last));
    answer_attribute("SYNC_MEMOPS once cleared", true, sync, range.address);
    answer_code("set SYNC_MEMOPS, end", cu.PointerSetAttribute(&on, sync, last + 1));
    answer_code("set IS_MANAGED",
                cu.PointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_IS_MANAGED, range.address));
}

static void ask_about_range(void)
{
    uint64_t buffer = ask(false, CU_POINTER_ATTRIBUTE_BUFFER_ID, range.address).value;
    uint64_t block = ask(false, CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID, range.address).value;

    ask_extent("before", -1);
    ask_extent("start", 0);
    ask_extent("last byte", (long)range.size - 1);
    ask_extent("end", (long)range.size);
    ask_several();
    set_attributes();
    ask_everything("", range.address + range.size - 3);
    ask_identity(CU_POINTER_ATTRIBUTE_BUFFER_ID, buffer);
    ask_identity(CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID, block);
}

/* Small allocations share a block, and report the flags of whichever came first. */
static void ask_flags_of_pinned_memory(void)
{
    for (unsigned given = 0; given < 8; given++) {
        unsigned flags = 0;
        void *block = NULL;
        NEED(cu.MemHostAlloc(&block, LARGE, given));
        CUresult result = cu.MemHostGetFlags(&flags, block);
        answer(text("flags of memory allocated with %u", given), "%d %u", result, flags);
        NEED(cu.MemFreeHost(block));
    }
}

void query_calls(void)
{
    unsigned char *pages = pages_map(BIG_PAGE);

    for_each_subject(ask_about_range);
    NEED(cu.MemHostRegister(pages, BIG_PAGE, CU_MEMHOSTREGISTER_READ_ONLY));
    answer_attribute("ACCESS_FLAGS of READ_ONLY", false, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS,
                     client_address(pages));
    NEED(cu.MemHostUnregister(pages));
    range = (struct range){pages, pages, BIG_PAGE, client_address(pages)};
    ask_everything("unregistered, ", range.address);
    pages_unmap(pages, BIG_PAGE);
    ask_flags_of_pinned_memory();
}
