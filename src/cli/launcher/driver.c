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
/* Text that only our own stand-ins for the driver contain. */
#define MARK_OF_BOARD "PINSHIM_BOARD"
#define MARK_OF_PROXY "pinshim_proxy"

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

/* Its true path, unless it is a stub, for another architecture, or passed over as ours. */
static const char *if_driver(const char *candidate, bool may_be_board)
{
    const char *path = realpath(candidate, NULL);

    if (!path || strstr(candidate, "/stubs/") || strstr(path, "/stubs/") ||
        binary_inspect(path).architecture != binary_inspect(installation_launcher()).architecture)
        return NULL;

    struct contents file = contents_of(path);
    bool is_ours =
        contains(file, MARK_OF_PROXY) || (!may_be_board && contains(file, MARK_OF_BOARD));
    return is_ours ? NULL : path;
}

static const char *find_in_cache(bool may_be_board)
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
            found = if_driver(contents_string(cache, entry.path), may_be_board);
    return found;
}

static const char *find(bool may_be_board)
{
    const char *search = getenv("LD_LIBRARY_PATH"), *found = NULL;
    char *folders = search && *search ? text_of("%s", search) : NULL;

    for (const char *folder; !found && (folder = strsep(&folders, ":;"));)
        found = if_driver(text_of("%s/" DRIVER, *folder ? folder : "."), may_be_board);
    return found ? found : find_in_cache(may_be_board);
}

const char *driver_find_real(void)
{
    return find(false);
}

static void search_first(const char *folder)
{
    const char *search = getenv("LD_LIBRARY_PATH");

    setenv("LD_LIBRARY_PATH", search && *search ? text_of("%s:%s", folder, search) : folder, 1);
}

/* Returns the library that then stands first. */
static const char *select_board(const char *board, bool simulate)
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
    return library;
}

static void select_proxy(const char *driver)
{
    if (!driver) {
        caution("--proxy has no effect: no " DRIVER " is in LD_LIBRARY_PATH or the loader's cache");
        return;
    }
    search_first(links_folder_with("libcuda-proxied.so.1", driver));
    search_first(links_loadable_folder(installation_file(PART_PROXY, "proxy/" DRIVER)));
}

void driver_select(const struct invocation *invocation)
{
    const char *const *values = invocation->values;
    const char *board = NULL;

    if (values[OPTION_BOARD] || values[OPTION_SIMULATE])
        board = select_board(values[OPTION_BOARD], values[OPTION_SIMULATE]);
    if (values[OPTION_PROXY])
        select_proxy(board ? board : find(true));
}
