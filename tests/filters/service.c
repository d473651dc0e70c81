/* Whatever a filter forbids, the program lives and has the right data. */
#include "alias/pairs.h"
#include "buffer.h"
#include "filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

static bool expects_alias;

static void expect_pattern_in_child(void *buffer)
{
    EXPECT_PATTERN(((struct buffer *)buffer)->host, ((struct buffer *)buffer)->size, 2);
}

static void share_with_gpu(struct buffer *buffer)
{
    if (!strcmp(buffer->name, "aligned"))
        EXPECT_EQ(is_aliased(buffer->host), expects_alias);
    pattern_fill(buffer->host, buffer->size, 1);
    buffer_expect_on_gpu(buffer, 1);
    buffer_fill_by_gpu(buffer, 2);
    EXPECT_PATTERN(buffer->host, buffer->size, 2);
    EXPECT_OK(child_finish(child_start(expect_pattern_in_child, buffer)));
}

static void use_every_shape(bool aliased)
{
    expects_alias = aliased;
    for_each_registered(SHAPES_ALL, CU_MEMHOSTREGISTER_DEVICEMAP, share_with_gpu);
}

/* A shim's thread would be moved off this core, by a call that ~@resources kills for. */
static void stay_on_one_core(void)
{
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    EXPECT_OK(sched_setaffinity(0, sizeof one, &one));
}

static void *device_page;

/* Most kernels map a clock's page as they do a device's, which process_vm_readv cannot pin. */
static void note_device_page(const struct vma *vma, void *unused)
{
    char byte;
    struct iovec to = {&byte, 1}, from = {(void *)vma->start, 1};

    (void)unused;
    if (strstr(vma->name, "[vvar") && process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 &&
        errno == EFAULT)
        device_page = from.iov_base;
}

/* A driver could pin neither a device's page nor one past a file's end. */
static void expect_refusal_of_unpinnable_pages(void)
{
    const unsigned flags = CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_READ_ONLY;
    int files[] = {memory_file(page_size()), open("/proc/self/exe", O_RDONLY)};
    struct stat status;

    if (device_page)
        EXPECT_NE(cu.MemHostRegister(device_page, page_size(), flags), CUDA_SUCCESS);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        EXPECT_OK(fstat(files[i], &status));
        size_t size = (size_t)status.st_size + page_size();
        void *pages = mmap(NULL, size, PROT_READ, MAP_SHARED, files[i], 0);
        EXPECT_NE(cu.MemHostRegister(pages, size, flags), CUDA_SUCCESS);
    }
}

static void serve(void *profile)
{
    for_each_vma(note_device_page, NULL);
    stay_on_one_core();
    EXPECT(filter_profile(profile));
    use_every_shape(strstr(profile, "docker") || strstr(profile, "ptrace"));
    /* A real driver may hang on read-only pages that are not anonymous. */
    if (sim_is_present())
        expect_refusal_of_unpinnable_pages();
}

/* In a child, which ends with no leak check: that needs ptrace. */
#define FILTER_TEST(name, body, argument)                               \
    TEST_ALONE(name)                                                    \
    {                                                                   \
        require_ptrace();                                               \
        EXPECT_OK(child_finish(child_start(body, (void *)(argument)))); \
    }
FILTER_TEST(in_docker, serve, "docker")
FILTER_TEST(as_a_service, serve, "service")
FILTER_TEST(as_a_strict_service, serve, "service resources ipc")
FILTER_TEST(as_a_strict_service_that_gets_errors, serve, "service resources ipc errno")
FILTER_TEST(as_a_strict_service_that_may_trace, serve, "service resources ipc ptrace")

static void serve_without(void *call)
{
    EXPECT(filter_one_call((unsigned)(uintptr_t)call, SECCOMP_RET_ERRNO | EPERM));
    use_every_shape(false);
}

/* A socket's timeout would begin anew at every pause. */
FILTER_TEST(threads_whose_calls_could_not_be_repaired_are_not_paused, serve_without, SYS_getsockopt)

static void answer_with_an_error(int number, siginfo_t *information, void *data)
{
    ucontext_t *context = data;

    (void)number;
    (void)information;
#ifdef __x86_64__
    context->uc_mcontext.gregs[REG_RAX] = -EPERM;
#else
    context->uc_mcontext.regs[0] = (uint64_t)-EPERM;
#endif
}

/* As a browser's sandbox does. The shim's children are the ones that a debugger does not follow. */
static void serve_with_a_trap_for(void *call)
{
    struct sock_filter steps[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)(uintptr_t)call, 0, 3),
        LOAD(args[0]),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, call == (void *)SYS_clone ? CLONE_UNTRACED : ~0U, 0,
                 1),
        RETURN(SECCOMP_RET_TRAP),
        RETURN(SECCOMP_RET_ALLOW),
    };
    struct sigaction action = {.sa_sigaction = answer_with_an_error, .sa_flags = SA_SIGINFO};

    EXPECT_OK(sigaction(SIGSYS, &action, NULL));
    EXPECT(filter_install(steps, COUNT_OF(steps)));
    use_every_shape(false);
}

FILTER_TEST(in_a_sandbox_that_traps_clone, serve_with_a_trap_for, SYS_clone)
FILTER_TEST(in_a_sandbox_that_traps_ptrace, serve_with_a_trap_for, SYS_ptrace)

/* On arm64 before Linux 4.9.169, that operation never returns for a word that holds -EFAULT. */
static void serve_without_futex_arithmetic(void *unused)
{
    struct sock_filter steps[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_futex, 0, 4),
        LOAD(args[1]),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, (unsigned)FUTEX_CMD_MASK),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, FUTEX_WAKE_OP, 0, 1),
        RETURN(KILL_PROCESS),
        RETURN(SECCOMP_RET_ALLOW),
    };

    (void)unused;
    EXPECT(filter_install(steps, COUNT_OF(steps)));
    use_every_shape(true);
}

FILTER_TEST(the_kernel_does_no_arithmetic_on_the_programs_data, serve_without_futex_arithmetic, 0)
