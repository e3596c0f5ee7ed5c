// Kernels that use the device heap.

#include <hip/hip_runtime.h>

// Each work-item makes a block of its own length, which holds its id and the following numbers.
__global__ void take(int **blocks, const unsigned long *counts) {
    const unsigned item = blockIdx.x * blockDim.x + threadIdx.x;
    int *block = (int *)malloc(counts[item] * sizeof(int));
    blocks[item] = block;
    if (!block) return;
#pragma nounroll
    for (unsigned long i = 0; i < counts[item]; i++) block[i] = item + i;
}

__global__ void peek(int *const *blocks, const long *indices, int *out) {
    const unsigned item = blockIdx.x * blockDim.x + threadIdx.x;
    out[item] = blocks[item][indices[item]];
}

__global__ void give(int *const *blocks) { free(blocks[blockIdx.x * blockDim.x + threadIdx.x]); }

// Each workgroup stores a value in the first block.
__global__ void poke(int *const *blocks, const int *values) { *blocks[0] = values[blockIdx.x]; }

// So large that a slab has few places for it, and those are soon used again.
struct Pair {
    int first, second;
    char rest[2000];
};

// Objects that live for a moment.
__global__ void churn(int *out) {
    const int item = blockIdx.x * blockDim.x + threadIdx.x;
    Pair *volatile pair = new Pair;
    pair->first = item;
    pair->second = 7;
    out[item] = pair->first * pair->second;
    delete pair;
}
