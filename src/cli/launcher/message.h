/* How the command speaks, ends and builds its strings. It has one thread, so no lock. */
#ifndef PINSHIM_CLI_LAUNCHER_MESSAGE_H
#define PINSHIM_CLI_LAUNCHER_MESSAGE_H

enum exit_status {
    EXIT_USAGE = 2,
    EXIT_INSTALLATION = 125,
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
};

/* Both write one line, after "pinshim: ", on standard error. */
__attribute__((format(printf, 1, 2))) void caution(const char *format, ...);
__attribute__((noreturn, format(printf, 2, 3))) void fail(int status, const char *format, ...);

/* Ends with this status, or with 1 if standard output could not be written. */
__attribute__((noreturn)) void finish(int status);

/* A new string. Nobody frees it: the command soon becomes another program, or ends. */
__attribute__((format(printf, 1, 2), returns_nonnull)) char *text_of(const char *format, ...);

/* What comes before the path's last slash, as a new string. */
char *folder_of(const char *path);

#endif
