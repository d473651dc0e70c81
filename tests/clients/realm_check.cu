// A Realm program that moves data through a GPU and checks every word.
//
//     realm_check copy|strided|task -ll:gpu 1 [REALM OPTIONS]
//
// copy     the whole array to the GPU and back
// strided  a set of separate rectangles, then a transposition
// task     a kernel that finds its elements through Realm's replicated heap, by host address
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <realm.h>
#include <realm/cuda/cuda_module.h>

using namespace Realm;

namespace
{

using Word = unsigned;
using Accessor = MultiAffineAccessor<Word, 2>;

constexpr Processor::TaskFuncID MAIN_TASK = Processor::TASK_ID_FIRST_AVAILABLE;
constexpr Processor::TaskFuncID GPU_TASK = MAIN_TASK + 1;
constexpr FieldID FIELD = 0;
constexpr int WIDTH = 2048, HEIGHT = 1024;
constexpr Word UNTOUCHED = 0xFFFFFFFF, INCREMENT = 5;

const Rect<2> whole(Point<2>(0, 0), Point<2>(WIDTH - 1, HEIGHT - 1));

void require(bool condition, const char *failure)
{
    if (!condition) {
        std::fprintf(stderr, "realm_check: %s\n", failure);
        std::_Exit(EXIT_FAILURE);
    }
}

Word original(Point<2> point)
{
    return 3 * (point[1] * WIDTH + point[0]) + 1;
}

RegionInstance create_array(Memory memory, bool transposed = false,
                            const std::vector<Rect<2>> &pieces = {whole})
{
    const int order[2] = {transposed ? 1 : 0, transposed ? 0 : 1};
    InstanceLayoutConstraints fields(std::map<FieldID, size_t>{{FIELD, sizeof(Word)}}, 0);
    std::unique_ptr<InstanceLayoutGeneric> layout(
        InstanceLayoutGeneric::choose_instance_layout<2, int>(whole, pieces, fields, order));
    RegionInstance array;
    RegionInstance::create_instance(array, memory, *layout, ProfilingRequestSet()).wait();
    return array;
}

void copy(IndexSpace<2> space, RegionInstance from, RegionInstance to)
{
    std::vector<CopySrcDstField> source(1), destination(1);
    source[0].set_field(from, FIELD, sizeof(Word));
    destination[0].set_field(to, FIELD, sizeof(Word));
    space.copy(source, destination, ProfilingRequestSet()).wait();
}

template <typename Value> void fill(RegionInstance array, Value value)
{
    AffineAccessor<Word, 2> words(array, FIELD);
    for (PointInRectIterator<2> at(whole); at.valid; at.step())
        words[at.p] = value(at.p);
}

template <typename Value> void expect(RegionInstance array, Value value)
{
    AffineAccessor<Word, 2> words(array, FIELD);
    for (PointInRectIterator<2> at(whole); at.valid; at.step())
        require(words[at.p] == value(at.p), "wrong data came back from the GPU");
}

__global__ void increment(Accessor words)
{
    for (int x = threadIdx.x; x < WIDTH; x += blockDim.x)
        words[Point<2>(x, (int)blockIdx.x)] += INCREMENT;
}

void gpu_task(const void *argument, size_t, const void *, size_t, Processor)
{
    cudaStream_t stream = Cuda::get_task_cuda_stream();
    Accessor words(*static_cast<const RegionInstance *>(argument), FIELD);
    increment<<<HEIGHT, 256, 0, stream>>>(words);
    cudaError_t error = cudaStreamSynchronize(stream);
    if (error == cudaSuccess)
        error = cudaGetLastError();
    require(error == cudaSuccess, cudaGetErrorName(error));
}

struct Arrays {
    RegionInstance source, device, result;
};

void check_copy(const Arrays &arrays)
{
    copy(whole, arrays.source, arrays.device);
    copy(whole, arrays.device, arrays.result);
    expect(arrays.result, original);
}

void check_strided(const Arrays &arrays)
{
    std::vector<Rect<2>> stripes;
    for (int x = 0; x < WIDTH; x += 64)
        stripes.emplace_back(Point<2>(x, 0), Point<2>(x + 16, HEIGHT - 1));
    IndexSpace<2> space(stripes);
    copy(space, arrays.source, arrays.device);
    copy(space, arrays.device, arrays.result);
    expect(arrays.result, [](Point<2> at) { return at[0] % 64 <= 16 ? original(at) : UNTOUCHED; });
    space.destroy();

    RegionInstance transposed = create_array(arrays.device.get_location(), true);
    copy(whole, arrays.source, transposed);
    copy(whole, transposed, arrays.result);
    expect(arrays.result, original);
    transposed.destroy();
}

void check_task(const Arrays &arrays, Processor gpu)
{
    // An accessor carries a single piece's address along, and would never read the heap.
    Rect<2> top = whole, bottom = whole;
    top.hi[1] = HEIGHT / 2 - 1;
    bottom.lo[1] = HEIGHT / 2;
    RegionInstance halves = create_array(arrays.device.get_location(), false, {top, bottom});
    require(!AffineAccessor<Word, 2>::is_compatible(halves, FIELD), "Realm joined the two pieces");

    copy(whole, arrays.source, halves);
    gpu.spawn(GPU_TASK, &halves, sizeof halves).wait();
    copy(whole, halves, arrays.result);
    expect(arrays.result, [](Point<2> at) { return original(at) + INCREMENT; });
    halves.destroy();
}

Processor first_processor(Processor::Kind kind)
{
    return Machine::ProcessorQuery(Machine::get_machine()).only_kind(kind).first();
}

Memory first_memory(Memory::Kind kind)
{
    return Machine::MemoryQuery(Machine::get_machine()).only_kind(kind).has_capacity(1).first();
}

void main_task(const void *argument, size_t size, const void *, size_t, Processor)
{
    // Realm carries on without a GPU when the driver does not start.
    Processor gpu = first_processor(Processor::TOC_PROC);
    Memory system = first_memory(Memory::SYSTEM_MEM), device = first_memory(Memory::GPU_FB_MEM);
    require(gpu.exists() && device.exists(), "Realm has no GPU; is -ll:gpu 1 given?");

    Arrays arrays{create_array(system), create_array(device), create_array(system)};
    fill(arrays.source, original);
    fill(arrays.result, [](Point<2>) { return UNTOUCHED; });

    std::string mode(static_cast<const char *>(argument), size);
    if (mode == "copy")
        check_copy(arrays);
    else if (mode == "strided")
        check_strided(arrays);
    else
        check_task(arrays, gpu);

    for (RegionInstance array : {arrays.source, arrays.device, arrays.result})
        array.destroy();
    std::printf("%s: %d words checked\n", mode.c_str(), WIDTH * HEIGHT);
}

} // namespace

int main(int argc, char **argv)
{
    std::string mode = argc > 1 ? argv[1] : "";
    require(mode == "copy" || mode == "strided" || mode == "task",
            "the first argument must be copy, strided or task");

    Runtime runtime;
    require(runtime.init(&argc, &argv), "Realm did not start");
    runtime.register_task(MAIN_TASK, main_task);
    runtime.register_task(GPU_TASK, gpu_task);
    Processor cpu = first_processor(Processor::LOC_PROC);
    runtime.shutdown(runtime.collective_spawn(cpu, MAIN_TASK, mode.data(), mode.size()));
    return runtime.wait_for_shutdown();
}
