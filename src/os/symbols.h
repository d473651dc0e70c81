/*
 * Looks symbols up in the loaded objects' own tables. Unlike dlsym this leaves dlerror alone,
 * allocates nothing and keeps no reference, and it also sees libraries opened RTLD_LOCAL.
 * The loader's list lock is held while it reads, and so is a lock of its own, against fork.
 */
#ifndef PINSHIM_OS_SYMBOLS_H
#define PINSHIM_OS_SYMBOLS_H

#include "os/basics.h"
#include "os/lifecycle.h"

/* For code that a sanitizer calls while it starts, before instrumented code can run. */
#if defined(__clang__) && __clang_major__ >= 14
#define EARLY __attribute__((disable_sanitizer_instrumentation)) UNCHECKED
#else
#define EARLY UNCHECKED
#endif

/*
 * The definition that comes after ours, for a name that libc has. It looks only at libraries that
 * are never unloaded, and takes no lock, so malloc, a signal handler and any child may call it.
 */
void *symbols_next_at_start(const char *name);

/* The function that an export of ours stands in front of. */
#define NEXT(function) NEXT_NAMED(function, #function)
#define NEXT_NAMED(function, name)               \
    __extension__({                              \
        static void *_Atomic next_;              \
        if (!next_)                              \
            next_ = symbols_next_at_start(name); \
        (__typeof__(function) *)next_;           \
    })

/* The first definition in an object whose soname or file name starts with `library`. */
void *symbols_in_library(const char *library, const char *name);
bool symbols_has_library(const char *library);

/* The definition in the object that contains `address`. */
void *symbols_beside(const void *address, const char *name);

struct next_symbol {
    void *address;  /* the first definition in an object loaded after the one with this code */
    bool preloaded; /* that object comes before libc, as other preloads do */
    bool ambiguous; /* a later object defines the name too */
};
struct next_symbol symbols_next(const char *name);

/* The place in load order of the object that contains an address, or -1 if none does. */
int symbols_rank(const void *address);

/* Its file's name, without the folder, for as long as it is loaded; "" for the program, or none. */
const char *symbols_file(const void *address);

/*
 * From now on the loader finds `target` for this name in the object that contains `real`; with
 * `by_resolver`, it calls `target` to learn the address. The lookups here still find `real`.
 */
bool symbols_redirect(const void *real, const char *name, const void *target, bool by_resolver);
/* As symbols_in_library, but it passes over what has been redirected. */
void *symbols_unredirected(const char *library, const char *name);

/* A child inherits the loader's list lock as it was, so a fork must wait for lookups to end. */
void symbols_fork(enum fork_step step);
/* Bracket any other call that may take that lock, such as backtrace. */
void symbols_walk_begins(void);
void symbols_walk_ends(void);

#endif
