#include "board/common/failure.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct {
    char name[64];
    long countdown;
    CUresult code;
    bool happened;
} armed;

void failure_arm(const char *name, long nth, CUresult code)
{
    (void)snprintf(armed.name, sizeof armed.name, "%s", name ? name : "*");
    armed.countdown = nth;
    armed.code = code ? code : CUDA_ERROR_OUT_OF_MEMORY;
    armed.happened = false;
}

bool failure_parse(const char *text)
{
    char name[sizeof armed.name];
    size_t length = strcspn(text, ":");
    char *end;

    if (length == 0 || length >= sizeof name || !text[length])
        return false;
    (void)snprintf(name, length + 1, "%.*s", (int)length, text);
    long nth = strtol(text + length + 1, &end, 10);
    long code = *end == ':' ? strtol(end + 1, &end, 10) : CUDA_ERROR_OUT_OF_MEMORY;
    if (*end || nth < 1 || code < 1 || code > INT_MAX)
        return false;
    failure_arm(name, nth, (CUresult)code);
    return true;
}

bool failure_any_covers(const char *name)
{
    return strncmp(name, "cuGet", strlen("cuGet")) != 0;
}

CUresult failure_due(const char *name)
{
    if (armed.countdown <= 0)
        return CUDA_SUCCESS;
    bool named = armed.name[0] == '*' ? failure_any_covers(name) : strcmp(armed.name, name) == 0;
    if (!named || --armed.countdown > 0)
        return CUDA_SUCCESS;
    armed.happened = true;
    return armed.code;
}

bool failure_happened(void)
{
    return armed.happened;
}
