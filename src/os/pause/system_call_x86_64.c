#include "os/pause/system_call.h"

#ifdef __x86_64__

#include <sys/ptrace.h>
#include <sys/user.h>

/* Results that the kernel turns into a new call, or into EINTR, as the thread leaves it. */
enum {
    FIRST_RESTART_CODE = -516,
    LAST_RESTART_CODE = -512,
    SYSCALL_INSTRUCTION = 0x050f
};

bool system_call_read(pid_t thread, struct system_call *call)
{
    struct user_regs_struct r;

    if (ptrace(PTRACE_GETREGS, thread, NULL, &r) || (long)r.orig_rax < 0)
        return false;
    *call = (struct system_call){.number = (long)r.orig_rax,
                                 .result = (long)r.rax,
                                 .arguments = {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9},
                                 .next_instruction = r.rip,
                                 .stack = r.rsp};
    call->will_restart = call->result >= FIRST_RESTART_CODE && call->result <= LAST_RESTART_CODE;
    return true;
}

/* The call's number lingers after the kernel has stepped back for a restart, or into a handler. */
bool system_call_confirm(struct stopped_thread stopped, struct system_call *call)
{
    long code = ptrace(PTRACE_PEEKTEXT, stopped.thread, call->next_instruction - 2, NULL);

    return (code & 0xffff) == SYSCALL_INSTRUCTION;
}

/* The instruction itself overwrites rcx, which the stub returns through. */
bool system_call_allows_detour(pid_t thread, const struct system_call *call)
{
    (void)thread;
    (void)call;
    return true;
}

static void set_registers(pid_t thread, const struct system_call *call, long result)
{
    struct user_regs_struct r;

    if (ptrace(PTRACE_GETREGS, thread, NULL, &r))
        return;
    r.rax = (uintptr_t)result;
    r.rdi = call->arguments[0];
    r.rsi = call->arguments[1];
    r.rdx = call->arguments[2];
    r.r10 = call->arguments[3];
    r.r8 = call->arguments[4];
    r.r9 = call->arguments[5];
    r.rip = call->next_instruction;
    r.rsp = call->stack;
    ptrace(PTRACE_SETREGS, thread, NULL, &r);
}

void system_call_repeat(struct stopped_thread *stopped, const struct system_call *call)
{
    set_registers(stopped->thread, call,
                  call->will_restart ? call->result : RESTART_UNLESS_HANDLED);
}

void system_call_finish(pid_t thread, const struct system_call *call)
{
    set_registers(thread, call, call->result);
}

#endif
