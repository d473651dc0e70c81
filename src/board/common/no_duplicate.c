#include "board/common/no_duplicate.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "board/common/util.h"

#ifdef __aarch64__
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define ARCHITECTURE AUDIT_ARCH_X86_64
#endif

#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)

void forbid_duplicate_mappings(void)
{
    static bool tried;
    struct sock_filter steps[] = {
        LOAD(offsetof(struct seccomp_data, arch)),
        SKIP_UNLESS(ARCHITECTURE, 7),
        LOAD(offsetof(struct seccomp_data, nr)),
        SKIP_UNLESS(SYS_mremap, 5),
        LOAD(offsetof(struct seccomp_data, args[1])),
        SKIP_UNLESS(0, 3),
        LOAD(offsetof(struct seccomp_data, args[1]) + sizeof(uint32_t)),
        SKIP_UNLESS(0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EFAULT),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {COUNT_OF(steps), steps};

    if (tried)
        return;
    tried = true;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter);
}
