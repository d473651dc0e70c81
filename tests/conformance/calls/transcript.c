#include "transcript.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *family;
static const char *subject;

void transcript_family(const char *name)
{
    family = name;
    subject = NULL;
}

void transcript_subject(const char *name)
{
    subject = name;
}

void answer(const char *call, const char *format, ...)
{
    va_list arguments;

    printf("%s%s%s: %s -> ", family, subject ? ", " : "", subject ? subject : "", call);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
}

void answer_code(const char *call, CUresult result)
{
    answer(call, "%d", result);
}

const char *text(const char *format, ...)
{
    static char buffers[16][200];
    static size_t next;
    char *buffer = buffers[next++ % COUNT(buffers)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(buffer, sizeof buffers[0], format, arguments);
    va_end(arguments);
    return buffer;
}

const char *yes_or_no(bool condition)
{
    return condition ? "yes" : "no";
}

void need(const char *step, CUresult result)
{
    if (result == CUDA_SUCCESS)
        return;
    answer(text("cannot go on after %s", step), "%d", result);
    _exit(1);
}

static inline uint64_t mix(uint64_t state, uint64_t word)
{
    state = (state ^ word) * 0x9e3779b97f4a7c15U;
    return state << 29 | state >> 35;
}

/* Four lanes, because a run digests gigabytes. */
uint32_t digest(const void *bytes, size_t size)
{
    const unsigned char *next = bytes;
    uint64_t a = 1, b = 2, c = 3, d = 4;
    uint64_t words[4];

    for (; size >= sizeof words; size -= sizeof words, next += sizeof words) {
        memcpy(words, next, sizeof words);
        a = mix(a, words[0]);
        b = mix(b, words[1]);
        c = mix(c, words[2]);
        d = mix(d, words[3]);
    }
    uint64_t state = mix(mix(mix(mix(0, a), b), c), d);
    while (size--)
        state = mix(state, *next++);
    return (uint32_t)(state ^ state >> 32);
}
