#include "heap.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

struct heap heap;

static void *find(const char *name)
{
    void *scope = RTLD_DEFAULT;
#ifdef SANITIZER_OWNS_MALLOC
    scope = dlopen("libpinshim-alloc.so", RTLD_NOW | RTLD_NOLOAD);
#endif
    void *function = dlsym(scope, name);
    if (!function) {
        fprintf(stderr, "%s is missing: run this under `pinshim run --same-address`\n", name);
        exit(EXIT_FAILURE);
    }
    return function;
}

__attribute__((constructor)) static void find_heap(void)
{
    heap = (struct heap){
        .malloc = find("malloc"),
        .calloc = find("calloc"),
        .realloc = find("realloc"),
        .reallocarray = find("reallocarray"),
        .posix_memalign = find("posix_memalign"),
        .aligned_alloc = find("aligned_alloc"),
        .memalign = find("memalign"),
        .valloc = find("valloc"),
        .pvalloc = find("pvalloc"),
        .free = find("free"),
        .usable_size = find("malloc_usable_size"),
        .born_pinned = find("pinshim_born_pinned"),
    };
}

void require_interposition(void)
{
#ifdef SANITIZER_OWNS_MALLOC
    test_skip("the sanitizer has replaced malloc");
#endif
}

static uint8_t *filled(size_t size, uint32_t seed, bool pinned)
{
    uint8_t *memory = heap.malloc(size);
    EXPECT(memory);
    EXPECT_EQ(heap.born_pinned(memory, size), pinned);
    pattern_fill(memory, size, seed);
    return memory;
}

uint8_t *pinned_malloc(size_t size, uint32_t seed)
{
    return filled(size, seed, true);
}

uint8_t *ordinary_malloc(size_t size, uint32_t seed)
{
    return filled(size, seed, false);
}

void expect_same_address(void *memory, size_t size)
{
    static uint32_t first = 1;
    const uint32_t *words = memory;
    size_t count = size / sizeof *words, wrong = 0;

    first += 1000;
    EXPECT_OK(
        kernel_launch(fixture_kernels()->fill_u32, NULL, client_address(memory), count, first, 3));
    EXPECT_OK(cu.CtxSynchronize());
    for (size_t i = 0; i < count; i++)
        wrong += words[i] != (uint32_t)(first + 3 * i);
    EXPECT_EQ(wrong, 0);
}

void expect_child_succeeded(pid_t child)
{
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
}
