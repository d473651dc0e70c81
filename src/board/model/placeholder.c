/*
 * Stands in for the real driver when the model is linked, to give it a dependency on
 * libcuda-real.so.1. At run time the launcher supplies that name, as a link to the real library.
 */
extern const char pinshim_placeholder;
const char pinshim_placeholder = 0;
