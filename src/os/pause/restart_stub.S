/*
 * Makes the rest of an interrupted system call, with a `struct detour` at the top of the stack. It
 * adds the bytes that were moved before, and returns to where the program made the call.
 */
#include "os/pause/restart.h"

/* For unwinders: the caller's stack pointer, and a register, are stored at these offsets. */
#define STACK_IS_AT(pointer, offset) .cfi_escape 0x0f, 3, 0x70 + pointer, offset, 0x06
#define REGISTER_IS_AT(number, pointer, offset) .cfi_escape 0x10, number, 2, 0x70 + pointer, offset

    .text
    .globl restart_stub_return
    .hidden restart_stub_return
    .type restart_stub, %function
    .p2align 4
restart_stub:
    .cfi_startproc
#if defined(__x86_64__)
    STACK_IS_AT(7, DETOUR_STACK)
    REGISTER_IS_AT(16, 7, DETOUR_RETURN)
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
    movq DETOUR_STACK(%rsp), %rsp
    .cfi_def_cfa %rsp, 0
    jmp *%rcx
#elif defined(__aarch64__)
    STACK_IS_AT(31, DETOUR_STACK)
    .cfi_return_column 17
    REGISTER_IS_AT(17, 31, DETOUR_RETURN)
    svc #0
restart_stub_return:
    ldr x1, [sp, #DETOUR_DONE]
    cbz x1, 1f
    bic x0, x0, x0, asr #63
    add x0, x0, x1
1:  ldp x2, x3, [sp, #DETOUR_ARGUMENTS + 16]
    ldp x4, x5, [sp, #DETOUR_ARGUMENTS + 32]
    /* The way back takes x17, so the stack pointer passes through x1, and x1 through the stack. */
    ldr x1, [sp, #DETOUR_STACK]
    ldr x17, [sp, #DETOUR_ARGUMENTS + 8]
    str x17, [x1, #-16]!
    ldr x17, [sp, #DETOUR_RETURN]
    .cfi_same_value 17
    mov sp, x1
    .cfi_def_cfa sp, 16
    ldr x1, [sp], #16
    .cfi_def_cfa_offset 0
    ret x17
#endif
    .cfi_endproc
    .size restart_stub, . - restart_stub

    .section .note.GNU-stack, "", %progbits
