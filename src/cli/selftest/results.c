#include "cli/selftest/results.h"

#include <string.h>

#include "cli/escape.h"
#include "cli/require.h"

static struct result {
    const char *group, *name;
    enum verdict verdict;
    double seconds;
    char detail[512];
} results[128];
static size_t result_count;
static size_t totals[SKIPPED + 1];
static char notes[1024];

static void print_line(const char *prefix, const char *text)
{
    fputs(prefix, stdout);
    write_escaped(stdout, SYNTAX_PLAIN, text);
    putchar('\n');
}

void results_begin(void)
{
    puts("TAP version 13");
}

void results_note(const char *text)
{
    size_t used = strlen(notes);

    if (!*text)
        return;
    print_line("# ", text);
    snprintf(notes + used, sizeof notes - used, "%s%s", used ? " " : "", text);
}

void results_add(const char *group, const char *name, enum verdict verdict, double seconds,
                 const char *detail)
{
    if (result_count == COUNT_OF(results))
        give_up("pinshim: there are more than %zu tests", result_count);

    struct result *result = &results[result_count++];
    *result = (struct result){group, name, verdict, seconds, ""};
    snprintf(result->detail, sizeof result->detail, "%s", detail);
    totals[verdict]++;

    printf("%s %zu - %s: %s", verdict == FAILED ? "not ok" : "ok", result_count, group, name);
    if (*detail)
        print_line(verdict == SKIPPED ? " # SKIP " : "\n# ", detail);
    else
        putchar('\n');
    fflush(stdout);
}

bool results_end(void)
{
    printf("1..%zu\n# %zu passed, %zu failed, %zu skipped\n", result_count, totals[PASSED],
           totals[FAILED], totals[SKIPPED]);
    return totals[FAILED] == 0;
}

static void write_test_case(FILE *file, const struct result *result)
{
    fprintf(file, "    <testcase classname=\"pinshim.%s\" name=\"%s\" time=\"%.3f\">",
            result->group, result->name, result->seconds);
    if (result->verdict != PASSED) {
        fprintf(file, "<%s message=\"", result->verdict == FAILED ? "failure" : "skipped");
        write_escaped(file, SYNTAX_XML, result->detail);
        fputs("\"/>", file);
    }
    fputs("</testcase>\n", file);
}

void results_write_junit(FILE *file)
{
    fprintf(file,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
            "  <testsuite name=\"pinshim selftest\" tests=\"%zu\" failures=\"%zu\" errors=\"0\" "
            "skipped=\"%zu\">\n",
            result_count, totals[FAILED], totals[SKIPPED]);
    for (size_t i = 0; i < result_count; i++)
        write_test_case(file, &results[i]);
    fputs("    <system-out>", file);
    write_escaped(file, SYNTAX_XML, notes);
    fputs("</system-out>\n  </testsuite>\n</testsuites>\n", file);
}
