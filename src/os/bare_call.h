/* A system call that sets no errno and passes through no library. It gives -ERROR on failure. */
#ifndef PINSHIM_OS_BARE_CALL_H
#define PINSHIM_OS_BARE_CALL_H

#include "os/basics.h"

#include <sys/syscall.h>

UNCHECKED static inline long bare_call(long number, long first, long second, long third,
                                       long fourth)
{
#ifdef __x86_64__
    register long r10 __asm__("r10") = fourth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10)
                     : "rcx", "r11", "memory");
    return number;
#else
    register long x0 __asm__("x0") = first;
    register long x1 __asm__("x1") = second;
    register long x2 __asm__("x2") = third;
    register long x3 __asm__("x3") = fourth;
    register long x8 __asm__("x8") = number;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x8) : "memory");
    return x0;
#endif
}

/* glibc's clone, under the name that ThreadSanitizer does not take for a fork. */
int __clone(int (*run)(void *), void *stack, int flags, void *argument, ...);

#endif
