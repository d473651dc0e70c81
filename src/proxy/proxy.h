/*
 * Between the proxy and the shim. The proxy is a libcuda.so.1 that stands ahead of the driver's,
 * where a library that was opened with RTLD_DEEPBIND finds it although it finds no preload. It has
 * no code for any call and no state: its names resolve to the shim's own entry points, and every
 * other name is found in the driver, which it depends on.
 */
#ifndef PINSHIM_PROXY_PROXY_H
#define PINSHIM_PROXY_PROXY_H

/* The shim's entry point for a hook's symbol, or NULL if the driver lacks the call. */
__attribute__((visibility("default"))) void *pinshim_proxy_wrap(const char *symbol);
/* The proxy has just been loaded, and the driver with it. */
__attribute__((visibility("default"))) void pinshim_proxy_loaded(void);

#endif
