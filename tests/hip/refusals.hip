// Bad handles, sizes and pointers get HIP's codes and change nothing. A function that is missing names itself.
//
// RUN: -- handles
// RUN: -- copies
// STDERR: 16 bytes of device memory
// RUN: -- frees
// STDERR: hipFree refused
// RUN: -- missing
// STDERR: hipIpcGetMemHandle is not supported

#include "expect.h"

#include <cstdint>

constexpr size_t BYTES = 16;
char *device;

void handles() {
    hipStream_t stream;
    hipEvent_t event;
    hipGraph_t graph;
    EXPECT_OK(hipStreamCreate(&stream));
    EXPECT_OK(hipEventCreate(&event));
    EXPECT_OK(hipGraphCreate(&graph, 0));

    float milliseconds;
    EXPECT_STATUS(hipEventElapsedTime(&milliseconds, event, event), hipErrorInvalidHandle);

    EXPECT_OK(hipStreamDestroy(stream));
    EXPECT_OK(hipEventDestroy(event));
    EXPECT_OK(hipGraphDestroy(graph));
    EXPECT_STATUS(hipStreamSynchronize(stream), hipErrorContextIsDestroyed);
    EXPECT_STATUS(hipStreamDestroy(nullptr), hipErrorInvalidHandle);
    EXPECT_STATUS(hipEventRecord(event, 0), hipErrorInvalidHandle);
    EXPECT_STATUS(hipGraphDestroy(graph), hipErrorIllegalState);

    EXPECT_STATUS(hipSetDevice(1), hipErrorInvalidDevice);
    EXPECT_STATUS(hipStreamCreate(nullptr), hipErrorInvalidValue);
    EXPECT_STATUS(hipLaunchKernel(reinterpret_cast<void *>(handles), 1, 1, nullptr, 0, 0),
                  hipErrorInvalidDeviceFunction);

    void *huge;
    EXPECT_STATUS(hipMalloc(&huge, SIZE_MAX), hipErrorOutOfMemory);
    EXPECT(huge == nullptr);
}

void copies() {
    char host[2 * BYTES] = {};
    EXPECT_OK(hipMemset(device, 5, BYTES));

    EXPECT_STATUS(hipMemcpy(device, host, BYTES + 1, hipMemcpyHostToDevice), hipErrorInvalidValue);
    EXPECT_STATUS(hipMemcpyAsync(device + 1, host, BYTES, hipMemcpyHostToDevice, 0), hipErrorInvalidValue);
    EXPECT_STATUS(hipMemcpy2D(device, 8, host, 8, 1, 3, hipMemcpyHostToDevice), hipErrorInvalidValue);
    EXPECT_STATUS(hipMemset(device, 0, BYTES + 1), hipErrorInvalidValue);
    EXPECT_STATUS(hipMemcpy(device, nullptr, 1, hipMemcpyHostToDevice), hipErrorInvalidValue);
    EXPECT_STATUS(hipMemcpy(host, device, BYTES + 1, hipMemcpyDeviceToHost), hipErrorInvalidValue);
    EXPECT(host[0] == 0);

    EXPECT_OK(hipMemcpy(host, device, BYTES, hipMemcpyDeviceToHost));
    for (size_t n = 0; n < BYTES; n++) EXPECT(host[n] == 5);
}

void frees() {
    char host;
    EXPECT_STATUS(hipFree(&host), hipErrorInvalidValue);
    EXPECT_STATUS(hipFree(device + 1), hipErrorInvalidValue);
    EXPECT_STATUS(hipHostUnregister(&host), hipErrorHostMemoryNotRegistered);

    EXPECT_OK(hipFree(device));
    EXPECT_STATUS(hipFree(device), hipErrorInvalidValue);
    EXPECT_STATUS(hipMemcpy(&host, device, 1, hipMemcpyDeviceToHost), hipErrorInvalidValue);
}

void missing() {
    hipIpcMemHandle_t handle;
    EXPECT_STATUS(hipIpcGetMemHandle(&handle, device), hipErrorNotSupported);
    EXPECT_STATUS(hipGetLastError(), hipErrorNotSupported);
    EXPECT_OK(hipGetLastError());
}

int main(int argc, char **argv) {
    EXPECT_OK(hipMalloc(&device, BYTES));
    run_case(argc, argv, {{"handles", handles}, {"copies", copies}, {"frees", frees}, {"missing", missing}});
}
