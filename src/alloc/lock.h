/*
 * The library's one lock. It guards the writers of live.h and the list in spares.h, and is never
 * held across a driver call. A thread may take it again, because other libraries' fork handlers
 * run, and may free memory, while ours holds it.
 */
#ifndef PINSHIM_ALLOC_LOCK_H
#define PINSHIM_ALLOC_LOCK_H

/* Any other TLS model may call malloc on first use. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

void lock_take(void);
void lock_drop(void);

#endif
