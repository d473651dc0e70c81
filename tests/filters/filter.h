/* The seccomp filters that Jetson software runs under. No state. */
#ifndef PINSHIM_TEST_FILTER_H
#define PINSHIM_TEST_FILTER_H

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>

#define KILL_PROCESS 0x80000000U /* which the oldest headers lack */
#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

/* For the calling thread, and all that it starts. */
bool filter_install(struct sock_filter *steps, size_t count);
/* Answers one call with this action of seccomp's. */
bool filter_one_call(unsigned number, unsigned action);
/*
 * Installs the filter that the words in `profile` describe:
 *   docker      Docker 20.10's default, which refuses with EPERM
 *   service     systemd's @system-service, which kills
 *   resources   that, less @resources
 *   ipc         that, less @ipc; but the simulated driver needs memfd_create
 *   ptrace      that, with ptrace allowed
 *   errno       that, with SystemCallErrorNumber=EPERM
 */
bool filter_profile(const char *profile);

#endif
