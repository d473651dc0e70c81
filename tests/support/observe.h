/*
 * What a case can learn about its surroundings: the launcher's settings, the shim's log and the
 * simulated driver's counters. No locks: call these from the case's own thread.
 */
#ifndef PINSHIM_TEST_OBSERVE_H
#define PINSHIM_TEST_OBSERVE_H

#include <stdbool.h>

/* Whether a variable has this value, in any letter case: setting_is("PINSHIM_BOARD", "nano"). */
bool setting_is(const char *variable, const char *value);
bool shim_is_loaded(void);

/*
 * What was logged between the two calls: the new end of PINSHIM_LOG_FILE if that is set, else
 * stderr, which is diverted meanwhile. The text lasts until the next capture ends.
 */
void log_capture_begin(void);
const char *log_capture_end(void);

/* The driver must be loaded. Without the simulated one, all but the first skip the case. */
bool sim_is_present(void);
void sim_require(void);
long long sim_count(const char *what);
/* Disarmed when the case ends. If it hit nothing the case fails, unless it asked sim_failed(). */
void sim_fail(const char *name, long nth, int code);
bool sim_failed(void);

#endif
