// Pitched and stream-ordered memory, pointers inside data, many allocations, and what counts as written.
// allocations.hip has the plain kinds. With a second argument, each case has its bug.
//
// RUN: --check -- pitched
// RUN: -- pitched bug
// FINDS: out_of_bounds @poke
// STDERR: hipMallocPitch
// RUN: --check -- ordered
// RUN: -- ordered bug
// FINDS: use_after_free @poke
// STDERR: hipFreeAsync
// RUN: --check -- variable
// RUN: -- variable bug
// FINDS: out_of_bounds @poke
// RUN: --check -- linked
// RUN: -- linked bug
// FINDS: use_after_free @follow
// RUN: -- many
// RUN: -- many bug
// FINDS: out_of_bounds @scatter
// RUN: --check -- written
// RUN: --check -- written bug
// FINDS: uninitialized_read @decide

#include "expect.h"

bool has_bug;

__global__ void poke(char *bytes, size_t index) {
    bytes[index] = 7; // @poke
}

void expect_fault_if_bug() {
    EXPECT_STATUS(hipDeviceSynchronize(), has_bug ? hipErrorIllegalAddress : hipSuccess);
    if (has_bug) std::exit(0);
}

void pitched() {
    constexpr size_t WIDTH = 13, HEIGHT = 5;
    char *rows, host[HEIGHT][WIDTH];
    size_t pitch;
    EXPECT_OK(hipMallocPitch(reinterpret_cast<void **>(&rows), &pitch, WIDTH, HEIGHT));
    EXPECT(pitch >= WIDTH);
    EXPECT_OK(hipMemset2D(rows, pitch, 1, WIDTH, HEIGHT));
    poke<<<1, 1>>>(rows, 2 * pitch + 3);
    poke<<<1, 1>>>(rows, HEIGHT * pitch - 1 + has_bug);
    expect_fault_if_bug();

    // The rows become the second slice of a volume, and come back from there.
    hipPitchedPtr volume;
    EXPECT_OK(hipMalloc3D(&volume, make_hipExtent(WIDTH, HEIGHT, 2)));
    hipMemcpy3DParms copy = {};
    copy.srcPtr = make_hipPitchedPtr(rows, pitch, WIDTH, HEIGHT);
    copy.dstPtr = volume;
    copy.dstPos = make_hipPos(0, 0, 1);
    copy.extent = make_hipExtent(WIDTH, HEIGHT, 1);
    copy.kind = hipMemcpyDeviceToDevice;
    EXPECT_OK(hipMemcpy3D(&copy));

    char *slice = static_cast<char *>(volume.ptr) + volume.pitch * HEIGHT;
    EXPECT_OK(hipMemcpy2D(host, WIDTH, slice, volume.pitch, WIDTH, HEIGHT, hipMemcpyDeviceToHost));
    for (size_t y = 0; y < HEIGHT; y++) {
        for (size_t x = 0; x < WIDTH; x++) EXPECT(host[y][x] == (y == 2 && x == 3 ? 7 : 1));
    }
}

void ordered() {
    hipStream_t stream;
    char *bytes, result = 0;
    EXPECT_OK(hipStreamCreate(&stream));
    EXPECT_OK(hipMallocAsync(reinterpret_cast<void **>(&bytes), 3, stream));
    poke<<<1, 1, 0, stream>>>(bytes, 2);
    EXPECT_OK(hipMemcpyAsync(&result, bytes + 2, 1, hipMemcpyDeviceToHost, stream));

    // The free takes its turn, so it cannot overtake this launch.
    poke<<<1, 1, 0, stream>>>(bytes, 0);
    EXPECT_OK(hipFreeAsync(bytes, stream));
    if (has_bug) poke<<<1, 1, 0, stream>>>(bytes, 0);
    expect_fault_if_bug();
    EXPECT(result == 7);
}

__device__ char letters[5];

void variable() {
    char *bytes;
    EXPECT_OK(hipGetSymbolAddress(reinterpret_cast<void **>(&bytes), HIP_SYMBOL(letters)));
    // The variables of a code object share one allocation, so only an access that leaves all of them is a fault.
    poke<<<1, 1>>>(bytes, has_bug ? 1 << 16 : sizeof letters - 1);
    expect_fault_if_bug();
}

struct Link {
    Link *next;
    long value;
};

__global__ void add_up_list(const Link *link, long *sum) {
    long total = 0;
    for (; link != nullptr; link = link->next) total += link->value; // @follow
    *sum = total;
}

// A list that leads through every kind of memory.
void linked() {
    static Link registered;
    Link *device, *pinned, *managed;
    long *sum;
    EXPECT_OK(hipMalloc(&device, sizeof(Link)));
    EXPECT_OK(hipHostMalloc(&pinned, sizeof(Link)));
    EXPECT_OK(hipMallocManaged(&managed, sizeof(Link)));
    EXPECT_OK(hipHostRegister(&registered, sizeof(Link), hipHostRegisterDefault));
    EXPECT_OK(hipMallocManaged(&sum, sizeof(long)));

    Link last = {nullptr, 4};
    EXPECT_OK(hipMemcpy(device, &last, sizeof last, hipMemcpyHostToDevice));
    registered = {device, 30};
    *pinned = {&registered, 200};
    *managed = {pinned, 1000};

    if (has_bug) EXPECT_OK(hipFree(device));
    add_up_list<<<1, 1>>>(managed, sum);
    expect_fault_if_bug();
    EXPECT(*sum == 1234);
}

__global__ void scatter(int **table, int last_index) {
    int n = blockIdx.x * blockDim.x + threadIdx.x;
    bool is_last = n == gridDim.x * blockDim.x - 1;
    table[n][is_last ? last_index : 0] = n; // @scatter
}

// 100,000 live allocations of each of three kinds.
void many() {
    constexpr int EACH = 100000, ALL = 3 * EACH, BLOCK = 100;
    int **table;
    EXPECT_OK(hipHostMalloc(&table, ALL * sizeof(int *)));
    for (int n = 0; n < ALL; n += 3) {
        EXPECT_OK(hipMalloc(&table[n], sizeof(int)));
        EXPECT_OK(hipHostMalloc(&table[n + 1], sizeof(int)));
        EXPECT_OK(hipMallocManaged(&table[n + 2], sizeof(int)));
    }

    scatter<<<ALL / BLOCK, BLOCK>>>(table, has_bug);
    expect_fault_if_bug();

    for (int n = 0; n < ALL; n++) {
        int value;
        EXPECT_OK(hipMemcpy(&value, table[n], sizeof value, hipMemcpyDefault));
        EXPECT(value == n);
        EXPECT_OK(hipFree(table[n]));
    }
}

__global__ void count_sevens(const char *bytes, int *count) {
    if (bytes[threadIdx.x] == 7) atomicAdd(count, 1); // @decide
}

// A fill, a copy from the host and a kernel each write a part, and a copy within the device passes it on.
void written() {
    constexpr int BYTES = 9;
    char *first, *second;
    int *count;
    EXPECT_OK(hipMalloc(&first, BYTES));
    EXPECT_OK(hipMalloc(&second, BYTES));
    EXPECT_OK(hipMallocManaged(&count, sizeof(int)));
    *count = 0;

    EXPECT_OK(hipMemset(first, 7, 5 - has_bug));
    EXPECT_OK(hipMemcpy(first + 5, "abc", 3, hipMemcpyHostToDevice));
    poke<<<1, 1>>>(first, 8);
    EXPECT_OK(hipMemcpy(second, first, BYTES, hipMemcpyDeviceToDevice));

    count_sevens<<<1, BYTES>>>(second, count);
    EXPECT_OK(hipDeviceSynchronize());
    EXPECT(has_bug || *count == 6);
}

int main(int argc, char **argv) {
    has_bug = argc > 2;
    run_case(argc, argv, {
        {"pitched", pitched},
        {"ordered", ordered},
        {"variable", variable},
        {"linked", linked},
        {"many", many},
        {"written", written},
    });
}
