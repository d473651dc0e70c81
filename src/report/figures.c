#include "report/figures.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/stat.h>

static atomic_bool in_segment;

/* The kernel's own test for who may read /proc/PID/maps. */
static bool is_open_to_its_user(void)
{
    return prctl(PR_GET_DUMPABLE) == 1;
}

static void *map_anonymous(void)
{
    return mmap(NULL, FIGURES_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

struct figures *figures_map(void)
{
    int segment =
        is_open_to_its_user() ? shmget(IPC_PRIVATE, FIGURES_BYTES, S_IRUSR | S_IWUSR) : -1;
    void *memory = MAP_FAILED;

    if (segment >= 0) {
        memory = shmat(segment, NULL, 0);
        shmctl(segment, IPC_RMID, NULL);
    }
    in_segment = memory != MAP_FAILED;
    if (memory == MAP_FAILED)
        memory = map_anonymous();
    return memory == MAP_FAILED ? NULL : memory;
}

/* What other threads count between the copy and the move is lost, which only figures can afford. */
void figures_guard(struct figures *figures)
{
    if (!in_segment || is_open_to_its_user() || !atomic_exchange(&in_segment, false))
        return;

    uint64_t *copy = map_anonymous();
    if (copy == MAP_FAILED)
        return;
    for (size_t i = 0; i < sizeof *figures / sizeof *copy; i++)
        copy[i] = ((_Atomic uint64_t *)figures)[i];
    if (mremap(copy, FIGURES_BYTES, FIGURES_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, figures) ==
        MAP_FAILED)
        munmap(copy, FIGURES_BYTES);
}

void figures_unmap(struct figures *figures)
{
    munmap(figures, FIGURES_BYTES);
}
