// How a fault shows in the exit status and the report, however the program ends.
//
// RUN:
// STDOUT: filled
// RUN: --check
// RUN: -- overrun
// FINDS: out_of_bounds @store
// STDERR: fill
// RUN: -- overrun 7
// FINDS: out_of_bounds @store
// STATUS: 7
// RUN: -- overrun kill
// FINDS: out_of_bounds @store
// STATUS: -9
// RUN: -- host
// FINDS: out_of_bounds @store
// STDERR: the host's own memory

#include "expect.h"

#include <csignal>

constexpr int COUNT = 100;

__global__ void fill(int *out, int count) {
    int i = threadIdx.x;
    if (i < count) {
        out[i] = i * i; // @store
    }
}

int main(int argc, char **argv) {
    int *out;
    EXPECT_OK(hipMalloc(&out, COUNT * sizeof(int)));

    if (is_case(argc, argv, "overrun")) {
        fill<<<1, 128>>>(out, COUNT + 1);
        EXPECT_STATUS(hipDeviceSynchronize(), hipErrorIllegalAddress);
        if (argc > 2 && std::strcmp(argv[2], "kill") == 0) {
            std::raise(SIGKILL);
        }
        return argc > 2 ? std::atoi(argv[2]) : 0;
    }

    int squares[COUNT];
    if (is_case(argc, argv, "host")) {
        fill<<<1, 128>>>(squares, COUNT);
        EXPECT_STATUS(hipDeviceSynchronize(), hipErrorIllegalAddress);
        return 0;
    }

    fill<<<1, 128>>>(out, COUNT);
    EXPECT_OK(hipMemcpy(squares, out, sizeof squares, hipMemcpyDeviceToHost));
    for (int i = 0; i < COUNT; i++) {
        EXPECT(squares[i] == i * i);
    }
    std::puts("filled");
}
