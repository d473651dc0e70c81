/*
 * Reads from a kernel's C++ name which of its parameters are pointers and which are numbers. This
 * is the part of the Itanium ABI's grammar that kernels commonly use. No state.
 */
#ifndef PINSHIM_ARGUMENTS_MANGLED_H
#define PINSHIM_ARGUMENTS_MANGLED_H

#include <stdint.h>

/* A bit for each of the first 64 types of a list. A class, or a type not understood, has neither.
 */
struct types {
    uint64_t count, pointers, numbers;
};

/* All zeros if the name is not mangled, or not understood. Believe it only if `count` is right. */
struct types mangled_parameters(const char *name);

#endif
