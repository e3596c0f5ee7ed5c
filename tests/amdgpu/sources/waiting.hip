// Kernels that wait for later waves and workgroups, and some that only look as if they did.
#include <hip/hip_runtime.h>
#include <hip/hip_cooperative_groups.h>

#define KERNEL extern "C" __global__ void

// Passes each number on to the workgroup before, three times. Without optimisation, clang cannot compile this.
#ifdef __OPTIMIZE__
KERNEL rotate(int *x) {
    auto grid = cooperative_groups::this_grid();
    int i = grid.thread_rank(), n = grid.size();
    for (int round = 0; round < 3; round++) {
        int next = x[(i + blockDim.x) % n];
        grid.sync();
        x[i] = next + grid.is_valid();
        grid.sync();
    }
}
#endif

// One work-item polls, and its whole workgroup goes round.
KERNEL relay(int *x) {
    __shared__ int seen;
    if (threadIdx.x == 0) atomicAdd(x, 1);
    do {
        __syncthreads();
        if (threadIdx.x == 0) seen = *(volatile int *)x;
        __syncthreads();
    } while (seen < gridDim.x);
    if (threadIdx.x == 0) atomicAdd(x + 1, 1);
}

// The first wave waits for the last, on a flag whose load has no scope.
KERNEL shared_flag(int *x) {
    __shared__ int flag;
    if (threadIdx.x == 0) flag = 0;
    __syncthreads();
    if (threadIdx.x == blockDim.x - 1) __hip_atomic_store(&flag, 4, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
    if (threadIdx.x == 0) {
        int seen;
        while (!(seen = __hip_atomic_load(&flag, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP))) {}
        atomicAdd(x, 1);
        atomicMax(x + 1, seen);
    }
}

// The lock in x[2] is free only once the last workgroup has come.
KERNEL lock(int *x) {
    if (threadIdx.x != 0) return;
    if (blockIdx.x != gridDim.x - 1)
        while (atomicCAS(x + 2, 1, 0) != 1) __builtin_amdgcn_s_sleep(1);
    __threadfence();
    x[0]++;
    x[1]++;
    __threadfence();
    atomicExch(x + 2, 1);
}

// Compare-and-swap loops, a counted loop of atomics, and a bound that is loaded in each round.
KERNEL never_waits(float *sums, double *total, unsigned *counts, int *starts) {
    for (int j = starts[threadIdx.x]; j < starts[threadIdx.x + 1]; j++) {
        atomicAdd(sums + j % 4, 1.0f);
        atomicAdd(total, 1.0);
        counts[1 + j] = atomicAdd(counts, 1);
    }
}
