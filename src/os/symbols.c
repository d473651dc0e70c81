#include "os/symbols.h"

#include "os/lock.h"

#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct object {
    uintptr_t base;
    const char *strings, *soname, *file;
    Elf64_Sym *symbols;
    const uint32_t *gnu_hash, *sysv_hash;
};

struct search {
    const char *name, *library;
    const void *address, *target;
    uintptr_t found;
    bool indirect, redirected, past_self, past_libc, preloaded, ambiguous;
    int rank;
};

typedef int visit_fn(struct dl_phdr_info *info, size_t size, void *data);

static const Elf64_Phdr *segment_with(const struct dl_phdr_info *info, const void *address)
{
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *header = &info->dlpi_phdr[i];
        if (header->p_type == PT_LOAD &&
            (uintptr_t)address - info->dlpi_addr - header->p_vaddr < header->p_memsz)
            return header;
    }
    return NULL;
}

EARLY static void read_entry(struct object *object, const Elf64_Dyn *entry, size_t *soname)
{
    /* The loader relocates these entries in place, except in a read-only section (the vDSO). */
    uintptr_t value = entry->d_un.d_val;
    void *pointer = (void *)(value < object->base ? value + object->base : value);

    switch (entry->d_tag) {
    case DT_STRTAB:
        object->strings = pointer;
        break;
    case DT_SYMTAB:
        object->symbols = pointer;
        break;
    case DT_GNU_HASH:
        object->gnu_hash = pointer;
        break;
    case DT_HASH:
        object->sysv_hash = pointer;
        break;
    case DT_SONAME:
        *soname = value;
        break;
    default:
        break;
    }
}

EARLY static bool read_dynamic(struct object *object, uintptr_t base, const Elf64_Dyn *entry)
{
    size_t soname = 0;

    object->base = base;
    object->strings = NULL;
    object->symbols = NULL;
    object->gnu_hash = object->sysv_hash = NULL;
    for (; entry && entry->d_tag != DT_NULL; entry++)
        read_entry(object, entry, &soname);
    if (!object->strings || !object->symbols)
        return false;
    object->soname = object->strings + soname;
    return true;
}

static bool object_read(const struct dl_phdr_info *info, struct object *object)
{
    object->file = basename(info->dlpi_name);
    for (int i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_DYNAMIC)
            return read_dynamic(object, info->dlpi_addr,
                                (const Elf64_Dyn *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr));
    return false;
}

static bool object_named(const struct object *object, const char *prefix)
{
    size_t length = strlen(prefix);

    return !strncmp(object->soname, prefix, length) || !strncmp(object->file, prefix, length);
}

/* Not by strcmp, which a sanitizer intercepts. */
EARLY static bool defines(const struct object *object, uint32_t index, const char *name)
{
    const Elf64_Sym *symbol = &object->symbols[index];
    const char *own = object->strings + symbol->st_name;

    while (*name && *name == *own)
        name++, own++;
    return *name == *own && symbol->st_shndx != SHN_UNDEF;
}

EARLY static uint32_t find_gnu(const struct object *object, const char *name, uint32_t after)
{
    const uint32_t *header = object->gnu_hash;
    const uint32_t *buckets = header + 4 + 2 * (size_t)header[2];
    const uint32_t *chain = buckets + header[0];
    uint32_t hash = 5381;

    for (const char *c = name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    for (uint32_t index = header[0] ? buckets[hash % header[0]] : 0; index; index++) {
        uint32_t link = chain[index - header[1]];
        if (index > after && (link | 1) == (hash | 1) && defines(object, index, name))
            return index;
        if (link & 1)
            break;
    }
    return 0;
}

/* Objects with only the old hash table are rare and small enough to search in full. */
EARLY static uint32_t find_sysv(const struct object *object, const char *name, uint32_t after)
{
    for (uint32_t index = after + 1; object->sysv_hash && index < object->sysv_hash[1]; index++)
        if (defines(object, index, name))
            return index;
    return 0;
}

/* 0 if there is none after that index. A name has an entry for each of its versions. */
EARLY static uint32_t index_of(const struct object *object, const char *name, uint32_t after)
{
    return (object->gnu_hash ? find_gnu : find_sysv)(object, name, after);
}

/* A redirected symbol keeps its first value, negated, as its size. dladdr then passes it over. */
EARLY static uintptr_t address_of(const struct object *object, uint32_t index)
{
    const Elf64_Sym *symbol = &object->symbols[index];
    uint64_t value = __atomic_load_n(&symbol->st_value, __ATOMIC_ACQUIRE);

    return object->base + ((int64_t)symbol->st_size < 0 ? -symbol->st_size : value);
}

static bool object_find(const struct object *object, struct search *search)
{
    uint32_t index = index_of(object, search->name, 0);

    if (index && !search->found) {
        search->found = address_of(object, index);
        search->redirected = (int64_t)object->symbols[index].st_size < 0;
        search->indirect =
            !search->redirected && ELF64_ST_TYPE(object->symbols[index].st_info) == STT_GNU_IFUNC;
    }
    return index != 0;
}

EARLY void *symbols_next_at_start(const char *name)
{
    uintptr_t found = 0;
    bool past_self = false;

    /* If this library was opened, and not preloaded, libc comes before it. */
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        struct object object;
        uint32_t index =
            read_dynamic(&object, map->l_addr, map->l_ld) ? index_of(&object, name, 0) : 0;
        if (map->l_ld == _DYNAMIC)
            past_self = true;
        else if (index && (found = address_of(&object, index)) && past_self)
            break;
    }
    return (void *)found;
}

static void *result_of(const struct search *search)
{
    if (search->indirect)
        return ((void *(*)(unsigned long, void *))search->found)(getauxval(AT_HWCAP), NULL);
    return (void *)search->found;
}

/* A child would inherit the loader's lock from a walk, so a fork waits until there is none. */
NOT_INHERITED static unsigned walks;

static void count_walk(int change)
{
    /* The thread that is forking has nothing to wait for. */
    if (lock_is_mine(LOCK_SYMBOLS))
        return;

    HOLD(LOCK_SYMBOLS);
    if (!(walks += (unsigned)change))
        lock_notify(LOCK_SYMBOLS);
}

void symbols_walk_begins(void)
{
    count_walk(1);
}

void symbols_walk_ends(void)
{
    count_walk(-1);
}

/*
 * A thread of the program may have held the loader's list lock at the fork, as a C++ throw does.
 * It is then held for ever in the child, which has no need of it until it starts a thread.
 */
static atomic_bool may_be_lone_child;

static bool is_lone_child(void)
{
    int saved = errno;
    struct stat threads;

    if (may_be_lone_child && (stat("/proc/self/task", &threads) || threads.st_nlink != 3))
        may_be_lone_child = false;
    errno = saved;
    return may_be_lone_child;
}

/* The list has no program headers. An object's code and symbols lie below its dynamic section. */
static int walk_without_lock(visit_fn *visit, void *search)
{
    int result = 0;

    for (const struct link_map *map = _r_debug.r_map; map && !result; map = map->l_next) {
        uintptr_t dynamic = (uintptr_t)map->l_ld - map->l_addr;
        Elf64_Phdr headers[] = {{.p_type = PT_LOAD, .p_flags = PF_R | PF_X, .p_memsz = dynamic},
                                {.p_type = PT_DYNAMIC, .p_vaddr = dynamic}};
        struct dl_phdr_info info = {.dlpi_addr = map->l_addr,
                                    .dlpi_name = map->l_name,
                                    .dlpi_phdr = headers,
                                    .dlpi_phnum = map->l_ld ? COUNT_OF(headers) : 0};
        result = visit(&info, sizeof info, search);
    }
    return result;
}

static int walk(visit_fn *visit, void *search)
{
    if (is_lone_child())
        return walk_without_lock(visit, search);
    symbols_walk_begins();
    int result = dl_iterate_phdr(visit, search);
    symbols_walk_ends();
    return result;
}

void symbols_fork(enum fork_step step)
{
    if (step == FORK_CHILD)
        may_be_lone_child = true;
    if (step == FORK_PARENT)
        lock_drop(LOCK_SYMBOLS);
    if (step != FORK_PREPARE)
        return;
    lock_take(LOCK_SYMBOLS);
    while (walks)
        lock_wait(LOCK_SYMBOLS);
}

static int visit_library(struct dl_phdr_info *info, size_t size, void *data)
{
    struct search *search = data;
    struct object object;

    (void)size;
    return object_read(info, &object) && object_named(&object, search->library) &&
           (!search->name || object_find(&object, search));
}

void *symbols_in_library(const char *library, const char *name)
{
    struct search search = {.name = name, .library = library};

    walk(visit_library, &search);
    return result_of(&search);
}

bool symbols_has_library(const char *library)
{
    return walk(visit_library, &(struct search){.library = library});
}

static int visit_beside(struct dl_phdr_info *info, size_t size, void *data)
{
    struct search *search = data;
    struct object object;

    (void)size;
    return segment_with(info, search->address) && object_read(info, &object) &&
           object_find(&object, search);
}

void *symbols_beside(const void *address, const char *name)
{
    struct search search = {.name = name, .address = address};

    walk(visit_beside, &search);
    return result_of(&search);
}

static int visit_next(struct dl_phdr_info *info, size_t size, void *data)
{
    struct search *search = data;
    struct object object;
    bool first = !search->found;

    (void)size;
    if (!search->past_self) {
        search->past_self = segment_with(info, (const void *)visit_next) != NULL;
        return 0;
    }
    if (!object_read(info, &object))
        return 0;
    search->past_libc |= object_named(&object, "libc.so");
    if (object_find(&object, search)) {
        search->preloaded |= first && !search->past_libc;
        search->ambiguous = !first;
    }
    return search->ambiguous;
}

struct next_symbol symbols_next(const char *name)
{
    struct search search = {.name = name};

    walk(visit_next, &search);
    return (struct next_symbol){result_of(&search), search.preloaded, search.ambiguous};
}

static int visit_rank(struct dl_phdr_info *info, size_t size, void *data)
{
    struct search *search = data;

    (void)size;
    search->rank++;
    search->library = basename(info->dlpi_name);
    return segment_with(info, search->address) != NULL;
}

int symbols_rank(const void *address)
{
    struct search search = {.address = address, .rank = -1};

    return walk(visit_rank, &search) ? search.rank : -1;
}

const char *symbols_file(const void *address)
{
    struct search search = {.address = address};

    return walk(visit_rank, &search) ? search.library : "";
}

static int visit_unredirected(struct dl_phdr_info *info, size_t size, void *data)
{
    struct search *search = data;

    if (visit_library(info, size, data) && search->redirected)
        search->found = 0;
    return search->found != 0;
}

void *symbols_unredirected(const char *library, const char *name)
{
    struct search search = {.name = name, .library = library};

    walk(visit_unredirected, &search);
    return (void *)search.found;
}

static bool rewrite(Elf64_Sym *symbol, const Elf64_Phdr *segment, uint64_t value, bool indirect)
{
    /* The table may share a page with code that other threads are running. */
    int protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                     (segment->p_flags & PF_X ? PROT_EXEC : 0);
    void *page = (void *)round_down((uintptr_t)symbol, (size_t)getpagesize());
    size_t size = (size_t)((char *)(symbol + 1) - (char *)page);

    if (mprotect(page, size, protection | PROT_WRITE))
        return false;
    symbol->st_size = -symbol->st_value;
    __atomic_store_n(&symbol->st_value, value, __ATOMIC_RELEASE);
    if (indirect)
        symbol->st_info = ELF64_ST_INFO(ELF64_ST_BIND(symbol->st_info), STT_GNU_IFUNC);
    mprotect(page, size, protection);
    return true;
}

/* The loader's lock keeps two threads from changing one page's protection at once. */
static int visit_redirect(struct dl_phdr_info *info, size_t size, void *data)
{
    struct search *search = data;
    struct object object;

    (void)size;
    if (!segment_with(info, search->address) || !object_read(info, &object))
        return 0;
    for (uint32_t index = 0; (index = index_of(&object, search->name, index));) {
        Elf64_Sym *symbol = &object.symbols[index];
        const Elf64_Phdr *segment = segment_with(info, symbol);
        if (object.base + symbol->st_value == (uintptr_t)search->address &&
            (!segment ||
             !rewrite(symbol, segment, (uintptr_t)search->target - object.base, search->indirect)))
            return -1;
    }
    return 1;
}

bool symbols_redirect(const void *real, const char *name, const void *target, bool by_resolver)
{
    struct search search = {
        .name = name, .address = real, .target = target, .indirect = by_resolver};

    return walk(visit_redirect, &search) > 0;
}
