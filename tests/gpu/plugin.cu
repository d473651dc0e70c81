// A plug-in for plugin_host.cu. With -DPADDING=N its kernel has the same name and another layout.
#include <vector>

#include "check.h"

#ifndef PADDING
#define PADDING 1
#endif

struct Padding {
    char bytes[PADDING];
};

__global__ void add(Padding, unsigned *words, unsigned count, unsigned amount)
{
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x)
        words[i] += amount;
}

extern "C" void add_to(unsigned *words, unsigned count, unsigned amount)
{
    add<<<1, 1024>>>(Padding{}, words, count, amount);
    wait_for_kernels();
}

extern "C" void register_by_itself(unsigned count)
{
    std::vector<unsigned> words(count, 1);
    CHECK(cudaHostRegister(words.data(), count * sizeof words[0], 0));
    add_to(words.data(), count, 2);
    expect(words.data(), count, "the plug-in's launch", [](unsigned) { return 3; });
    CHECK(cudaHostUnregister(words.data()));
}
