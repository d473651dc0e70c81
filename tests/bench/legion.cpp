// A step of a Legion program, on its runtime Realm, as a worker that obeys the lines of worker.c.
// The step uploads a tile of 1 MiB, runs a task on it and downloads it. The operation "dense" moves
// the whole tile, and "halo" separate strips of it.
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include <realm.h>
#include <realm/cuda/cuda_module.h>

extern "C" {
#include "cli/kernels.h"
}

using namespace Realm;

namespace
{

enum : Processor::TaskFuncID {
    SERVE = Processor::TASK_ID_FIRST_AVAILABLE,
    INCREMENT
};
constexpr int SIDE = 512, STRIP_EVERY = 64, STRIP_WIDTH = 16;
const Rect<2> tile({0, 0}, {SIDE - 1, SIDE - 1});

[[noreturn]] void give_up(const char *reason)
{
    std::cerr << reason << std::endl;
    std::_Exit(EXIT_FAILURE);
}

uint32_t *words_of(RegionInstance instance)
{
    return AffineAccessor<uint32_t, 2>(instance, 0).ptr(tile.lo);
}

void increment(const void *instance, size_t, const void *, size_t, Processor)
{
    static struct kernels kernels;
    CUdeviceptr words = client_address(words_of(*static_cast<const RegionInstance *>(instance)));
    struct kernel_arguments arguments = {{words, words, SIDE * SIDE, 1}, {}};

    if (!kernels.module && (!client_load() || kernels_load(&kernels)))
        give_up("cannot load the kernels");
    if (kernel_launch_with(&cu, kernels.add_u32, (CUstream)Cuda::get_task_cuda_stream(),
                           &arguments))
        give_up("the task's launch failed");
}

RegionInstance tile_in(Memory::Kind kind)
{
    Memory memory =
        Machine::MemoryQuery(Machine::get_machine()).only_kind(kind).has_capacity(1).first();
    RegionInstance instance;

    // Realm carries on without a GPU when the driver does not start.
    if (!memory.exists())
        give_up("Realm has no GPU");
    RegionInstance::create_instance(instance, memory, tile, std::vector<size_t>{sizeof(uint32_t)},
                                    0, ProfilingRequestSet())
        .wait();
    return instance;
}

Event queue_copy(IndexSpace<2> space, RegionInstance from, RegionInstance to, Event after)
{
    std::vector<CopySrcDstField> sources(1), targets(1);

    return space.copy({sources[0].set_field(from, 0, sizeof(uint32_t))},
                      {targets[0].set_field(to, 0, sizeof(uint32_t))}, ProfilingRequestSet(),
                      after);
}

Processor processor(Processor::Kind kind)
{
    return Machine::ProcessorQuery(Machine::get_machine()).only_kind(kind).first();
}

double time_step(IndexSpace<2> space, RegionInstance host, RegionInstance device)
{
    static const Processor gpu = processor(Processor::TOC_PROC);
    static uint32_t seed;
    uint32_t *words = words_of(host);

    seed += 2;
    for (uint32_t i = 0; i < SIDE * SIDE; i++)
        words[i] = seed + i;

    long long start = Clock::current_time_in_nanoseconds();
    Event uploaded = queue_copy(space, host, device, Event::NO_EVENT);
    queue_copy(space, device, host, gpu.spawn(INCREMENT, &device, sizeof device, uploaded)).wait();
    double seconds = double(Clock::current_time_in_nanoseconds() - start) / 1e9;

    bool dense = space.dense();
    for (uint32_t i = 0; i < SIDE * SIDE; i++)
        if (words[i] != seed + i + (dense || i % STRIP_EVERY < STRIP_WIDTH))
            give_up("wrong data came back from the GPU");
    return seconds;
}

// Pss counts a page once, however often it is mapped here.
long memory_in_use()
{
    std::ifstream smaps("/proc/self/smaps");
    long total = 0;

    for (std::string line; std::getline(smaps, line);)
        if (line.rfind("Pss:", 0) == 0)
            total += std::stol(line.substr(4)) * 1024;
    return total;
}

void serve(const void *, size_t, const void *, size_t, Processor)
{
    RegionInstance host = tile_in(Memory::SYSTEM_MEM), device = tile_in(Memory::GPU_FB_MEM);
    std::vector<Rect<2>> strips;
    std::string verb, operation;

    for (int x = 0; x < SIDE; x += STRIP_EVERY)
        strips.emplace_back(Point<2>(x, 0), Point<2>(x + STRIP_WIDTH - 1, SIDE - 1));
    const IndexSpace<2> dense(tile), halo(strips);

    std::getline(std::cin, verb);
    std::cout << "ok" << std::endl;
    for (long count; std::cin >> verb >> operation >> count;) {
        IndexSpace<2> space = operation == "halo" ? halo : dense;
        double total = 0;

        // The first step of a turn pays for the GPU, which another side had.
        time_step(space, host, device);
        for (long i = 0; i < count; i++)
            total += time_step(space, host, device);
        std::cout << "memory=" << memory_in_use() << ' ' << total / double(count) << std::endl;
    }
}

} // namespace

int main(int argc, char **argv)
{
    Runtime runtime;

    if (!runtime.init(&argc, &argv))
        give_up("Realm did not start");
    runtime.register_task(SERVE, serve);
    runtime.register_task(INCREMENT, increment);
    runtime.shutdown(runtime.collective_spawn(processor(Processor::LOC_PROC), SERVE, nullptr, 0));
    return runtime.wait_for_shutdown();
}
