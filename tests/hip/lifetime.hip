// Work that nobody waits for is finished when a plugin is closed or the process exits, and the constructors and
// destructors of globals can use the device.
//
// ALSO: plugin.so -shared -fPIC -DPLUGIN
// RUN:
// STDOUT: the destructor read 9
// RUN: -- exit
// FINDS: out_of_bounds @store
// RUN: -- plugin
// FINDS: out_of_bounds @store

#include "expect.h"

#include <dlfcn.h>
#include <unistd.h>

// It takes long enough to outlast the call that follows its launch.
static __global__ void store_late(int *out, int index, int value) {
    for (volatile int delay = 0; delay < 1000000; delay = delay + 1) {
    }
    out[index] = value; // @store
}

#ifdef PLUGIN

extern "C" void launch(int *out, int index) {
    store_late<<<1, 1>>>(out, index, 1);
}

#else

struct Global {
    int *x;

    Global() {
        EXPECT_OK(hipMalloc(&x, sizeof(int)));
    }

    ~Global() {
        int value = 0;
        store_late<<<1, 1>>>(x, 0, 9);
        if (hipMemcpy(&value, x, sizeof value, hipMemcpyDeviceToHost) == hipSuccess) {
            std::printf("the destructor read %d\n", value);
            EXPECT_OK(hipFree(x));
        }
    }
} global;

int main(int argc, char **argv) {
    void *plugin = dlopen("./plugin.so", RTLD_NOW);
    EXPECT(plugin != nullptr);
    reinterpret_cast<void (*)(int *, int)>(dlsym(plugin, "launch"))(global.x, is_case(argc, argv, "plugin"));
    // By now a thread of the runtime's has the kernel.
    usleep(2000);
    EXPECT(dlclose(plugin) == 0);

    store_late<<<1, 1>>>(global.x, is_case(argc, argv, "exit"), 2);
}

#endif
