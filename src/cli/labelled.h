/* The layout of doctor's and status's screens. No state, so no lock. */
#ifndef PINSHIM_CLI_LABELLED_H
#define PINSHIM_CLI_LABELLED_H

/* Prints the text beside its label, wrapped at spaces to 80 columns, and kept as plain text. */
__attribute__((format(printf, 2, 3))) void print_labelled(const char *label, const char *format,
                                                          ...);

#endif
