/*
 * dlsym finds its caller by the return address, for RTLD_NEXT and RTLD_DEFAULT. A wrapper in C
 * would become that caller, so this one jumps instead. Names that start with "cu", and the very
 * first call, go by dlsym_decide, which returns either where to jump or, after a null, the answer.
 */
    .text
    .globl dlsym
    .type dlsym, %function
    .hidden dlsym_next
    .hidden dlsym_decide
    .p2align 4
dlsym:
    .cfi_startproc
#if defined(__x86_64__)
    .byte 0xf3, 0x0f, 0x1e, 0xfa /* endbr64, which old assemblers do not know */
    movq dlsym_next(%rip), %rax
    testq %rax, %rax
    jz 2f
    cmpb $'c', (%rsi)
    je 1f
    jmp *%rax
1:  cmpb $'u', 1(%rsi)
    je 2f
    jmp *%rax
2:  movq (%rsp), %rdx
    pushq %rdi
    .cfi_adjust_cfa_offset 8
    pushq %rsi
    .cfi_adjust_cfa_offset 8
    pushq %rdx /* also aligns the stack */
    .cfi_adjust_cfa_offset 8
    call dlsym_decide
    popq %rcx
    .cfi_adjust_cfa_offset -8
    popq %rsi
    .cfi_adjust_cfa_offset -8
    popq %rdi
    .cfi_adjust_cfa_offset -8
    testq %rax, %rax
    jz 3f
    jmp *%rax
3:  movq %rdx, %rax
    ret
#elif defined(__aarch64__)
    hint 34 /* bti c */
    adrp x16, dlsym_next
    ldr x16, [x16, #:lo12:dlsym_next] /* x16 may jump to a function's own bti c */
    cbz x16, 2f
    ldrb w9, [x1]
    cmp w9, #'c'
    b.ne 1f
    ldrb w9, [x1, #1]
    cmp w9, #'u'
    b.eq 2f
1:  br x16
2:  stp x29, x30, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset 29, -32
    .cfi_offset 30, -24
    mov x29, sp
    stp x0, x1, [sp, #16]
    mov x2, x30
    bl dlsym_decide
    mov x16, x0
    mov x9, x1
    ldp x0, x1, [sp, #16]
    ldp x29, x30, [sp], #32
    .cfi_restore 29
    .cfi_restore 30
    .cfi_def_cfa_offset 0
    cbz x16, 3f
    br x16
3:  mov x0, x9
    ret
#else
#error "pinshim supports x86-64 and aarch64"
#endif
    .cfi_endproc
    .size dlsym, . - dlsym

    .section .note.GNU-stack, "", %progbits
