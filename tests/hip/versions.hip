// A program gets the version of HIP that it was built for, though its RPATH or RUNPATH leads to AMD's library.
//
// FLAGS: --hip=5
// FLAGS: --hip=6 -Wl,--disable-new-dtags
// FLAGS: --hip=7
// RUN:

#include "expect.h"

__global__ void add_up(int *sum) {
    atomicAdd(sum, threadIdx.x);
}

int main() {
    int version;
    EXPECT_OK(hipRuntimeGetVersion(&version));
    EXPECT(version / 10000000 == HIP_VERSION_MAJOR);

    // The layout of this struct and the numbers of this enum differ between the versions.
    hipDeviceProp_t properties;
    EXPECT_OK(hipGetDeviceProperties(&properties, 0));
    EXPECT(properties.warpSize == TEST_LANES);
    EXPECT(std::strcmp(properties.gcnArchName, TEST_GPU) == 0);

    int *sum;
    hipPointerAttribute_t attributes;
    EXPECT_OK(hipMalloc(&sum, sizeof(int)));
    EXPECT_OK(hipPointerGetAttributes(&attributes, sum));
#if HIP_VERSION_MAJOR == 5
    EXPECT(attributes.memoryType == hipMemoryTypeDevice);
#else
    EXPECT(attributes.type == hipMemoryTypeDevice);
#endif

    int result;
    EXPECT_OK(hipMemset(sum, 0, sizeof(int)));
    add_up<<<1, 100>>>(sum);
    EXPECT_OK(hipMemcpy(&result, sum, sizeof result, hipMemcpyDeviceToHost));
    EXPECT(result == 4950);

    // From HIP 7 a call that succeeds leaves the last error as it is.
    EXPECT_STATUS(hipSetDevice(1), hipErrorInvalidDevice);
    EXPECT_OK(hipSetDevice(0));
    EXPECT_STATUS(hipGetLastError(), HIP_VERSION_MAJOR >= 7 ? hipErrorInvalidDevice : hipSuccess);
}
