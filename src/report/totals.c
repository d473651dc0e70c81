#include "report/totals.h"

#include "os/basics.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define JSON_START "{\"version\":1,\"pid\":"

#define COUNTER_NAME(name) #name,
static const char counter_names[][32] = {COUNTERS(COUNTER_NAME)};

static void add_reason(struct totals *totals, const char *text, size_t length, enum reason_use use,
                       uint64_t count)
{
    length = min_size(length, REASON_BYTES - 1);
    for (struct reason *reason = totals->reasons; reason < totals->reasons + MOST_REASONS;
         reason++) {
        if (!atomic_exchange(&reason->in_use, true))
            memcpy(reason->text, text, length);
        if (!strncmp(reason->text, text, length) && !reason->text[length]) {
            reason->counts[use] += count;
            return;
        }
    }
}

void totals_add(struct totals *totals, const struct totals *amounts, int sign)
{
    _Atomic uint64_t *sums = (_Atomic uint64_t *)&totals->sums;
    _Atomic uint64_t *added = (_Atomic uint64_t *)&amounts->sums;

    for (size_t i = 0; i < sizeof totals->sums / sizeof *sums; i++)
        sums[i] += (uint64_t)sign * added[i];
    if (amounts->route == ROUTE_MREMAP || amounts->route == ROUTE_DESCRIPTOR)
        totals->route = amounts->route;
    for (size_t i = 0; i < MOST_REASONS; i++) {
        const struct reason *reason = &amounts->reasons[i];
        for (enum reason_use use = 0; use < REASON_USES; use++)
            if (reason->in_use && reason->counts[use])
                add_reason(totals, reason->text, strnlen(reason->text, REASON_BYTES), use,
                           (uint64_t)sign * reason->counts[use]);
    }
}

/* Writing. Fractions are printed from integers: %f would follow the program's locale. */

struct writer {
    char *text;
    size_t used;
};

__attribute__((format(printf, 2, 3))) static void put(struct writer *out, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    out->used +=
        (size_t)vsnprintf(out->text + out->used, TOTALS_TEXT_BYTES - out->used, format, arguments);
    out->used = min_size(out->used, TOTALS_TEXT_BYTES - 1);
    va_end(arguments);
}

static void put_seconds(struct writer *out, uint64_t nanoseconds)
{
    put(out, "\"seconds\":%lu.%09lu", nanoseconds / BILLION, nanoseconds % BILLION);
}

static void put_tally(struct writer *out, const char *name, const struct tally *tally)
{
    put(out, "\"%s\":{\"registrations\":%lu,\"bytes\":%lu,", name, tally->registrations,
        tally->bytes);
}

static void put_reasons(struct writer *out, const struct totals *totals, enum reason_use use,
                        bool as_json)
{
    const char *comma = "";

    for (size_t i = 0; i < MOST_REASONS; i++) {
        const struct reason *reason = &totals->reasons[i];
        if (!reason->counts[use])
            continue;
        if (as_json)
            put(out, "%s\"%s\":%lu", comma, reason->text, reason->counts[use]);
        else
            put(out, "    %lu: %s\n", reason->counts[use], reason->text);
        comma = ",";
    }
}

static bool is_reported(enum strategy strategy)
{
    return strategy != STRATEGY_AUTO && strategy != STRATEGY_MIRROR;
}

static const char *route_of(const struct totals *totals)
{
    enum alias_route route = totals->route;

    return alias_route_name(route == ROUTE_AUTO ? ROUTE_NONE : route);
}

size_t totals_as_text(const struct totals *totals, int pid, char *text)
{
    const struct sums *sums = &totals->sums;
    struct writer out = {text, 0};
    uint64_t share = core_share(sums->counters[COUNT_compare_nanoseconds], sums->nanoseconds);

    put(&out, "pinshim: report for process %d\n", pid);
    for (enum strategy s = 0; s < STRATEGY_COUNT; s++) {
        const struct tally *tally = &sums->strategies[s];
        if (is_reported(s))
            put(&out, "  %-12s %8lu registrations %14s %8lu us\n", strategy_name(s),
                tally->registrations, size_format(tally->bytes).text, tally->nanoseconds / 1000);
    }
    put(&out, "  %-12s %8lu registrations %14s\n", "declined", sums->declined.registrations,
        size_format(sums->declined.bytes).text);
    put_reasons(&out, totals, REASON_DECLINED, false);
    put(&out, "  alias route: %s\n", route_of(totals));
    put(&out, "  pinned: %s now, %s at the peak\n", size_format_roughly(sums->pinned).text,
        size_format_roughly(sums->peak_pinned).text);
    put(&out, "  comparing: %lu ms, %lu.%lu%% of a core\n",
        sums->counters[COUNT_compare_nanoseconds] / 1000000, share / 10000, share / 1000 % 10);
    for (size_t i = 0; i < COUNTER_COUNT; i++) {
        if (sums->counters[i])
            put(&out, "  %s: %lu\n", counter_names[i], sums->counters[i]);
        if (i == COUNT_promotions)
            put_reasons(&out, totals, REASON_PROMOTED, false);
    }
    return out.used;
}

size_t totals_as_json(const struct totals *totals, int pid, uint64_t since, char *text)
{
    const struct sums *sums = &totals->sums;
    struct writer out = {text, 0};
    uint64_t share = core_share(sums->counters[COUNT_compare_nanoseconds], sums->nanoseconds);
    const char *comma = "";

    put(&out, JSON_START "%d,\"processes\":%lu,\"since\":%lu.%09lu,", pid, sums->processes,
        since / BILLION, since % BILLION);
    put_seconds(&out, sums->nanoseconds);
    put(&out, ",\"pinned\":{\"bytes\":%lu,\"peak_bytes\":%lu},\"comparing\":{", sums->pinned,
        sums->peak_pinned);
    put_seconds(&out, sums->counters[COUNT_compare_nanoseconds]);
    put(&out, ",\"core_share\":%lu.%06lu},\"strategies\":{", share / WHOLE_CORE,
        share % WHOLE_CORE);
    for (enum strategy s = 0; s < STRATEGY_COUNT; s++) {
        if (!is_reported(s))
            continue;
        put(&out, "%s", comma);
        put_tally(&out, strategy_name(s), &sums->strategies[s]);
        put_seconds(&out, sums->strategies[s].nanoseconds);
        comma = "},";
    }
    put(&out, "}},");
    put_tally(&out, "declined", &sums->declined);
    put(&out, "\"reasons\":{");
    put_reasons(&out, totals, REASON_DECLINED, true);
    put(&out, "}},\"alias_route\":\"%s\",\"counters\":{", route_of(totals));
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        put(&out, "%s\"%s\":%lu", i ? "," : "", counter_names[i], sums->counters[i]);
    put(&out, "},\"promotion_causes\":{");
    put_reasons(&out, totals, REASON_PROMOTED, true);
    put(&out, "}}");
    return out.used;
}

/* Reading. It relies on the order in which the fields are written. */

/* The text after the next `"key":`, or an empty one. */
static const char *after(const char *json, const char *key)
{
    char quoted[48];
    int length = snprintf(quoted, sizeof quoted, "\"%s\":", key);
    const char *found = strstr(json, quoted);

    return found ? found + length : "";
}

static uint64_t number(const char *json, const char *key)
{
    return strtoull(after(json, key), NULL, 10);
}

static uint64_t seconds_in_nanoseconds(const char *json, const char *key)
{
    char *point;
    uint64_t whole = strtoull(after(json, key), &point, 10);

    return whole * BILLION + (*point == '.' ? strtoull(point + 1, NULL, 10) : 0);
}

static void read_tally(const char *json, struct tally *tally)
{
    tally->registrations = number(json, "registrations");
    tally->bytes = number(json, "bytes");
    tally->nanoseconds = seconds_in_nanoseconds(json, "seconds");
}

static void read_reasons(const char *json, struct totals *totals, enum reason_use use)
{
    while ((json[0] == '{' || json[0] == ',') && json[1] == '"') {
        const char *text = json + 2, *end = strstr(text, "\":");
        char *next;
        if (!end)
            return;
        add_reason(totals, text, (size_t)(end - text), use, strtoull(end + 2, &next, 10));
        json = next;
    }
}

bool totals_from_json(const char *json, struct totals *totals, uint64_t *since)
{
    struct sums *sums = &totals->sums;

    memset(totals, 0, sizeof *totals);
    *since = 0;
    if (strncmp(json, JSON_START, strlen(JSON_START)) != 0)
        return false;
    *since = seconds_in_nanoseconds(json, "since");
    sums->processes = number(json, "processes");
    sums->nanoseconds = seconds_in_nanoseconds(json, "seconds");
    sums->pinned = number(after(json, "pinned"), "bytes");
    sums->peak_pinned = number(json, "peak_bytes");
    for (enum strategy s = 0; s < STRATEGY_COUNT; s++)
        read_tally(after(json, strategy_name(s)), &sums->strategies[s]);
    read_tally(after(json, "declined"), &sums->declined);
    read_reasons(after(json, "reasons"), totals, REASON_DECLINED);
    read_reasons(after(json, "promotion_causes"), totals, REASON_PROMOTED);

    const char *route = after(json, "alias_route");
    for (enum alias_route r = ROUTE_MREMAP; r < ROUTE_NONE && *route; r++)
        if (!strncmp(route + 1, alias_route_name(r), strlen(alias_route_name(r))))
            totals->route = r;
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        sums->counters[i] = number(after(json, "counters"), counter_names[i]);
    return true;
}
