#include "cli/launcher/driver.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "cli/launcher/binary.h"
#include "cli/launcher/installation.h"
#include "cli/launcher/links.h"
#include "cli/launcher/message.h"

#define DRIVER "libcuda.so.1"
#define CACHE_MAGIC "glibc-ld.so.cache1.1"
/* Text that only the boards' models and the simulator contain. */
#define MARK_OF_BOARD "PINSHIM_BOARD"

/* The loader's cache, as glibc has written it since 2.2. Offsets count from the header. */
struct cache_header {
    char magic[sizeof CACHE_MAGIC - 1];
    uint32_t entries, unused[6];
};

struct cache_entry {
    uint32_t flags, name, path, unused[3];
};

static bool contains(struct contents file, const char *text)
{
    return memmem(file.bytes, file.size, text, strlen(text)) != NULL;
}

/* Its true path, unless it is a stub, for another architecture, or one of ours. */
static const char *if_driver(const char *candidate)
{
    const char *path = realpath(candidate, NULL);

    if (!path || strstr(candidate, "/stubs/") || strstr(path, "/stubs/") ||
        binary_inspect(path).architecture != binary_inspect(installation_launcher()).architecture)
        return NULL;

    return contains(contents_of(path), MARK_OF_BOARD) ? NULL : path;
}

static const char *find_in_cache(void)
{
    const char *replacement = getenv("PINSHIM_TEST_LOADER_CACHE");
    struct contents cache = contents_of(replacement ? replacement : "/etc/ld.so.cache");
    /* Before glibc 2.32, a table in an older format comes first. */
    const char *start = memmem(cache.bytes, cache.size, CACHE_MAGIC, strlen(CACHE_MAGIC));
    const char *found = NULL;
    struct cache_header header = {0};
    struct cache_entry entry;

    if (!start)
        return NULL;
    cache = (struct contents){start, cache.size - (size_t)(start - cache.bytes)};
    contents_read(cache, 0, &header, sizeof header);
    for (size_t i = 0; !found && i < header.entries &&
                       contents_read(cache, sizeof header + i * sizeof entry, &entry, sizeof entry);
         i++)
        if (strcmp(contents_string(cache, entry.name), DRIVER) == 0)
            found = if_driver(contents_string(cache, entry.path));
    return found;
}

const char *driver_find_real(void)
{
    const char *search = getenv("LD_LIBRARY_PATH"), *found = NULL;
    char *folders = search && *search ? text_of("%s", search) : NULL;

    for (const char *folder; !found && (folder = strsep(&folders, ":;"));)
        found = if_driver(text_of("%s/" DRIVER, *folder ? folder : "."));
    return found ? found : find_in_cache();
}

static void search_first(const char *folder)
{
    const char *search = getenv("LD_LIBRARY_PATH");

    setenv("LD_LIBRARY_PATH", search && *search ? text_of("%s:%s", folder, search) : folder, 1);
}

static void select_board(const char *board, bool simulate)
{
    const char *real = simulate ? NULL : driver_find_real();
    const char *inherited = getenv("PINSHIM_BOARD"), *api = getenv("PINSHIM_BOARD_API");
    bool is_old = api && strcmp(api, "10020") == 0;
    const char *library = installation_file(
        PART_BOARD, text_of("%s%s/" DRIVER, real ? "model" : "sim", is_old ? "-10020" : ""));

    if (board || !inherited || !*inherited)
        setenv("PINSHIM_BOARD", board ? board : "desktop", 1);
    if (real)
        search_first(links_folder_with("libcuda-real.so.1", real));
    search_first(links_loadable_folder(library));
}

void driver_select(const struct invocation *invocation)
{
    const char *const *values = invocation->values;

    if (values[OPTION_BOARD] || values[OPTION_SIMULATE])
        select_board(values[OPTION_BOARD], values[OPTION_SIMULATE]);
}
