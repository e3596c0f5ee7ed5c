// The flags of `exec` reach the library.
//
// RUN: --check
// STDOUT: {gpu}
// RUN: --gpu gfx1200 -- describe
// STDOUT: gfx1200
// RUN: --gpu gfx1151 -- stranger
// FINDS: unsupported
// STDERR: `--gpu {gpu}`
// RUN: -- race
// RUN: --check -- race
// FINDS: data_race
// RUN: --timeout 0.2 -- spin
// FINDS: timeout
// RUN: --timeout 0

#include "expect.h"

constexpr int WORKGROUP = 128;

__global__ void reverse(int *out, bool waits) {
    __shared__ int staged[WORKGROUP];
    // So that a read that comes too early is only a race, and not uninitialised too.
    staged[WORKGROUP - 1 - threadIdx.x] = -1;
    __syncthreads();

    staged[threadIdx.x] = threadIdx.x;
    if (waits) {
        __syncthreads();
    }
    out[threadIdx.x] = staged[WORKGROUP - 1 - threadIdx.x];
}

__global__ void spin(volatile int *flag) {
    while (*flag == 0) {
    }
}

int main(int argc, char **argv) {
    hipDeviceProp_t properties;
    EXPECT_OK(hipGetDeviceProperties(&properties, 0));
    std::puts(properties.gcnArchName);
    if (is_case(argc, argv, "describe")) {
        return 0;
    }

    int *out;
    EXPECT_OK(hipMalloc(&out, WORKGROUP * sizeof(int)));
    EXPECT_OK(hipMemset(out, 0, WORKGROUP * sizeof(int)));

    if (is_case(argc, argv, "spin")) {
        spin<<<1, 1>>>(out);
        EXPECT(hipDeviceSynchronize() != hipSuccess);
        return 0;
    }

    if (is_case(argc, argv, "stranger")) {
        reverse<<<1, WORKGROUP>>>(out, true);
        EXPECT_STATUS(hipGetLastError(), hipErrorNoBinaryForGpu);
        return 0;
    }

    bool races = is_case(argc, argv, "race");
    int first;
    reverse<<<1, WORKGROUP>>>(out, !races);
    EXPECT_OK(hipMemcpy(&first, out, sizeof first, hipMemcpyDeviceToHost));
    EXPECT(races || first == WORKGROUP - 1);
}
