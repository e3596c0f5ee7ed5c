// The device's properties and occupancy agree with what can be launched, and blocks can wait for each other.
//
// RUN: -- limits
// STDERR: threads in a block, and the most is 1024
// RUN: -- occupancy
// RUN: -- barrier
// RUN: --check -- barrier
// RUN: --check -- no_barrier
// FINDS: data_race
// RUN: -- backwards

#include "expect.h"

#include <hip/hip_cooperative_groups.h>

hipDeviceProp_t properties;

__global__ void touch_shared(int *count, int bytes) {
    extern __shared__ char shared[];
    if (threadIdx.x == 0) shared[bytes - 1] = 1;
    __syncthreads();
    atomicAdd(count, shared[bytes - 1]);
}

__global__ void __launch_bounds__(64) bounded(int *count) {
    atomicAdd(count, 1);
}

int *managed_zeros(int count) {
    int *zeros;
    EXPECT_OK(hipMallocManaged(&zeros, count * sizeof(int)));
    std::memset(zeros, 0, count * sizeof(int));
    return zeros;
}

void limits() {
    int threads = properties.maxThreadsPerBlock, bytes = properties.sharedMemPerBlock;
    int *count = managed_zeros(1);

    int attribute;
    EXPECT_OK(hipDeviceGetAttribute(&attribute, hipDeviceAttributeMaxThreadsPerBlock, 0));
    EXPECT(attribute == threads);
    EXPECT_OK(hipDeviceGetAttribute(&attribute, hipDeviceAttributeMaxSharedMemoryPerBlock, 0));
    EXPECT(attribute == bytes);

    touch_shared<<<1, threads, bytes>>>(count, bytes);
    EXPECT_OK(hipGetLastError());
    touch_shared<<<1, threads + 1, bytes>>>(count, bytes);
    EXPECT_STATUS(hipGetLastError(), hipErrorInvalidConfiguration);
    touch_shared<<<0, threads, bytes>>>(count, bytes);
    EXPECT_STATUS(hipGetLastError(), hipErrorInvalidConfiguration);
    touch_shared<<<1, threads, bytes + 1>>>(count, bytes);
    EXPECT_STATUS(hipGetLastError(), hipErrorInvalidValue);

    EXPECT_OK(hipDeviceSynchronize());
    EXPECT(*count == threads);
}

void occupancy() {
    int grid, block;
    hipFuncAttributes attributes;
    EXPECT_OK(hipFuncGetAttributes(&attributes, reinterpret_cast<void *>(bounded)));
    EXPECT_OK(hipOccupancyMaxPotentialBlockSize(&grid, &block, bounded, 0, 0));
    EXPECT(attributes.maxThreadsPerBlock == 64 && block <= 64 && grid >= properties.multiProcessorCount);

    int *count = managed_zeros(1);
    bounded<<<grid, block>>>(count);
    EXPECT_OK(hipDeviceSynchronize());
    EXPECT(*count == grid * block);

    // First threads set the limit, and then shared memory does.
    int blocks, bytes = properties.sharedMemPerBlock / 2;
    EXPECT_OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, touch_shared, 256, 0));
    EXPECT(blocks == properties.maxThreadsPerMultiProcessor / 256);
    EXPECT_OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, touch_shared, 256, bytes));
    EXPECT(blocks == properties.maxSharedMemoryPerMultiProcessor / bytes);
}

constexpr int ROUNDS = 3;

// In each round every thread takes the value of its peer in the next block.
__global__ void rotate(int *values, bool has_barrier) {
    cooperative_groups::grid_group grid = cooperative_groups::this_grid();
    int own = grid.thread_rank(), value = own;
    for (int round = 0; round < ROUNDS; round++) {
        values[own] = value;
        if (has_barrier) grid.sync();
        value = values[(own + blockDim.x) % grid.size()];
        grid.sync();
    }
    values[own] = value;
}

// The largest grid that occupancy allows can meet at a barrier, and a larger one is refused.
void barrier(bool has_barrier) {
    constexpr int BLOCK = 256;
    int each;
    EXPECT(properties.cooperativeLaunch);
    EXPECT_OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&each, rotate, BLOCK, 0));
    int blocks = each * properties.multiProcessorCount, count = blocks * BLOCK;

    int *values = managed_zeros(count);
    void *arguments[] = {&values, &has_barrier};
    EXPECT_STATUS(hipLaunchCooperativeKernel(rotate, blocks + 1, BLOCK, arguments, 0, 0),
                  hipErrorCooperativeLaunchTooLarge);
    EXPECT_OK(hipLaunchCooperativeKernel(rotate, blocks, BLOCK, arguments, 0, 0));
    EXPECT_OK(hipDeviceSynchronize());

    for (int n = 0; has_barrier && n < count; n++) EXPECT(values[n] == (n + ROUNDS * BLOCK) % count);
}

// Each wave waits for the one after it, in its own block or the next.
__global__ void count_backwards(volatile int *counts) {
    int wave = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize;
    while (counts[wave + 1] == 0) {
    }
    counts[wave] = counts[wave + 1] + 1;
}

void backwards() {
    constexpr int BLOCKS = 16, WAVES_IN_BLOCK = 4, WAVES = BLOCKS * WAVES_IN_BLOCK;
    int *counts = managed_zeros(WAVES + 1);
    counts[WAVES] = 1;
    count_backwards<<<BLOCKS, WAVES_IN_BLOCK * properties.warpSize>>>(counts);
    EXPECT_OK(hipDeviceSynchronize());
    EXPECT(counts[0] == WAVES + 1);
}

int main(int argc, char **argv) {
    EXPECT_OK(hipGetDeviceProperties(&properties, 0));
    run_case(argc, argv, {
        {"limits", limits},
        {"occupancy", occupancy},
        {"barrier", [] { barrier(true); }},
        {"no_barrier", [] { barrier(false); }},
        {"backwards", backwards},
    });
}
