/* Calls at a range's limits: leaving it, entering it, crossing into the next, and READ_ONLY. */
#include "families.h"
#include "scene.h"

static void cross_edges(void)
{
    unsigned char *last = range.host + range.size - 1;
    CUdeviceptr last_address = range.address + range.size - 1;

    BLOCKING("HtoD, one byte too long", cu.MemcpyHtoD(gpu, range.host, range.size + 1));
    QUEUED("DtoHAsync, one byte too long",
           cu.MemcpyDtoHAsync(range.host, gpu, range.size + 1, stream));
    answer_code("DtoH out of the last byte", cu.MemcpyDtoH(last, gpu, 2));
    answer_code("cuMemcpy out of the last byte", cu.Memcpy(gpu, last_address, 2));
    answer_code("DtoD out of the last byte", cu.MemcpyDtoD(last_address, gpu, 2));
    answer_code("DtoD from just outside", cu.MemcpyDtoD(gpu, last_address + 1, 1));
    answer_code("memset just outside", cu.MemsetD8(range.address - 1, 1, 1));
    answer_code("HtoD of SIZE_MAX bytes", cu.MemcpyHtoD(gpu, range.host, SIZE_MAX));
    BLOCKING("HtoD from before into it", cu.MemcpyHtoD(gpu, range.host - 9, 500));
    BLOCKING("DtoH over all of it", cu.MemcpyDtoH(range.host - 9, gpu, range.size + 18));
    QUEUED("HtoDAsync over all of it",
           cu.MemcpyHtoDAsync(gpu, range.host - 9, range.size + 18, stream));
    SETTLED("memset from before into it", cu.MemsetD8(client_address(range.host - 9), 1, 500));
}

static void cross_into_next(void)
{
    unsigned char *end = range.host + range.size;
    CUDA_MEMCPY2D rows = {
        .srcMemoryType = CU_MEMORYTYPE_HOST,
        .srcHost = end - 32,
        .srcPitch = 32,
        .dstMemoryType = CU_MEMORYTYPE_DEVICE,
        .dstDevice = gpu,
        .dstPitch = 16,
        .WidthInBytes = 16,
        .Height = 2,
    };

    NEED(cu.MemHostRegister(end, MARGIN, subject->flags));
    answer_code("HtoD across two", cu.MemcpyHtoD(gpu, end - 8, 16));
    answer_code("DtoH across two", cu.MemcpyDtoH(end - 8, gpu, 16));
    answer_code("2D across two", cu.Memcpy2D(&rows));
    answer_code("memset across two", cu.MemsetD8(range.address + range.size - 8, 1, 16));
    BLOCKING("DtoH into the second", cu.MemcpyDtoH(end, gpu, MARGIN));
    BLOCKING("DtoH up to the second", cu.MemcpyDtoH(end - 100, gpu, 100));
    answer_code("unregister the second", cu.MemHostUnregister(end));
    BLOCKING("the first outlives it", cu.MemcpyHtoD(gpu, end - 100, 100));
}

static void write_to_read_only(void)
{
    NEED(cu.MemHostUnregister(range.host));
    NEED(cu.MemHostRegister(range.host, range.size, subject->flags | CU_MEMHOSTREGISTER_READ_ONLY));
    if (subject->by_device)
        range.address = range_device_address();
    BLOCKING("READ_ONLY, HtoD", cu.MemcpyHtoD(gpu, range.host, range.size));
    BLOCKING("READ_ONLY, DtoH", cu.MemcpyDtoH(range.host, gpu, range.size));
    QUEUED("READ_ONLY, cuMemcpyAsync down", cu.MemcpyAsync(range.address, gpu, 100, stream));
    SETTLED("READ_ONLY, memset", cu.MemsetD8(range.address, 1, range.size));
}

static void edge_calls(void)
{
    cross_edges();
    cross_into_next();
    write_to_read_only();
}

void neighbour_calls(void)
{
    for_each_subject(edge_calls);
}
