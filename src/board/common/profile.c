#include "board/common/profile.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "board/common/failure.h"
#include "board/common/nvmap.h"
#include "board/common/old_kernel.h"
#include "board/common/util.h"
#include "board/names.h"
#include "shim/gpu/abi.h"

struct profile board;

static const struct profile profiles[] = {
    {"desktop", 8, 6, .tegra = false},
    {"nano", 5, 3, .tegra = true, .refuses_all = true, .old_kernel = true,
     .alias = ALIAS_DESCRIPTOR},
    {"tx2", 6, 2, .tegra = true, .refuses_all = true, .old_kernel = true,
     .alias = ALIAS_DESCRIPTOR},
    {"xavier-4mb", 7, 2, .tegra = true, .max_range = 4 * MIB},
    {"xavier-r32", 7, 2, .tegra = true, .one_vma = true},
    {"orin", 8, 7, .tegra = true},
    {"thor", 11, 0, .tegra = true, .shares_page_tables = true},
};

/* The place of `text` among words that end with NULL, or -1. */
static int word_index(const char *text, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (strcasecmp(text, words[i]) == 0)
            return i;
    return -1;
}

static bool parse_size(const char *text, size_t *size)
{
    static const char units[] = "KMGT";
    char *end;

    errno = 0;
    unsigned long long value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || errno)
        return false;
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    int suffix = word_index(unit ? end + 1 : end, (const char *[]){"", "B", "iB", NULL});
    if (suffix < 0 || (suffix == 2 && !unit) || value > SIZE_MAX >> shift)
        return false;
    *size = value << shift;
    return true;
}

static const char *model_named(const char *text)
{
#define ROW(name, model) {name, model},
    static const char *const names[][2] = {BOARD_NAMES(ROW)};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcasecmp(text, names[i][0]) == 0)
            return names[i][1];
    return "";
}

static bool set_board(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(profiles); i++) {
        if (strcmp(model_named(text), profiles[i].name) == 0) {
            board = profiles[i];
            board.lacks_read_only = board.refuses_all;
            board.refusal = CUDA_ERROR_INVALID_VALUE;
            board.devices = 1;
            return true;
        }
    }
    return false;
}

static bool set_max_range(const char *text)
{
    return parse_size(text, &board.max_range);
}

static bool set_max_pinned(const char *text)
{
    return parse_size(text, &board.max_pinned);
}

static bool set_granule(const char *text)
{
    return parse_size(text, &board.granule) && (board.granule & (board.granule - 1)) == 0;
}

static bool set_refusal(const char *text)
{
    board.refusal = (int)strtol(text, NULL, 10);
    return word_index(text, (const char *[]){"1", "2", "304", "801", NULL}) >= 0;
}

static bool parse_switch(const char *text, bool *on)
{
    int index = word_index(
        text, (const char *[]){"0", "1", "no", "yes", "false", "true", "off", "on", NULL});
    *on = index % 2 == 1;
    return index >= 0;
}

static bool set_read_only(const char *text)
{
    bool supported, valid = parse_switch(text, &supported);
    board.lacks_read_only = !supported;
    return valid;
}

static bool set_two_addresses(const char *text)
{
    return parse_switch(text, &board.two_addresses);
}

static bool can_use_module(void)
{
    return board.old_kernel && board.alias != ALIAS_MREMAP && nvmap_is_loaded();
}

static bool set_uncached(const char *text)
{
    return parse_switch(text, &board.uncached) && (!board.uncached || can_use_module());
}

static bool set_alias(const char *text)
{
    int index = word_index(text, (const char *[]){"mremap", "descriptor", "none", NULL});
    if (index >= 0)
        board.alias = (enum alias_route)index;
    return index >= 0;
}

static bool set_devices(const char *text)
{
    size_t count;
    if (!parse_size(text, &count) || count < 1 || count > BOARD_MAX_DEVICES)
        return false;
    board.devices = (int)count;
    return true;
}

/* The launcher acts on this one, by choosing a build of the simulated driver. */
static bool check_api(const char *text)
{
    return strcmp(text, "10020") == 0;
}

static const struct {
    const char *variable;
    bool (*apply)(const char *text);
    const char *expected;
} settings[] = {
    {"PINSHIM_BOARD", set_board, "nano, tx2, xavier, xavier-4mb, orin, thor or desktop"},
    {"PINSHIM_BOARD_MAX_RANGE", set_max_range, "a size such as 64M"},
    {"PINSHIM_BOARD_MAX_PINNED", set_max_pinned, "a size such as 64M"},
    {"PINSHIM_BOARD_GRANULE", set_granule, "a power of two such as 64K"},
    {"PINSHIM_BOARD_REFUSAL", set_refusal, "1, 2, 304 or 801"},
    {"PINSHIM_BOARD_READ_ONLY", set_read_only, "0 or 1"},
    {"PINSHIM_BOARD_ALIAS", set_alias, "mremap, descriptor or none"},
    {"PINSHIM_BOARD_UNCACHED", set_uncached, "0, or 1 on nano or tx2 with the kernel module"},
    {"PINSHIM_BOARD_TWO_ADDRESSES", set_two_addresses, "0 or 1"},
    {"PINSHIM_BOARD_DEVICES", set_devices, "a number from 1 to 16"},
    {"PINSHIM_BOARD_API", check_api, "10020"},
    {"PINSHIM_BOARD_FAIL", failure_parse, "NAME:N or NAME:N:CODE"},
};

bool profile_load(void)
{
    set_board("desktop");
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        const char *text = secure_getenv(settings[i].variable);
        if (text && *text && !settings[i].apply(text)) {
            (void)fprintf(stderr, "pinshim: %s is \"%s\", so the board will not start; use %s\n",
                          settings[i].variable, text, settings[i].expected);
            return false;
        }
    }
    board.has_module = can_use_module();
    /* The imitation is also what refuses to duplicate pinned memory. */
    if ((board.old_kernel || board.alias != ALIAS_MREMAP) && !board.has_module)
        old_kernel_imitate();
    return true;
}
