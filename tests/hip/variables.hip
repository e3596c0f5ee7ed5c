// Device, constant and managed variables, in plain and compressed fat binaries.
//
// FLAGS: -O0
// FLAGS: --offload-compress
// RUN:
// RUN: --check --

#include "expect.h"

__device__ int weights[2] = {3, 4};
__constant__ int bonus;
__managed__ int total = 5;
__managed__ int only_on_the_host = 6;

__global__ void add_up() {
    total += weights[0] + weights[1] + bonus;
    weights[1] = total;
}

int main() {
    int value = 100;
    EXPECT_OK(hipMemcpyToSymbol(HIP_SYMBOL(bonus), &value, sizeof value));
    total += only_on_the_host;
    add_up<<<1, 1>>>();
    EXPECT_OK(hipDeviceSynchronize());
    EXPECT(total == 118);

    EXPECT_OK(hipMemcpyFromSymbol(&value, HIP_SYMBOL(weights), sizeof value, sizeof(int)));
    EXPECT(value == 118);
    EXPECT_STATUS(hipMemcpyFromSymbol(&value, HIP_SYMBOL(weights), sizeof value, 5), hipErrorInvalidValue);
}
