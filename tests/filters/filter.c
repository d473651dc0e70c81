/*
 * Both profiles list what they allow. Here that is every call up to the newest that they name, less
 * the tables below. Calls that only x86 has are left out, since no Jetson can make them.
 */
#include "filter.h"
#include "support/harness.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* The oldest headers that we build with lack these. */
enum {
    FIRST_NEW_MOUNT_CALL = 428,
    LAST_NEW_MOUNT_CALL = 433,
    CLONE3 = 435,
    PIDFD_GETFD = 438,
    PROCESS_MADVISE = 440,
    NEWEST_CALL = 441
};

/* clang-format off */
static const unsigned in_neither[] = {
    SYS_acct, SYS_bpf, SYS_clock_settime, SYS_delete_module, SYS_fanotify_init, SYS_finit_module,
    SYS_init_module, SYS_kexec_load, SYS_mount, SYS_open_by_handle_at, SYS_perf_event_open,
    SYS_pivot_root, SYS_pkey_alloc, SYS_pkey_free, SYS_pkey_mprotect, SYS_quotactl, SYS_reboot,
    SYS_setdomainname, SYS_sethostname, SYS_settimeofday, SYS_swapoff, SYS_swapon, SYS_syslog,
    SYS_umount2, SYS_vhangup, PIDFD_GETFD};
static const unsigned not_in_docker[] = {
    SYS_add_key, SYS_get_mempolicy, SYS_kcmp, SYS_keyctl, SYS_mbind, SYS_migrate_pages,
    SYS_move_pages, SYS_name_to_handle_at, SYS_process_vm_readv, SYS_process_vm_writev,
    SYS_request_key, SYS_set_mempolicy, SYS_setns, SYS_unshare, SYS_userfaultfd, PROCESS_MADVISE};
static const unsigned not_in_service[] = {
    SYS_adjtimex, SYS_chroot, SYS_clock_adjtime, SYS_fanotify_mark, SYS_mincore, SYS_seccomp};
static const unsigned resources[] = {
    SYS_ioprio_set, SYS_mbind, SYS_migrate_pages, SYS_move_pages, SYS_sched_setaffinity,
    SYS_sched_setattr, SYS_sched_setparam, SYS_sched_setscheduler, SYS_set_mempolicy,
    SYS_setpriority, SYS_setrlimit};
static const unsigned ipc[] = {
#ifdef SYS_pipe
    SYS_pipe,
#endif
    SYS_mq_getsetattr, SYS_mq_notify, SYS_mq_open, SYS_mq_timedreceive, SYS_mq_timedsend,
    SYS_mq_unlink, SYS_msgctl, SYS_msgget, SYS_msgrcv, SYS_msgsnd, SYS_pipe2, SYS_process_vm_readv,
    SYS_process_vm_writev, SYS_semctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_shmat, SYS_shmctl,
    SYS_shmdt, SYS_shmget, PROCESS_MADVISE};
/* clang-format on */

struct program {
    struct sock_filter steps[256];
    size_t count;
    unsigned action;
};

static void deny_if(struct program *program, unsigned short comparison, unsigned number)
{
    program->steps[program->count++] =
        (struct sock_filter)BPF_JUMP(BPF_JMP | comparison | BPF_K, number, 0, 1);
    program->steps[program->count++] = (struct sock_filter)RETURN(program->action);
}

static void deny_all(struct program *program, const unsigned *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        deny_if(program, BPF_JEQ, numbers[i]);
}

bool filter_install(struct sock_filter *steps, size_t count)
{
    return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                  &(struct sock_fprog){(unsigned short)count, steps});
}

static bool allow_the_rest(struct program *program)
{
    program->steps[program->count++] = (struct sock_filter)RETURN(SECCOMP_RET_ALLOW);
    return filter_install(program->steps, program->count);
}

bool filter_one_call(unsigned number, unsigned action)
{
    struct program program = {{LOAD(nr)}, 1, action};

    deny_if(&program, BPF_JEQ, number);
    return allow_the_rest(&program);
}

bool filter_profile(const char *profile)
{
    bool docker = strstr(profile, "docker"), refuses = docker || strstr(profile, "errno");
    struct program program = {{LOAD(nr)}, 1, refuses ? SECCOMP_RET_ERRNO | EPERM : KILL_PROCESS};

    errno = EINVAL;
    if (!docker && !strstr(profile, "service"))
        return false;
    deny_all(&program, in_neither, COUNT_OF(in_neither));
    for (unsigned number = FIRST_NEW_MOUNT_CALL; number <= LAST_NEW_MOUNT_CALL; number++)
        deny_if(&program, BPF_JEQ, number);
    deny_if(&program, BPF_JGT, NEWEST_CALL);
    if (docker) {
        deny_all(&program, not_in_docker, COUNT_OF(not_in_docker));
        program.action = SECCOMP_RET_ERRNO | ENOSYS;
        deny_if(&program, BPF_JEQ, CLONE3);
        return allow_the_rest(&program);
    }
    deny_all(&program, not_in_service, COUNT_OF(not_in_service));
    if (!strstr(profile, "ptrace"))
        deny_if(&program, BPF_JEQ, SYS_ptrace);
    if (strstr(profile, "resources"))
        deny_all(&program, resources, COUNT_OF(resources));
    if (strstr(profile, "ipc"))
        deny_all(&program, ipc, COUNT_OF(ipc));
    return allow_the_rest(&program);
}
