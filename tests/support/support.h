/* Everything that a test program built with support_dep can use. */
#ifndef PINSHIM_TEST_SUPPORT_H
#define PINSHIM_TEST_SUPPORT_H

#include "cli/client.h"
#include "support/fixture.h"
#include "support/harness.h"
#include "support/host.h"
#include "support/observe.h"
#include "support/transfer.h"

#endif
