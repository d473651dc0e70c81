/*
 * The hooks by number and by name, and the real function behind each. A hook has one entry point
 * for each way in which a program can find it, so that it calls the very function that the
 * program would have got in that way. The slots are atomic; there is no lock.
 */
#ifndef PINSHIM_INTERPOSE_HOOKS_H
#define PINSHIM_INTERPOSE_HOOKS_H

#include "shim/api/call.h"
#include "shim/interpose/forms.h"

#define EXPORTED __attribute__((visibility("default")))

enum hook {
#define HOOK_ID(base, row, symbol, version, per_thread, types) HOOK_##symbol,
#define HOOK(base, suffix, version, form, when, types, ...) \
    FORMS(HOOK_ID, base, suffix, version, form, types)
#define RUNTIME(name, ...) HOOK_##name,
#include "shim/interpose/hooks.def"
#undef HOOK
#undef RUNTIME
    HOOK_COUNT
};

/* The slots of a driver call. A runtime call has the first, and one for each runtime found. */
enum hook_slot {
    BY_LINKING,
    BY_DLSYM,
    BY_PROC_ADDRESS,
    BY_SYMBOL_TABLE, /* the driver's, once deepbind.c has changed it */
    DRIVER_SLOTS,
    RUNTIME_SLOTS = 9
};

struct hook_name {
    char symbol[40];
    unsigned char base_length;
    bool per_thread;
    int version; /* 0 for a runtime call */
};

const struct hook_name *hook_name(enum hook hook);
/* These give HOOK_COUNT if there is none. */
enum hook hook_by_symbol(const char *symbol);
enum hook hook_by_version(const char *base, int version, bool per_thread);

/* The entry point that calls `real` from now on; or `real` itself if none is left. */
void *hook_wrap(enum hook hook, enum hook_slot slot, void *real);
/* The reverse, for what a lookup has found in a redirected symbol table; else `found` itself. */
void *hook_unwrap(enum hook hook, void *found);
/* What the export would call for this caller; NULL if nothing loaded has it. */
void *hook_linked(enum hook hook, const void *caller);
/* The program has found the driver, so it has a status from now on. */
void hooks_met_driver(void);
/* A library was closed: the exports must look their functions up again. */
void hooks_forget_linked(void);

/* entries.c */
void *hook_entry(enum hook hook, enum hook_slot slot);
extern void *_Atomic hook_slots[HOOK_COUNT][RUNTIME_SLOTS];

/* proc_address.c: the pointers are to the call's arguments. */
CUresult proc_address(struct call *call, const char *name, void ***function, int *version,
                      uint64_t *flags);

/* dlsym.c: what a caller would find if the shim were not there. It clears dlerror. */
void *dlsym_behind_us(const char *name, const void *caller);

/* For jumps.S: where to jump with the same arguments, or else what to return. */
struct verdict {
    void *jump, *answer;
};
struct verdict dlsym_decide(void *handle, const char *name, const void *caller);
struct verdict dlopen_decide(const char *file, int mode);

#endif
