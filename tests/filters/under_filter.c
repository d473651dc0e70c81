/* Usage: under-filter PROFILE COMMAND... filter.h lists the words of a profile. */
#include "filter.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    /* The leak checker needs ptrace. */
    setenv("LSAN_OPTIONS", "detect_leaks=0", 1);
    if (count > 2 && filter_profile(arguments[1]))
        execvp(arguments[2], arguments + 2);
    perror("under-filter");
    return 125;
}
