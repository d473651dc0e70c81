/*
 * dlsym and dlopen find their caller by the return address: for RTLD_NEXT and RTLD_DEFAULT, and
 * for its RUNPATH and $ORIGIN. A wrapper in C would become that caller, so these ask C for a
 * struct verdict, and then jump. dlsym asks only about names that start with "cu".
 */
#if defined(__x86_64__)
.macro landing_pad
    .byte 0xf3, 0x0f, 0x1e, 0xfa /* endbr64, which old assemblers do not know */
.endm

.macro pass_foreign_name
    movq dlsym_next(%rip), %rax
    testq %rax, %rax
    jz 2f
    cmpb $'c', (%rsi)
    je 1f
    jmp *%rax
1:  cmpb $'u', 1(%rsi)
    je 2f
    jmp *%rax
2:
.endm

.macro obey decide
    movq (%rsp), %rdx
    pushq %rdi
    .cfi_adjust_cfa_offset 8
    pushq %rsi
    .cfi_adjust_cfa_offset 8
    pushq %rdx /* also aligns the stack */
    .cfi_adjust_cfa_offset 8
    call \decide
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
.endm
#elif defined(__aarch64__)
.macro landing_pad
    hint 34 /* bti c */
.endm

.macro pass_foreign_name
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
2:
.endm

.macro obey decide
    stp x29, x30, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset 29, -32
    .cfi_offset 30, -24
    mov x29, sp
    stp x0, x1, [sp, #16]
    mov x2, x30
    bl \decide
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
.endm
#else
#error "pinshim supports x86-64 and aarch64"
#endif

.macro export name, decide, shortcut=
    .globl \name
    .type \name, %function
    .hidden \decide
    .p2align 4
\name:
    .cfi_startproc
    landing_pad
    \shortcut
    obey \decide
    .cfi_endproc
    .size \name, . - \name
.endm

    .text
    .hidden dlsym_next
    export dlsym, dlsym_decide, pass_foreign_name
    export dlopen, dlopen_decide

    .section .note.GNU-stack, "", %progbits
