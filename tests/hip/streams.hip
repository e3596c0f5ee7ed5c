// Streams run behind the program's back, and in order.
//
// FLAGS:
// FLAGS: -fgpu-default-stream=per-thread
// RUN:
// RUN: --check --

#include "expect.h"

__global__ void await(volatile int *flag, int *out) {
    while (*flag == 0) {
    }
    *out = *flag;
}

__global__ void twice(int *x) {
    *x *= 2;
}

int main() {
    int *flag, *x, *result;
    EXPECT_OK(hipHostMalloc(&flag, sizeof(int)));
    EXPECT_OK(hipHostMalloc(&result, sizeof(int)));
    EXPECT_OK(hipMalloc(&x, sizeof(int)));
    *flag = 0;

    hipStream_t other;
    hipEvent_t released;
    EXPECT_OK(hipStreamCreateWithFlags(&other, hipStreamNonBlocking));
    EXPECT_OK(hipEventCreate(&released));

    await<<<1, 1>>>(flag, x);
    EXPECT_OK(hipEventRecord(released, 0));
    EXPECT_OK(hipStreamWaitEvent(other, released, 0));
    twice<<<1, 1, 0, other>>>(x);
    EXPECT_OK(hipMemcpyAsync(result, x, sizeof(int), hipMemcpyDeviceToHost, other));
    EXPECT_OK(hipLaunchHostFunc(other, [](void *data) { ++*static_cast<int *>(data); }, result));

    EXPECT_STATUS(hipEventQuery(released), hipErrorNotReady);
    EXPECT_STATUS(hipStreamQuery(other), hipErrorNotReady);
    __atomic_store_n(flag, 20, __ATOMIC_SEQ_CST);
    EXPECT_OK(hipStreamSynchronize(other));
    EXPECT(*result == 41);
}
