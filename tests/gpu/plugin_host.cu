// Loads builds of plugin.cu in turn, uses each, and unloads it.
//
//     plugin_host own PLUGIN...     with RTLD_DEEPBIND; the plug-in registers a range by itself
//     plugin_host lent PLUGIN...    with RTLD_DEEPBIND; it launches on the program's range
//     plugin_host reload PLUGIN...  the same without RTLD_DEEPBIND
#include <dlfcn.h>
#include <string>
#include <vector>

#include "check.h"

static const unsigned COUNT = 1500000;

template <typename Function> Function *find(void *plugin, const char *name)
{
    void *function = dlsym(plugin, name);
    require(function, "the plug-in lacks a function");
    return reinterpret_cast<Function *>(function);
}

// Every word is checked, since the range's first and last pages are the ones that can go stale.
static void lend(void *plugin)
{
    std::vector<unsigned> words(COUNT);
    unsigned *device;
    CHECK(cudaHostRegister(words.data(), COUNT * sizeof words[0], cudaHostRegisterMapped));
    CHECK(cudaHostGetDevicePointer(&device, words.data(), 0));

    unsigned round = 0;
    for (unsigned *address : {device, words.data()}) {
        round++;
        fill(words.data(), COUNT, [=](unsigned i) { return i * round; });
        find<void(unsigned *, unsigned, unsigned)>(plugin, "add_to")(address, COUNT, 7);
        expect(words.data(), COUNT, "a launch", [=](unsigned i) { return i * round + 7; });
    }
    CHECK(cudaHostUnregister(words.data()));
}

int main(int argc, char **argv)
{
    std::string mode = argc > 2 ? argv[1] : "";
    require(mode == "own" || mode == "lent" || mode == "reload",
            "usage: plugin_host own|lent|reload PLUGIN...");

    for (int i = 2; i < argc; i++) {
        void *plugin = dlopen(argv[i], RTLD_NOW | (mode == "reload" ? 0 : RTLD_DEEPBIND));
        require(plugin, plugin ? "" : dlerror());
        if (mode == "own")
            find<void(unsigned)>(plugin, "register_by_itself")(COUNT);
        else
            lend(plugin);
        dlclose(plugin);
        require(mode != "reload" || !dlopen(argv[i], RTLD_NOW | RTLD_NOLOAD),
                "the plug-in stayed loaded");
    }
    return 0;
}
