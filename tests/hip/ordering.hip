// What waits for what: the default stream and the others, callbacks, and the work of several host threads.
//
// RUN: --check -- default
// RUN: -- callback
// RUN: -- callback_after_fault
// FINDS: out_of_bounds @append
// RUN: --check -- threads

#include "expect.h"

#include <thread>
#include <vector>

__global__ void await(volatile int *flag) {
    while (*flag == 0) {
    }
}

// The digits of the number show the order of the launches.
__global__ void append(int *number, int digit) {
    *number = *number * 10 + digit; // @append
}

int *pinned_zero() {
    int *number;
    EXPECT_OK(hipHostMalloc(&number, sizeof(int)));
    *number = 0;
    return number;
}

// The default stream and ordinary streams wait for each other. One that is non-blocking waits for neither.
void default_stream() {
    int *flag = pinned_zero(), *number = pinned_zero();
    hipStream_t before, after, apart;
    EXPECT_OK(hipStreamCreate(&before));
    EXPECT_OK(hipStreamCreate(&after));
    EXPECT_OK(hipStreamCreateWithFlags(&apart, hipStreamNonBlocking));

    await<<<1, 1, 0, before>>>(flag);
    append<<<1, 1, 0, before>>>(number, 2);
    append<<<1, 1>>>(number, 3);
    append<<<1, 1, 0, after>>>(number, 4);
    append<<<1, 1, 0, apart>>>(number, 1);

    EXPECT_OK(hipStreamSynchronize(apart));
    EXPECT(*number == 1);
    EXPECT_STATUS(hipStreamQuery(0), hipErrorNotReady);
    EXPECT_STATUS(hipStreamQuery(after), hipErrorNotReady);

    __atomic_store_n(flag, 1, __ATOMIC_SEQ_CST);
    EXPECT_OK(hipStreamSynchronize(after));
    EXPECT(*number == 1234);
}

// A callback runs between its neighbours, though the program only ever polls.
void callback() {
    int *number = pinned_zero();
    hipEvent_t start, stop;
    EXPECT_OK(hipEventCreate(&start));
    EXPECT_OK(hipEventCreate(&stop));

    auto append_two = [](hipStream_t, hipError_t status, void *data) {
        EXPECT_OK(status);
        int *number = static_cast<int *>(data);
        *number = *number * 10 + 2;
    };
    EXPECT_OK(hipEventRecord(start, 0));
    append<<<1, 1>>>(number, 1);
    EXPECT_OK(hipStreamAddCallback(0, append_two, number, 0));
    append<<<1, 1>>>(number, 3);
    EXPECT_OK(hipEventRecord(stop, 0));

    while (hipEventQuery(stop) == hipErrorNotReady) std::this_thread::yield();
    EXPECT(*number == 123);

    float milliseconds;
    EXPECT_OK(hipEventElapsedTime(&milliseconds, start, stop));
    EXPECT(milliseconds > 0);
}

// A program that waits for its callback must hear of a fault, or it would wait for ever.
void callback_after_fault() {
    int *flag = pinned_zero(), *seen = pinned_zero();
    auto keep_status = [](hipStream_t, hipError_t status, void *seen) {
        __atomic_store_n(static_cast<int *>(seen), status, __ATOMIC_SEQ_CST);
    };
    await<<<1, 1>>>(flag);
    append<<<1, 1>>>(flag + 1, 1);
    EXPECT_OK(hipStreamAddCallback(0, keep_status, seen, 0));

    __atomic_store_n(flag, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(seen, __ATOMIC_SEQ_CST) == hipSuccess) std::this_thread::yield();
    EXPECT(*seen == hipErrorIllegalAddress);
}

// Each thread has its own stream and its own last error. All make their first launch at about the same time.
void work_alone(int digit) {
    for (int round = 0; round < 50; round++) {
        int *number, result;
        EXPECT_OK(hipMalloc(&number, sizeof(int)));
        EXPECT_OK(hipMemsetAsync(number, 0, sizeof(int), hipStreamPerThread));
        append<<<1, 1, 0, hipStreamPerThread>>>(number, digit);
        append<<<1, 1, 0, hipStreamPerThread>>>(number, 9);
        EXPECT_OK(hipGetLastError());

        EXPECT_OK(hipMemcpyWithStream(&result, number, sizeof result, hipMemcpyDeviceToHost, hipStreamPerThread));
        EXPECT(result == digit * 10 + 9);
        EXPECT_OK(hipFree(number));
        EXPECT_STATUS(hipSetDevice(1), hipErrorInvalidDevice);
        EXPECT_STATUS(hipGetLastError(), hipErrorInvalidDevice);
    }
}

void threads() {
    std::vector<std::thread> all;
    for (int digit = 1; digit <= 8; digit++) all.emplace_back(work_alone, digit);
    for (std::thread &thread : all) thread.join();
}

int main(int argc, char **argv) {
    run_case(argc, argv, {
        {"default", default_stream},
        {"callback", callback},
        {"callback_after_fault", callback_after_fault},
        {"threads", threads},
    });
}
