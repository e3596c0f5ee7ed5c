// Under --check, operations that nothing orders are a race, although the results here are often right.
//
// RUN: --check -- pipeline
// RUN: --check -- flags
// RUN: --check -- sums
// RUN: --check -- no_event
// FINDS: data_race @consume
// STDERR: kernel `produce(int*)` at
// STDERR: stream_races.hip:91 in non-blocking stream 1 (made at
// RUN: --check --suppress data_race@stream_races.hip:1 -- no_event
// FINDS: data_race @consume
// RUN: --check --suppress data_race -- no_event
// RUN: --check -- reused_too_early
// FINDS: data_race
// STDERR: write by a copy at
// RUN: --check -- missing_edge
// FINDS: data_race @consume
// STDERR: a node of the graph launched at

#include "expect.h"

constexpr int COUNT = 64;
constexpr size_t BYTES = COUNT * sizeof(int);

__global__ void produce(int *data) {
    data[threadIdx.x] = threadIdx.x + 1;
}

__global__ void consume(int *out, const int *data) {
    out[threadIdx.x] = data[threadIdx.x]; // @consume
}

__global__ void publish(int *flag) {
    __hip_atomic_store(flag, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
}

__global__ void await(int *flag) {
    while (__hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM) == 0) {
    }
}

// This is a plain load, and then a loop of compare-and-swap.
__global__ void add_one(double *sum) {
    atomicAdd(sum, 1.0);
}

hipStream_t first, second;
int *data, *out, *host;

void wait_for(hipStream_t waiter, hipStream_t other) {
    hipEvent_t event;
    EXPECT_OK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
    EXPECT_OK(hipEventRecord(event, other));
    EXPECT_OK(hipStreamWaitEvent(waiter, event, 0));
    EXPECT_OK(hipEventDestroy(event));
}

// One stream uploads what the other consumes. It must not upload the next part over one that is still being read.
void upload_and_consume(bool waits_for_reader) {
    for (int part = 0; part < 4; part++) {
        EXPECT_OK(hipMemcpyAsync(data, host + part * COUNT, BYTES, hipMemcpyHostToDevice, first));
        wait_for(second, first);
        consume<<<1, COUNT, 0, second>>>(out, data);
        if (waits_for_reader) wait_for(first, second);
    }
}

// A flag hands the data to the other stream, and another hands the result to the host.
void flags() {
    int *done = host;
    await<<<1, 1, 0, second>>>(data + COUNT);
    consume<<<1, COUNT, 0, second>>>(out, data);
    publish<<<1, 1, 0, second>>>(done);
    produce<<<1, COUNT, 0, first>>>(data);
    publish<<<1, 1, 0, first>>>(data + COUNT);

    while (__atomic_load_n(done, __ATOMIC_ACQUIRE) == 0) {
    }
    int last;
    EXPECT_OK(hipMemcpy(&last, out + COUNT - 1, sizeof last, hipMemcpyDeviceToHost));
    EXPECT(last == COUNT);
}

void sums() {
    for (hipStream_t stream : {first, second}) {
        add_one<<<1, 2, 0, stream>>>(reinterpret_cast<double *>(data));
    }
}

void no_event() {
    produce<<<1, COUNT, 0, first>>>(data);
    consume<<<1, COUNT, 0, second>>>(out, data);
}

void missing_edge() {
    hipGraph_t graph;
    hipGraphExec_t executable;
    EXPECT_OK(hipStreamBeginCapture(first, hipStreamCaptureModeGlobal));
    wait_for(second, first);
    no_event();
    wait_for(first, second);
    EXPECT_OK(hipStreamEndCapture(first, &graph));
    EXPECT_OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    EXPECT_OK(hipGraphLaunch(executable, first));
}

int main(int argc, char **argv) {
    EXPECT_OK(hipStreamCreateWithFlags(&first, hipStreamNonBlocking));
    EXPECT_OK(hipStreamCreateWithFlags(&second, hipStreamNonBlocking));
    EXPECT_OK(hipMalloc(&data, 2 * BYTES));
    EXPECT_OK(hipMalloc(&out, BYTES));
    EXPECT_OK(hipHostMalloc(&host, 4 * BYTES));
    for (int i = 0; i < 4 * COUNT; i++) host[i] = i;
    EXPECT_OK(hipMemset(data, 0, 2 * BYTES));
    EXPECT_OK(hipDeviceSynchronize());

    run_case(argc, argv, {
        {"pipeline", [] { upload_and_consume(true); }},
        {"flags", flags},
        {"sums", sums},
        {"no_event", no_event},
        {"reused_too_early", [] { upload_and_consume(false); }},
        {"missing_edge", missing_edge},
    });
    EXPECT_OK(hipDeviceSynchronize());
}
