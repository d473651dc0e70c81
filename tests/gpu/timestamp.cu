// A number and a pointer that only the kernels' C++ names tell apart, at JetPack 4's addresses.
#include <cstdint>

#include <sys/mman.h>

#include "check.h"

static const uint64_t ADDRESS = 0x7f80000000, SIZE = 8 << 20;

__global__ void store_number(uint64_t *out, uint64_t number)
{
    *out = number;
}

__global__ void store_element(uint64_t *out, const uint64_t *element)
{
    *out = *element;
}

static uint64_t fetch(const uint64_t *device)
{
    uint64_t value = 0;
    wait_for_kernels();
    CHECK(cudaMemcpy(&value, device, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

int main()
{
    auto *words =
        static_cast<uint64_t *>(mmap(reinterpret_cast<void *>(ADDRESS), SIZE,
                                     PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    uint64_t *out;
    require(reinterpret_cast<uint64_t>(words) == ADDRESS, "the address is in use");
    CHECK(cudaMalloc(&out, sizeof *out));
    CHECK(cudaHostRegister(words, SIZE, 0));

    for (uint64_t timestamp = ADDRESS; timestamp <= ADDRESS + SIZE; timestamp += SIZE / 8) {
        store_number<<<1, 1>>>(out, timestamp);
        require(fetch(out) == timestamp, "wrong data: the kernel got another number");
    }
    words[9] = 77;
    store_element<<<1, 1>>>(out, words + 9);
    require(fetch(out) == 77, "wrong data: the kernel read another word");
    CHECK(cudaHostUnregister(words));
    return 0;
}
