/*
 * Linked with the proxy only to make it depend on libcuda-proxied.so.1. The launcher supplies that
 * name, as a link to the driver, whose own name the proxy has taken.
 */
extern const char pinshim_proxied;
const char pinshim_proxied = 0;
