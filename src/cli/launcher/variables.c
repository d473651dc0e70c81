#include "cli/launcher/variables.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/launcher/message.h"
#include "os/basics.h"

enum {
    LONGEST_NAME = 64,
    MOST_TYPOS = 3,
};

static const char *const other_variables[] = {
    /* The board models' */
    "PINSHIM_BOARD", "PINSHIM_BOARD_ALIAS", "PINSHIM_BOARD_API", "PINSHIM_BOARD_DEVICES",
    "PINSHIM_BOARD_FAIL", "PINSHIM_BOARD_GRANULE", "PINSHIM_BOARD_MAX_PINNED",
    "PINSHIM_BOARD_MAX_RANGE", "PINSHIM_BOARD_READ_ONLY", "PINSHIM_BOARD_REFUSAL",
    "PINSHIM_BOARD_TWO_ADDRESSES", "PINSHIM_BOARD_UNCACHED",
    /* Doctor's and selftest's */
    "PINSHIM_HOST_ROOT", "PINSHIM_LIBRARY",
    /* The checkout's scripts' and the tests' */
    "PINSHIM_BUILD", "PINSHIM_CACHE", "PINSHIM_CLIENTS", "PINSHIM_DIST", "PINSHIM_JOBS",
    "PINSHIM_TEST_*"};

/* NULL for an option that has none. */
static const char *known_variable(size_t index)
{
    return index < OPTION_COUNT ? options[index].variable : other_variables[index - OPTION_COUNT];
}

/* The fewest letters to add, drop or replace. `known` is shorter than LONGEST_NAME. */
static size_t typos_between(const char *name, const char *known)
{
    size_t row[LONGEST_NAME], length = strlen(known);

    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *name; name++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replacing = diagonal + (ascii_lower(*name) != ascii_lower(known[j - 1]));
            diagonal = row[j];
            row[j] = min_size(replacing, 1 + min_size(row[j], row[j - 1]));
        }
    }
    return row[length];
}

static void check_name(const char *name)
{
    const char *hint = "pinshim --help lists the settings";
    size_t fewest = MOST_TYPOS + 1;

    for (size_t i = 0; i < OPTION_COUNT + COUNT_OF(other_variables); i++) {
        const char *known = known_variable(i);
        if (known && fnmatch(known, name, 0) == 0)
            return;
        if (known && typos_between(name, known) < fewest) {
            fewest = typos_between(name, known);
            hint = text_of("Did you mean %s?", known);
        }
    }
    caution("ignoring the unknown variable %s. %s", name, hint);
}

void variables_set(const struct invocation *invocation)
{
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "PINSHIM_", strlen("PINSHIM_")) == 0)
            check_name(text_of("%.*s", (int)strcspn(*entry, "="), *entry));
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if (options[id].variable && invocation->values[id])
            setenv(options[id].variable, invocation->values[id], 1);
}

const char *variables_inherited_preload(void)
{
    const char *inherited = getenv("LD_PRELOAD"), *kept = "";

    if (!inherited || !strstr(inherited, "libpinshim"))
        return inherited ? inherited : "";

    char *libraries = text_of("%s", inherited);
    for (const char *library; (library = strsep(&libraries, ": "));)
        if (*library && strcmp(basename(library), "libpinshim.so") != 0 &&
            strcmp(basename(library), "libpinshim-alloc.so") != 0)
            kept = text_of("%s%s%s", kept, *kept ? ":" : "", library);
    return kept;
}
