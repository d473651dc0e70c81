/* One-dimensional copies in every form, and kernels. */
#include "families.h"
#include "scene.h"

static void copy_with_device(void)
{
    unsigned char *host = range.host;
    CUdeviceptr address = range.address;
    size_t size = range.size;

    BLOCKING("HtoD", cu.MemcpyHtoD(gpu, host, size));
    BLOCKING("DtoH", cu.MemcpyDtoH(host, gpu, size));
    QUEUED("HtoDAsync", cu.MemcpyHtoDAsync(gpu + 3, host + 11, size - 18, stream));
    QUEUED("DtoHAsync", cu.MemcpyDtoHAsync(host + 11, gpu + 3, size - 18, stream));
    BLOCKING("cuMemcpy down", cu.Memcpy(address + 1, gpu, size - 1));
    QUEUED("cuMemcpyAsync up", cu.MemcpyAsync(gpu, address, size - 1, stream));
    SETTLED("DtoD down", cu.MemcpyDtoD(address, gpu + 1, size));
    QUEUED("DtoDAsync up", cu.MemcpyDtoDAsync(gpu, address + 2, size - 2, stream));
    SETTLED("Peer up", cu.MemcpyPeer(gpu, context, address, context, size));
    QUEUED("PeerAsync down", cu.MemcpyPeerAsync(address, context, gpu, context, size, stream));
    BLOCKING("per-thread DtoH", cu_per_thread.MemcpyDtoH(host, gpu, size));
    SETTLED("per-thread HtoDAsync", cu_per_thread.MemcpyHtoDAsync(gpu, host, size, NULL));
    answer_code("no bytes", cu.MemcpyDtoH(host, gpu, 0));
    answer_code("null device pointer", cu.MemcpyHtoD(0, host, size));
    BLOCKING("past the device buffer", cu.MemcpyHtoD(gpu + LARGE + MARGIN - size + 1, host, size));
}

static void copy_with_host(void)
{
    size_t size = range.size;
    unsigned char *pageable = pages_map(size);
    CUdeviceptr pageable_address = client_address(pageable);

    QUEUED("cuMemcpyAsync from pageable",
           cu.MemcpyAsync(range.address, pageable_address, size, stream));
    SETTLED("HtoD from pageable into it", cu.MemcpyHtoD(range.address + 1, pageable, size - 1));
    scene_refill("to pageable");
    CUresult result = cu.Memcpy(pageable_address, range.address, size);
    answer("cuMemcpy to pageable", "%d %08x", result, digest(pageable, size));
    result = cu.MemcpyDtoH(pageable, range.address + 1, size - 1);
    answer("DtoH from it to pageable", "%d %08x", result, digest(pageable, size));
    pages_unmap(pageable, size);

    BLOCKING("within itself", cu.Memcpy(range.address + size / 2 + 1, range.address, size / 2));
    range_open(&other);
    BLOCKING("cuMemcpy to another", cu.Memcpy(other.address + 77, range.address, size - 77));
    QUEUED("DtoDAsync from another",
           cu.MemcpyDtoDAsync(range.address, other.address + 77, size - 77, stream));
    QUEUED("HtoDAsync to another", cu.MemcpyHtoDAsync(other.address, range.host, size, stream));
    answer_code("past the other's end", cu.Memcpy(other.address + 1, range.address, size));
    range_close(&other);
}

static void run_kernels(void)
{
    struct kernels kernels;
    CUdeviceptr bytes = range_device_address();
    CUdeviceptr words = bytes + range_lead();
    size_t count = 2 * range_words();

    NEED(kernels_load(&kernels));
    QUEUED("kernel reads", kernel_launch(kernels.add_u32, stream, gpu, words, count, 1));
    QUEUED("kernel updates", kernel_launch(kernels.add_u32, stream, words, words, count, 3));
    SETTLED("kernel writes both ends",
            kernel_launch(kernels.add_u8, NULL, bytes, gpu, 2, range.size - 1, 5));
    NEED(cu.ModuleUnload(kernels.module));
}

static void copy_and_launch(void)
{
    copy_with_device();
    copy_with_host();
    run_kernels();
}

void linear_calls(void)
{
    for_each_subject(copy_and_launch);
}
