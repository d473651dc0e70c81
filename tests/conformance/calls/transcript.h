/*
 * Prints the transcript, one "family, subject: call -> answer" line for each call. An answer holds
 * result codes, digests and offsets, but never an address. Only the main thread prints: no lock.
 */
#ifndef PINSHIM_CONFORMANCE_TRANSCRIPT_H
#define PINSHIM_CONFORMANCE_TRANSCRIPT_H

#include "cli/client.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Ends the name of a call whose answer may change where host and device addresses differ. */
#define SAME_ADDRESS " [same address]"

void transcript_family(const char *name);
void transcript_subject(const char *name);

void answer(const char *call, const char *format, ...) __attribute__((format(printf, 2, 3)));
void answer_code(const char *call, CUresult result);

/* Formats a name or a part of an answer. The text lasts for the next 15 calls. */
const char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *yes_or_no(bool condition);

/* For a step that is not under test: a failure is printed, and ends the family. */
#define NEED(step) need(#step, step)
void need(const char *step, CUresult result);

uint32_t digest(const void *bytes, size_t size);

#endif
