#ifndef PINSHIM_SWAPS_TASK_COUNT_H
#define PINSHIM_SWAPS_TASK_COUNT_H

#include <dirent.h>
#include <stdlib.h>

/* The entries of /proc/self/task that pass the filter, or for NULL all. */
static inline int task_count(int (*filter)(const struct dirent *))
{
    struct dirent **names = NULL;
    int count = scandir("/proc/self/task", &names, filter, NULL);

    for (int i = 0; i < count; i++)
        free(names[i]);
    free(names);
    return count;
}

#endif
