/*
 * Makes the rest of an interrupted system call, with a `struct detour` at the top of the stack. It
 * adds the bytes that were moved before, and returns to where the program made the call.
 */
#include "os/restart.h"

    .text
    .globl restart_stub_return
    .hidden restart_stub_return
    .type restart_stub, %function
    .p2align 4
restart_stub:
    .cfi_startproc
#if defined(__x86_64__)
    .cfi_def_cfa %rsp, DETOUR_FRAME
    .cfi_offset %rip, DETOUR_RETURN - DETOUR_FRAME
    syscall
restart_stub_return:
    movq DETOUR_DONE(%rsp), %rcx
    testq %rcx, %rcx
    jz 1f
    addq %rcx, %rax
    cmpq %rcx, %rax
    cmovlq %rcx, %rax
1:  movq DETOUR_ARGUMENTS(%rsp), %rdi
    movq DETOUR_ARGUMENTS + 8(%rsp), %rsi
    movq DETOUR_ARGUMENTS + 16(%rsp), %rdx
    movq DETOUR_ARGUMENTS + 24(%rsp), %r10
    movq DETOUR_ARGUMENTS + 32(%rsp), %r8
    movq DETOUR_ARGUMENTS + 40(%rsp), %r9
    movq DETOUR_RETURN(%rsp), %rcx
    .cfi_register %rip, %rcx
    leaq DETOUR_FRAME(%rsp), %rsp
    .cfi_def_cfa_offset 0
    jmp *%rcx
#elif defined(__aarch64__)
    .cfi_def_cfa_offset DETOUR_FRAME
    .cfi_return_column 17
    .cfi_offset 17, DETOUR_RETURN - DETOUR_FRAME
    svc #0
restart_stub_return:
    ldr x1, [sp, #DETOUR_DONE]
    cbz x1, 1f
    bic x0, x0, x0, asr #63
    add x0, x0, x1
1:  ldp x1, x2, [sp, #DETOUR_ARGUMENTS + 8]
    ldp x3, x4, [sp, #DETOUR_ARGUMENTS + 24]
    ldp x5, x17, [sp, #DETOUR_ARGUMENTS + 40]
    .cfi_same_value 17
    add sp, sp, #DETOUR_FRAME
    .cfi_def_cfa_offset 0
    ret x17
#endif
    .cfi_endproc
    .size restart_stub, . - restart_stub

    .section .note.GNU-stack, "", %progbits
