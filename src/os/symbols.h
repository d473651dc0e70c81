/*
 * Looks symbols up in the loaded objects' own tables. Unlike dlsym this leaves dlerror alone,
 * allocates nothing and holds no reference, and it also sees libraries opened RTLD_LOCAL.
 * The loader's list lock is held while it reads, and so is a lock of its own, against fork.
 */
#ifndef PINSHIM_OS_SYMBOLS_H
#define PINSHIM_OS_SYMBOLS_H

#include "os/basics.h"
#include "os/lifecycle.h"

/* An object that defines this has names that only lead to another's. Lookups pass it over. */
#define SYMBOLS_OF_A_PROXY pinshim_proxy_marker

/* The first definition in an object whose soname or file name starts with `library`. */
void *symbols_in_library(const char *library, const char *name);
bool symbols_has_library(const char *library);

/* The definition in the object that holds `address`. */
void *symbols_beside(const void *address, const char *name);

struct next_symbol {
    void *address;  /* the first definition in an object loaded after the one with this code */
    bool preloaded; /* that object comes before libc, as other preloads do */
    bool ambiguous; /* a later object defines the name too */
};
struct next_symbol symbols_next(const char *name);

/* The place in load order of the object that holds an address, or -1 if none does. */
int symbols_rank(const void *address);

/* Its file's name, without the folder, for as long as it is loaded; "" for the program, or none. */
const char *symbols_file(const void *address);

/* What the object that holds `address` has bound its import `name` to; NULL if not (yet) bound. */
void *symbols_import(const void *address, const char *name);

struct import {
    const char *file, *name;
    const void *target;
    const struct dl_phdr_info *importer;
};
/* Sees each bound import of every object, until it says yes. It must make no lookup itself. */
typedef bool import_test_fn(const struct import *import, void *data);
bool symbols_any_import(import_test_fn *wanted, void *data);
/* Whether the text is among the importer's constants. */
bool symbols_importer_has_text(const struct import *import, const char *text);
/* How many objects have been loaded so far. */
unsigned long long symbols_loads(void);

/* A child inherits the loader's list lock as it was, so a fork must wait for lookups to end. */
void symbols_fork(enum fork_step step);
/* Bracket any other call that may take that lock, such as backtrace. */
void symbols_walk_begins(void);
void symbols_walk_ends(void);

#endif
