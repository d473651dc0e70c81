// Thrust's algorithms on the GPU, given a registered vector's host addresses as begin and end.
#include <vector>

#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include "check.h"

static const unsigned COUNT = 1500000;

struct Triple {
    __host__ __device__ unsigned operator()(unsigned word) const
    {
        return 3 * word;
    }
};

int main()
{
    std::vector<unsigned> words(COUNT);
    unsigned *begin = words.data(), *end = begin + COUNT;
    CHECK(cudaHostRegister(begin, COUNT * sizeof *begin, 0));

    for (unsigned round = 0; round < 2; round++) {
        fill(begin, COUNT, [=](unsigned i) { return COUNT - 1 - i + round; });
        require(thrust::reduce(thrust::device, begin, end, 0ULL) ==
                    COUNT * (COUNT - 1ULL) / 2 + COUNT * round,
                "wrong data: the sum differs");
        thrust::transform(thrust::device, begin, end, begin, Triple());
        thrust::sort(thrust::device, begin, end);
        wait_for_kernels();
        expect(begin, COUNT, "sorting", [=](unsigned i) { return 3 * (i + round); });
    }
    CHECK(cudaHostUnregister(begin));
    return 0;
}
