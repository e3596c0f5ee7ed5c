// Kernels that ask something of the host.

#include <cassert>
#include <hip/hip_runtime.h>

__global__ void greet(const char *name) {
    const unsigned item = threadIdx.x;
    printf("%2u: %s, %s! %+.2f %lld %c %#x%%\n", item, "hello", name, item * 0.5f, -5000000000ll, 'z', 255);
}

// Its format is not known before it runs.
__global__ void echo(const char *format, long long a, long long b) { printf(format, a, b); }

__global__ void insist(const int *values) { assert(values[threadIdx.x] >= 0); }

__global__ void give_up(const int *values) {
    if (values[threadIdx.x] < 0) __builtin_trap();
}

__global__ void last_words() {
    printf("leaving %d\n", (int)threadIdx.x);
    __builtin_trap();
}

__global__ void allocate() { printf("%p\n", malloc(16)); }
