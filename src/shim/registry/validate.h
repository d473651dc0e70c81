/*
 * Tells a bad range from a refused one: a driver that refuses everything says nothing about the
 * range itself. No state.
 */
#ifndef PINSHIM_REGISTRY_VALIDATE_H
#define PINSHIM_REGISTRY_VALIDATE_H

#include "shim/strategy/backing.h"

bool validate_arguments(const struct request *request);
/* Fills in the request's kind of memory. Returns why no driver would take it at all, or NULL. */
const char *validate_memory(struct request *request);
/* Why no driver would pin it, though it could be copied; or NULL. */
const char *validate_pinning(const struct request *request);

#endif
