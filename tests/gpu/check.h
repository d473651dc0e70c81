// What the programs for nvcc share. Any failure ends the program with status 1.
#ifndef PINSHIM_TEST_GPU_CHECK_H
#define PINSHIM_TEST_GPU_CHECK_H

#include <cstdio>
#include <cstdlib>

#define CHECK(call) check(call, #call)

static inline void check(cudaError_t error, const char *call)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "%s failed: %s\n", call, cudaGetErrorName(error));
        exit(1);
    }
}

static inline void require(bool condition, const char *failure)
{
    if (!condition) {
        fprintf(stderr, "%s\n", failure);
        exit(1);
    }
}

static inline void wait_for_kernels()
{
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
}

template <typename Word, typename Rule> void fill(Word *words, unsigned count, Rule rule)
{
    for (unsigned i = 0; i < count; i++)
        words[i] = rule(i);
}

template <typename Word, typename Rule>
void expect(const Word *words, unsigned count, const char *step, Rule rule)
{
    for (unsigned i = 0; i < count; i++) {
        if (words[i] != Word(rule(i))) {
            fprintf(stderr, "wrong data after %s: element %u is %.0f, not %.0f\n", step, i,
                    double(words[i]), double(rule(i)));
            exit(1);
        }
    }
}

#endif
