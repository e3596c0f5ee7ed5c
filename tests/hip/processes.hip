// The findings of child processes and of plugins reach the one report.
//
// ALSO: plugin.so -shared -fPIC -DPLUGIN
// RUN:
// RUN: -- children
// FINDS: out_of_bounds @store
// FINDS: out_of_bounds @store
// RUN: -- plugin
// FINDS: out_of_bounds @store

#include "expect.h"

#include <dlfcn.h>

#ifdef PLUGIN

constexpr int COUNT = 32;

__global__ void mark(int *out, int shift) {
    out[threadIdx.x + shift] = 1; // @store
}

extern "C" void launch(bool overruns) {
    int *out;
    EXPECT_OK(hipMalloc(&out, COUNT * sizeof(int)));
    mark<<<1, COUNT>>>(out, overruns ? 1 : 0);
    EXPECT_STATUS(hipDeviceSynchronize(), overruns ? hipErrorIllegalAddress : hipSuccess);
}

#else

void use_plugin(bool overruns) {
    void *plugin = dlopen("./plugin.so", RTLD_NOW);
    EXPECT(plugin != nullptr);
    reinterpret_cast<void (*)(bool)>(dlsym(plugin, "launch"))(overruns);
    EXPECT(dlclose(plugin) == 0);
}

int main(int argc, char **argv) {
    if (is_case(argc, argv, "children")) {
        EXPECT(std::system("./program plugin & ./program plugin & ./program & wait") == 0);
        return 0;
    }

    use_plugin(false);
    use_plugin(is_case(argc, argv, "plugin"));
}

#endif
