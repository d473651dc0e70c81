#include "shim/order/host_function.h"
enum {
    STEP_DATA_WORDS = 26
};
