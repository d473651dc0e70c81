#include "shim/api/call.h"

THREAD_LOCAL bool call_inside;
