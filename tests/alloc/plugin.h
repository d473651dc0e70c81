/* What the plugin's constructor calls in the program that loads it. */
#ifndef PINSHIM_TEST_PLUGIN_H
#define PINSHIM_TEST_PLUGIN_H

void plugin_loading(void);

#endif
