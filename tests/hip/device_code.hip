// What kernels need beyond arithmetic: printf, assert, the heap, and real calls.
// With a second argument, each case has its bug.
//
// FLAGS:
// FLAGS: -O0
// RUN: --check -- print
// STDOUT: before|thread 2 has 1.50 and words|after
// RUN: --check -- assertion
// RUN: -- assertion bug
// FINDS: trap @assert
// STDERR: threadIdx.x < limit
// RUN: --check -- assertion bug
// FINDS: trap @assert
// STDERR: a device assertion failed:
// STDERR: threadIdx.x < limit
// RUN: -- heap
// RUN: --check -- heap
// RUN: -- heap bug
// FINDS: use_after_free @read
// RUN: -- virtual
// RUN: --check -- recursion
// RUN: -- recursion bug
// FINDS: out_of_bounds
// STDERR: stack overflow

#include "expect.h"

#include <cassert>

constexpr int COUNT = 64;
bool has_bug;
int *out;

__global__ void speak() {
    if (threadIdx.x == 2) printf("thread %u has %.2f and %s|", threadIdx.x, threadIdx.x * 0.75, "words");
}

// The kernel's text keeps its place among the host's, though standard output is buffered.
void print() {
    std::printf("before|");
    speak<<<1, COUNT>>>();
    EXPECT_OK(hipDeviceSynchronize());
    std::printf("after\n");
}

__global__ void insist(unsigned limit) {
    assert(threadIdx.x < limit); // @assert
}

void assertion() {
    insist<<<1, COUNT>>>(COUNT - has_bug);
    EXPECT_STATUS(hipDeviceSynchronize(), has_bug ? hipErrorAssert : hipSuccess);
}

// Both small blocks and large ones, which the device library gets in different ways.
__global__ void allocate(int **blocks) {
    int *block = static_cast<int *>(malloc(threadIdx.x % 2 ? 8192 : 8));
    block[1] = threadIdx.x;
    blocks[threadIdx.x] = block;
}

__global__ void read_and_free(int **blocks, int *out) {
    out[threadIdx.x] = blocks[threadIdx.x][1]; // @read
    free(blocks[threadIdx.x]);
}

void heap() {
    int **blocks;
    EXPECT_OK(hipMalloc(&blocks, COUNT * sizeof(int *)));
    allocate<<<1, COUNT>>>(blocks);
    read_and_free<<<1, COUNT>>>(blocks, out);
    if (has_bug) read_and_free<<<1, COUNT>>>(blocks, out);

    EXPECT_STATUS(hipDeviceSynchronize(), has_bug ? hipErrorIllegalAddress : hipSuccess);
    for (int n = 0; n < COUNT; n++) EXPECT(out[n] == n);
}

struct Shape {
    int side;
    __device__ explicit Shape(int side) : side(side) {}
    __device__ virtual ~Shape() {}
    __device__ virtual int area() const = 0;
};

struct Square : Shape {
    using Shape::Shape;
    __device__ int area() const override { return side * side; }
};

struct Strip : Shape {
    using Shape::Shape;
    __device__ int area() const override { return side; }
};

__device__ int negate(int x) {
    return -x;
}

__device__ int (*negate_pointer)(int) = negate;

__global__ void make_shapes(Shape **shapes) {
    if (threadIdx.x % 3 == 0) {
        shapes[threadIdx.x] = new Square(threadIdx.x);
    } else {
        shapes[threadIdx.x] = new Strip(threadIdx.x);
    }
}

__global__ void measure(Shape **shapes, int (*finish)(int), int *out) {
    out[threadIdx.x] = finish(shapes[threadIdx.x]->area());
    delete shapes[threadIdx.x];
}

// One kernel makes objects whose class differs from lane to lane. The next calls them, and a pointer from the host.
void virtual_calls() {
    Shape **shapes;
    int (*finish)(int);
    EXPECT_OK(hipMalloc(&shapes, COUNT * sizeof(Shape *)));
    EXPECT_OK(hipMemcpyFromSymbol(&finish, HIP_SYMBOL(negate_pointer), sizeof finish));

    make_shapes<<<1, COUNT>>>(shapes);
    measure<<<1, COUNT>>>(shapes, finish, out);
    EXPECT_OK(hipDeviceSynchronize());
    for (int n = 0; n < COUNT; n++) EXPECT(out[n] == (n % 3 == 0 ? -n * n : -n));
}

// The work after the call keeps the compiler from making this a loop.
__host__ __device__ __attribute__((noinline)) unsigned descend(unsigned depth) {
    return depth == 0 ? 1 : (descend(depth - 1) * 31) ^ depth;
}

__global__ void descend_from(unsigned depth, int *out) {
    out[threadIdx.x] = descend(depth + threadIdx.x);
}

// This depth needs more stack than the default, which the bug is to leave as it is.
void recursion() {
    constexpr unsigned DEPTH = 1500;
    if (!has_bug) EXPECT_OK(hipDeviceSetLimit(hipLimitStackSize, 120 << 10));

    descend_from<<<1, COUNT>>>(DEPTH, out);
    EXPECT_STATUS(hipDeviceSynchronize(), has_bug ? hipErrorIllegalAddress : hipSuccess);
    for (int n = 0; !has_bug && n < COUNT; n++) EXPECT(unsigned(out[n]) == descend(DEPTH + n));
}

int main(int argc, char **argv) {
    has_bug = argc > 2;
    EXPECT_OK(hipMallocManaged(&out, COUNT * sizeof(int)));
    run_case(argc, argv, {
        {"print", print},
        {"assertion", assertion},
        {"heap", heap},
        {"virtual", virtual_calls},
        {"recursion", recursion},
    });
}
