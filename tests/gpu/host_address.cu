// A desktop program: it registers a vector, and hands its kernels the host address.
//
//     host_address kernel     insists on the registration
//     host_address fall-back  copies to the device and back if that fails
#include <string>
#include <vector>

#include "check.h"

static const unsigned COUNT = 1500000;
static const unsigned GRID = 64, BLOCK = 256;

// With zeros for its last three parameters, this fits the function of every runtime.
extern "C" cudaError_t instantiate(cudaGraphExec_t *, cudaGraph_t, void *, char *,
                                   size_t) asm("cudaGraphInstantiate");

struct Span {
    char tag;
    unsigned *begin, *end;
};

__global__ void add(char tag, unsigned *words, unsigned count, unsigned amount)
{
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += GRID * BLOCK)
        words[i] += amount + tag;
}

__global__ void triple(Span span)
{
    for (long i = blockIdx.x * blockDim.x + threadIdx.x; i < span.end - span.begin;
         i += GRID * BLOCK)
        span.begin[i] *= 3;
}

// A pointer by itself, then an interior one and the end inside a struct.
static void update(unsigned *words, cudaStream_t stream)
{
    add<<<GRID, BLOCK, 0, stream>>>(1, words, COUNT, 4);
    triple<<<GRID, BLOCK, 0, stream>>>(Span{0, words + 1, words + COUNT});
}

template <typename Work> void run_frames(unsigned *words, const char *how, Work work)
{
    for (unsigned frame = 0; frame < 3; frame++) {
        fill(words, COUNT, [=](unsigned i) { return i + frame; });
        work();
        wait_for_kernels();
        expect(words, COUNT, how, [=](unsigned i) { return (i + frame + 5) * (i ? 3 : 1); });
    }
}

static void run_by_copies(unsigned *words)
{
    unsigned *device;
    CHECK(cudaMalloc(&device, COUNT * sizeof *words));
    run_frames(words, "copies", [=] {
        CHECK(cudaMemcpy(device, words, COUNT * sizeof *words, cudaMemcpyHostToDevice));
        update(device, nullptr);
        CHECK(cudaMemcpy(words, device, COUNT * sizeof *words, cudaMemcpyDeviceToHost));
    });
}

static void run_in_place(unsigned *words)
{
    run_frames(words, "launches", [=] { update(words, nullptr); });

    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    update(words, stream);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(instantiate(&instance, graph, nullptr, nullptr, 0));
    run_frames(words, "captured launches", [=] { CHECK(cudaGraphLaunch(instance, stream)); });
    CHECK(cudaHostUnregister(words));
}

int main(int argc, char **argv)
{
    std::string mode = argc > 1 ? argv[1] : "";
    require(mode == "kernel" || mode == "fall-back", "the argument must be kernel or fall-back");

    std::vector<unsigned> words(COUNT);
    cudaError_t refusal = cudaHostRegister(words.data(), COUNT * sizeof words[0], 0);
    if (refusal != cudaSuccess && mode == "fall-back") {
        cudaGetLastError();
        run_by_copies(words.data());
    } else {
        check(refusal, "cudaHostRegister");
        run_in_place(words.data());
    }
    return 0;
}
