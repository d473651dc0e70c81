/* The parts of pinshim-doctor. They share nothing but the facts of facts.h, so there is no lock. */
#ifndef PINSHIM_CLI_DOCTOR_DOCTOR_H
#define PINSHIM_CLI_DOCTOR_DOCTOR_H

#include <stdbool.h>

/* system.c: what files tell, with no driver. */
void learn_system(void);

/* The probes. Each runs in a child process, and tells facts or ends with a complaint. */

/* driver.c */
void probe_device(const char *unused);
void probe_registration(const char *unused);

/* shim.c, under the shim. `use` is small, large or numpy, then _copies or _kernel. */
void probe_use(const char *use);
void probe_alias(const char *unused);
void probe_host_address(const char *unused);
void probe_mirror_cost(const char *unused);
/* This one needs no shim: it pauses its own threads as the shim would. */
void probe_pause(const char *unused);

/* pinned.c */
void probe_pinned_mapping(const char *unused);
void probe_pinned_mremap(const char *unused);
void probe_pinned_speed(const char *unused);

/* verdict.c: sets the facts of the section "verdict". False if the user has something to mend. */
bool reach_verdict(void);

/* screen.c: `complaint` is the first of any probe, or empty. */
void print_screen(const char *complaint);

/* The sizes that the probes call small and large. Xavier's limit lies between them. */
#define SMALL_RANGE (256 * KIB)
#define LARGE_RANGE (8 * MIB)

#endif
