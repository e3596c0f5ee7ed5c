// A fault names the allocation that it missed, of any kind, and the calls that made and freed it.
//
// FLAGS: -O0 -no-pie
// FLAGS:
// RUN: --check --
// RUN: -- device
// FINDS: out_of_bounds @store
// STDERR: 128 bytes of device memory
// STDERR: allocations.hip:46
// RUN: -- pinned
// FINDS: out_of_bounds @store
// STDERR: from hipHostMalloc
// RUN: -- managed
// FINDS: out_of_bounds @store
// STDERR: from hipMallocManaged
// RUN: -- registered
// FINDS: out_of_bounds @store
// STDERR: from hipHostRegister
// RUN: -- freed
// FINDS: use_after_free @store
// STDERR: allocations.hip:57
// RUN: --check -- unwritten
// FINDS: uninitialized_read @decide

#include "expect.h"

constexpr int COUNT = 32;
constexpr int BYTES = COUNT * sizeof(int);

__global__ void mark(int *out) {
    out[threadIdx.x] = 1; // @store
}

__global__ void count_marks(const int *in, int *count) {
    if (in[threadIdx.x] == 1) atomicAdd(count, 1); // @decide
}

void mark_all(int *out, bool overruns) {
    mark<<<1, COUNT + overruns>>>(out);
    EXPECT_STATUS(hipDeviceSynchronize(), overruns ? hipErrorIllegalAddress : hipSuccess);
    if (overruns) std::exit(0);
}

int main(int argc, char **argv) {
    int *device, *pinned, *managed, *copy, own[2 * COUNT];
    EXPECT_OK(hipMalloc(&device, BYTES));
    EXPECT_OK(hipHostMalloc(&pinned, BYTES));
    EXPECT_OK(hipMallocManaged(&managed, BYTES));
    EXPECT_OK(hipHostRegister(own, BYTES, hipHostRegisterDefault));

    if (!is_case(argc, argv, "unwritten")) mark_all(device, is_case(argc, argv, "device"));
    mark_all(pinned, is_case(argc, argv, "pinned"));
    mark_all(managed, is_case(argc, argv, "managed"));
    mark_all(own, is_case(argc, argv, "registered"));

    if (is_case(argc, argv, "freed")) {
        EXPECT_OK(hipFree(device));
        EXPECT_OK(hipMalloc(&copy, BYTES));
        mark_all(device, true);
    }

    EXPECT_OK(hipMalloc(&copy, BYTES));
    EXPECT_OK(hipMemcpy(copy, device, BYTES, hipMemcpyDeviceToDevice));
    count_marks<<<1, COUNT>>>(copy, managed);
    EXPECT_OK(hipHostUnregister(own));
    EXPECT(own[COUNT - 1] == 1 && pinned[COUNT - 1] == 1);
    EXPECT(is_case(argc, argv, "unwritten") || managed[0] == 1 + COUNT);
}
