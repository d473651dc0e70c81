/*
 * On arm64 the kernel has settled the call before the thread stops. It has stepped back for a
 * restart, or put the result over the first argument, and it has forgotten that there was a call.
 */
#include "os/pause/system_call.h"

#ifdef __aarch64__

#include "os/lines.h"
#include "os/pages.h"
#include "os/signal_mask.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define SVC_INSTRUCTION 0xd4000001U
/* Faults and libc's own two: a process has handlers for these without asking. */
#define ALWAYS_HANDLED \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(__SIGRTMIN) | SIGNAL_BIT(__SIGRTMIN + 1))
enum {
    INSTRUCTION = 4,
    NUMBER_REGISTER = 8,
    RETURN_REGISTER = 17, /* the stub's way back */
    MOST_INSTRUCTIONS = 128,
    MOST_STEPS = 3,
    CALL_STOP = SIGTRAP | 0x80, /* threads are seized with PTRACE_O_TRACESYSGOOD */
    SIGNAL_FRAME = 8192         /* at most, with no vector registers in it */
};

static bool transfer(int request, pid_t thread, uintptr_t set, void *data, size_t size)
{
    return !ptrace(request, thread, set, &(struct iovec){data, size});
}

static uint32_t instruction_at(pid_t thread, uintptr_t address)
{
    uint64_t pair = (uint64_t)ptrace(PTRACE_PEEKTEXT, thread, round_down(address, 8), NULL);

    return (uint32_t)(address % 8 ? pair >> 32 : pair);
}

bool system_call_read(pid_t thread, struct system_call *call)
{
    struct user_regs_struct r;

    if (!transfer(PTRACE_GETREGSET, thread, NT_PRSTATUS, &r, sizeof r))
        return false;
    *call = (struct system_call){.number = (long)r.regs[NUMBER_REGISTER],
                                 .result = (long)r.regs[0],
                                 .stack = r.sp,
                                 .will_restart = instruction_at(thread, r.pc) == SVC_INSTRUCTION};
    memcpy(call->arguments, r.regs, sizeof call->arguments);
    call->next_instruction = r.pc + (call->will_restart ? INSTRUCTION : 0);
    return call->will_restart || instruction_at(thread, r.pc - INSTRUCTION) == SVC_INSTRUCTION;
}

/*
 * A thread that is just back from a signal handler looks the same, but its last call was sigreturn.
 * It has left a copy of its registers below the stack, which is spoilt so that it counts only once.
 */
static bool is_back_from_handler(pid_t thread)
{
    struct user_regs_struct r;
    char below[SIGNAL_FRAME];

    if (!transfer(PTRACE_GETREGSET, thread, NT_PRSTATUS, &r, sizeof r) ||
        !pages_peek(below, r.sp - sizeof below, sizeof below))
        return false;
    const char *copy = memmem(below, sizeof below, &r, offsetof(struct user_regs_struct, pstate));
    if (copy)
        pages_poke(r.sp - sizeof below + (size_t)(copy - below), &r.pc, sizeof r.pc);
    return copy != NULL;
}

/* The kernel still has the first argument, and /proc shows it for a thread that is in a call. */
bool system_call_confirm(struct stopped_thread stopped, struct system_call *call)
{
    int number = (int)call->number;
    int none = -1;
    struct lines lines;

    if (is_back_from_handler(stopped.thread) ||
        !transfer(PTRACE_SETREGSET, stopped.thread, NT_ARM_SYSTEM_CALL, &number, sizeof number))
        return false;
    lines_open_of_thread(&lines, stopped.process, stopped.thread, "syscall");
    char *line = lines_next(&lines);
    bool known = line && strtol(line, &line, 10) == number && *line == ' ';
    if (known)
        call->arguments[0] = strtoul(line, NULL, 16);
    lines_close(&lines);
    transfer(PTRACE_SETREGSET, stopped.thread, NT_ARM_SYSTEM_CALL, &none, sizeof none);
    return known;
}

/* Errs towards yes. Registers are named at bits 0, 5, 10 and 16, where constants are not. */
static bool names_return_register(uint32_t code)
{
    bool has_immediate = (code & 0x1c000000) == 0x10000000 && (code & 0x1f800000) != 0x13800000;
    unsigned fields = 4;

    if ((code & 0x1f000000) == 0x10000000 || (code & 0x1f800000) == 0x12800000 ||
        (code & 0x7c000000) == 0x34000000 || (code & 0xfe000000) == 0xd4000000)
        fields = 1; /* an address or a constant, a test and branch, or the system's */
    else if (has_immediate || (code & 0x3b000000) == 0x39000000)
        fields = 2; /* arithmetic, a load or a store, with a constant */
    for (unsigned i = 0; i < fields; i++)
        if ((code >> (i < 3 ? 5 * i : 16)) % 32 == RETURN_REGISTER)
            return true;
    return false;
}

struct walk {
    uintptr_t places[MOST_INSTRUCTIONS];
    size_t count;
};

static bool walk_to(struct walk *walk, uintptr_t place)
{
    for (size_t i = 0; i < walk->count; i++)
        if (walk->places[i] == place)
            return true;
    if (walk->count == MOST_INSTRUCTIONS)
        return false;
    walk->places[walk->count++] = place;
    return true;
}

static uintptr_t branch_target(uintptr_t place, uint32_t code, unsigned first_bit, unsigned bits)
{
    int32_t steps = (int32_t)(code << (32 - first_bit - bits)) >> (32 - bits);

    return place + (uintptr_t)((intptr_t)steps * INSTRUCTION);
}

static bool walk_past(struct walk *walk, uintptr_t place, uint32_t code)
{
    bool is_call = (code & 0xfc000000) == 0x94000000;
    bool is_return = code == 0xd65f03c0 || (code & 0xfffffbff) == 0xd65f0bff;

    if (is_call || is_return)
        return true;
    if ((code & 0xfc000000) == 0x14000000)
        return walk_to(walk, branch_target(place, code, 0, 26));
    if ((code & 0xff000000) == 0x54000000)
        return walk_to(walk, branch_target(place, code, 5, 19)) &&
               walk_to(walk, place + INSTRUCTION);
    if (names_return_register(code) || (code & 0xfe000000) == 0xd6000000)
        return false;
    if ((code & 0x7c000000) == 0x34000000 &&
        !walk_to(walk, branch_target(place, code, 5, code & 0x02000000 ? 14 : 19)))
        return false;
    return walk_to(walk, place + INSTRUCTION);
}

/*
 * A system call keeps every register, but no jump can. No function call keeps x17, so it is free if
 * every path from here comes to a call or a return without naming it, as in any library's wrapper.
 */
bool system_call_allows_detour(pid_t thread, const struct system_call *call)
{
    struct walk walk = {{call->next_instruction}, 1};

    for (size_t i = 0; i < walk.count; i++)
        if (!walk_past(&walk, walk.places[i], instruction_at(thread, walk.places[i])))
            return false;
    return call->stack % 16 == 0;
}

static void set_registers(pid_t thread, const struct system_call *call, bool repeat, long result)
{
    struct user_regs_struct r;

    if (!transfer(PTRACE_GETREGSET, thread, NT_PRSTATUS, &r, sizeof r))
        return;
    memcpy(r.regs, call->arguments, sizeof call->arguments);
    if (!repeat)
        r.regs[0] = (uintptr_t)result;
    r.pc = call->next_instruction - (repeat ? INSTRUCTION : 0);
    r.sp = call->stack;
    transfer(PTRACE_SETREGSET, thread, NT_PRSTATUS, &r, sizeof r);
}

/* Signals whose handlers the thread could run now: those sent to it, and those to the process. */
struct due {
    uint64_t own, shared;
    bool more_can_come;
};

static struct due handlers_due(struct stopped_thread stopped)
{
    struct lines lines;

    /* In the file's order. */
    lines_open_of_thread(&lines, stopped.process, stopped.thread, "status");
    uint64_t own = lines_find_signals(&lines, "SigPnd:");
    uint64_t shared = lines_find_signals(&lines, "ShdPnd:");
    uint64_t taken = ~lines_find_signals(&lines, "SigBlk:");
    taken &= lines.failed ? UINT64_MAX : lines_find_signals(&lines, "SigCgt:");
    lines_close(&lines);
    own |= stopped.signal ? SIGNAL_BIT(stopped.signal) : 0;
    return (struct due){own & taken, shared & taken, taken & ~ALWAYS_HANDLED};
}

/* Lets the thread go on to its next stop. True if that is a call's entry or exit. */
static bool step(struct stopped_thread *stopped)
{
    int status = 0;

    if (!ptrace(PTRACE_SYSCALL, stopped->thread, NULL, (void *)(intptr_t)stopped->signal))
        syscall(SYS_wait4, stopped->thread, &status, __WALL, NULL);
    int cause = WIFSTOPPED(status) && !(status >> 16) ? WSTOPSIG(status) : 0;
    stopped->signal = cause == CALL_STOP ? 0 : cause;
    return cause == CALL_STOP;
}

/* A program that lets signals in only during the call counts on every one to end it. */
static bool sets_signal_mask(const struct system_call *call)
{
    return (call->number == SYS_epoll_pwait || call->number == CALL_EPOLL_PWAIT2 ||
            call->number == CALL_IO_URING_ENTER) &&
           call->arguments[4];
}

/*
 * A signal may still come before the thread goes on. Its handler would run ahead of the call, which
 * would then sleep through the news. So the thread makes the call now, and is stopped on its way
 * out, where the kernel has yet to choose between a restart and EINTR.
 */
static void leave_choice_to_kernel(struct stopped_thread *stopped, const struct system_call *call)
{
    struct system_call made;

    for (int steps = 1; !step(stopped); steps++) {
        /* Ignored signals stop a traced thread too, and may come faster than it steps. */
        bool gives_up = steps == MOST_STEPS;

        if (!stopped->signal)
            return;
        if (handlers_due(*stopped).own || (gives_up && sets_signal_mask(call))) {
            set_registers(stopped->thread, call, false, -EINTR);
            return;
        }
        if (gives_up)
            return;
    }
    ptrace(PTRACE_INTERRUPT, stopped->thread, NULL, NULL);
    if (step(stopped) && system_call_read(stopped->thread, &made) && made.result == -EINTR)
        set_registers(stopped->thread, call, false, RESTART_UNLESS_HANDLED);
}

/* A signal for the process is the main thread's by custom, but goes to the first that steps. */
static void let_main_thread_choose(const struct stopped_thread *other)
{
    struct stopped_thread first = {
        .process = other->process, .thread = other->process, .signal = *other->main_signal};

    for (int steps = 0; steps < MOST_STEPS; steps++) {
        struct due due = handlers_due(first);
        if (due.own || !due.shared || step(&first) || !first.signal)
            break;
    }
    *other->main_signal = first.signal;
}

void system_call_repeat(struct stopped_thread *stopped, const struct system_call *call)
{
    struct due due = handlers_due(*stopped);

    if (due.shared && stopped->main_signal) {
        let_main_thread_choose(stopped);
        due = handlers_due(*stopped);
    }
    bool interrupted = due.own || (due.shared && !call->only_waits);
    if (!interrupted || !call->will_restart)
        set_registers(stopped->thread, call, !interrupted, -EINTR);
    if (!interrupted && call->only_waits && due.more_can_come)
        leave_choice_to_kernel(stopped, call);
}

void system_call_finish(pid_t thread, const struct system_call *call)
{
    set_registers(thread, call, false, call->result);
}

#endif
