/*
 * Usage: show-demo LAUNCHER CLIENT REAL_DRIVER
 * The body of `pinshim demo`. Succeeds only if CLIENT fails without the shim and passes with it.
 */
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Prints the command as a user would type it, runs it, and returns a shell's status for it. */
static int show(char *launcher, char *option, char *client)
{
    char *words[] = {launcher, "run", "--board", "nano", option, "--", client, NULL};
    posix_spawn_file_actions_t actions;
    pid_t child;
    int status = W_EXITCODE(127, 0);

    printf("\n$ pinshim run --board nano %s -- %s\n", option, basename(client));
    fflush(stdout);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    if (posix_spawn(&child, launcher, &actions, NULL, words, environ) == 0)
        waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    printf("(exit status %d)\n", status);
    return status;
}

static int failed(const char *why)
{
    fflush(stdout);
    fprintf(stderr, "\nThe demo failed: %s. \"pinshim doctor\" may tell why.\n", why);
    return EXIT_FAILURE;
}

int main(int count, char **arguments)
{
    if (count != 4) {
        fputs("Usage: pinshim demo\n", stderr);
        return 2;
    }
    /* An ignored SIGCHLD is inherited, and would hide the child's status. */
    signal(SIGCHLD, SIG_DFL);
    if (*arguments[3])
        printf("A model of the Jetson Nano, over the real driver (%s).\n", arguments[3]);
    else
        puts("A model of the Jetson Nano, over the simulated driver (no real one was found).");
    if (show(arguments[1], "--no-shim", arguments[2]) != EXIT_FAILURE)
        return failed("the registration was expected to be refused");
    if (show(arguments[1], "--log=info", arguments[2]) != EXIT_SUCCESS)
        return failed("the program did not pass with the shim");
    puts("\nThe same program failed without the shim and passed with it.");
    return EXIT_SUCCESS;
}
