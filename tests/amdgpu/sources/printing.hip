// Kernels that print or assert through host calls.

#include <cassert>
#include <hip/hip_runtime.h>

__global__ void count(int *lengths) {
    const int item = blockIdx.x * blockDim.x + threadIdx.x;
    if (item % 3 != 1) lengths[item] = printf("item %d\n", item);
}

// Two assertions, so that their texts are arguments and not part of the function that prints them.
__global__ void bounded(const int *values) {
    const int value = values[blockIdx.x * blockDim.x + threadIdx.x];
    assert(value >= 0);
    assert(value < 100);
}

// Two workgroups write `last`, one before its printf and the other after.
__global__ void race(int *last) {
    if (threadIdx.x == 0 && blockIdx.x == 0) *last = 1;
    printf(".");
    if (threadIdx.x == 0 && blockIdx.x == 1) *last = 2;
}
