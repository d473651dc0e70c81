// An ordinary CUDA runtime program. It fills three buffers of exactly 4 MiB after registering
// them, and reads a kernel's result before unregistering, so copying at those two calls fails it.
#include "check.h"

static const unsigned COUNT = 1 << 20;
static const unsigned BLOCK = 256;

struct Buffer {
    unsigned *host;
    unsigned *device;

    Buffer() : host(static_cast<unsigned *>(aligned_alloc(4096, COUNT * sizeof *host)))
    {
        CHECK(cudaHostRegister(host, COUNT * sizeof *host, cudaHostRegisterMapped));
        CHECK(cudaHostGetDevicePointer(&device, host, 0));
    }

    ~Buffer()
    {
        CHECK(cudaHostUnregister(host));
        free(host);
    }
};

__global__ void add(unsigned *sum, const unsigned *a, const unsigned *b)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    sum[i] = a[i] + b[i];
}

int main()
{
    CHECK(cudaSetDeviceFlags(cudaDeviceMapHost));
    Buffer a, b, sum;

    for (unsigned round = 1; round <= 3; round++) {
        for (unsigned i = 0; i < COUNT; i++) {
            a.host[i] = i + round;
            b.host[i] = i * round;
            sum.host[i] = 0;
        }
        add<<<COUNT / BLOCK, BLOCK>>>(sum.device, a.device, b.device);
        wait_for_kernels();
        expect(sum.host, COUNT, "the kernel", [=](unsigned i) { return i + round + i * round; });
    }
    return 0;
}
