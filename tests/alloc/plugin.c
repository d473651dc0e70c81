#include "plugin.h"

__attribute__((constructor)) static void loading(void)
{
    plugin_loading();
}
