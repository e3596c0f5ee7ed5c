// Graphs that are captured or built node by node, their updates, and faults inside them.
//
// RUN: --check -- captured
// RUN: --check -- built
// RUN: --check -- updated
// RUN: --check -- memory
// RUN: -- interrupted
// RUN: -- overrun
// FINDS: out_of_bounds @add
// RUN: -- freed
// FINDS: use_after_free @add

#include "expect.h"

constexpr int COUNT = 64;
constexpr size_t BYTES = COUNT * sizeof(int);

__global__ void add(int *values, int amount) {
    values[threadIdx.x] += amount; // @add
}

__global__ void multiply(int *values, const int *factors) {
    values[threadIdx.x] *= factors[threadIdx.x];
}

hipStream_t stream;
int *values;

void expect_all(int wanted) {
    int copy[COUNT];
    EXPECT_OK(hipMemcpyWithStream(copy, values, BYTES, hipMemcpyDeviceToHost, stream));
    for (int value : copy) EXPECT(value == wanted);
}

hipGraphExec_t instantiate(hipGraph_t graph) {
    hipGraphExec_t executable;
    EXPECT_OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    return executable;
}

// A graph of `launches` kernels in a row, each of which adds `amount`.
hipGraph_t capture_additions(int amount, int launches = 1, int threads = COUNT) {
    hipGraph_t graph;
    EXPECT_OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    for (int n = 0; n < launches; n++) add<<<1, threads, 0, stream>>>(values, amount);
    EXPECT_OK(hipStreamEndCapture(stream, &graph));
    return graph;
}

// A second stream joins the capture through an event, and makes a branch of the graph.
void captured() {
    int *factors;
    hipStream_t side;
    hipEvent_t forked, joined;
    EXPECT_OK(hipMalloc(&factors, BYTES));
    EXPECT_OK(hipStreamCreate(&side));
    EXPECT_OK(hipEventCreate(&forked));
    EXPECT_OK(hipEventCreate(&joined));

    hipGraph_t graph;
    EXPECT_OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    EXPECT_OK(hipEventRecord(forked, stream));
    EXPECT_OK(hipStreamWaitEvent(side, forked, 0));
    EXPECT_OK(hipMemsetD32Async(factors, 3, COUNT, side));
    EXPECT_OK(hipEventRecord(joined, side));
    add<<<1, COUNT, 0, stream>>>(values, 1);
    EXPECT_OK(hipStreamWaitEvent(stream, joined, 0));
    multiply<<<1, COUNT, 0, stream>>>(values, factors);
    EXPECT_OK(hipStreamEndCapture(stream, &graph));

    size_t nodes, roots;
    EXPECT_OK(hipGraphGetNodes(graph, nullptr, &nodes));
    EXPECT_OK(hipGraphGetRootNodes(graph, nullptr, &roots));
    EXPECT(nodes == 3 && roots == 2);
    expect_all(0);

    hipGraphExec_t executable = instantiate(graph);
    EXPECT_OK(hipGraphDestroy(graph));
    EXPECT_OK(hipGraphLaunch(executable, stream));
    EXPECT_OK(hipGraphLaunch(executable, stream));
    expect_all(12);
    EXPECT_OK(hipGraphExecDestroy(executable));
}

void built() {
    hipGraph_t graph;
    hipGraphNode_t fill, kernel, child, copy, host;
    EXPECT_OK(hipGraphCreate(&graph, 0));

    // The nodes are added from last to first, so only the edges can give the order.
    int result[COUNT] = {};
    hipHostNodeParams negate = {[](void *first) { *static_cast<int *>(first) *= -1; }, result};
    EXPECT_OK(hipGraphAddHostNode(&host, graph, nullptr, 0, &negate));
    EXPECT_OK(hipGraphAddMemcpyNode1D(&copy, graph, nullptr, 0, result, values, BYTES, hipMemcpyDeviceToHost));
    EXPECT_OK(hipGraphAddChildGraphNode(&child, graph, nullptr, 0, capture_additions(100)));

    int amount = 20;
    void *arguments[] = {&values, &amount};
    hipKernelNodeParams launch = {};
    launch.func = reinterpret_cast<void *>(add);
    launch.blockDim = dim3(COUNT);
    launch.kernelParams = arguments;
    EXPECT_OK(hipGraphAddKernelNode(&kernel, graph, nullptr, 0, &launch));

    hipMemsetParams threes = {};
    threes.dst = values;
    threes.elementSize = sizeof(int);
    threes.width = COUNT;
    threes.height = 1;
    threes.value = 3;
    EXPECT_OK(hipGraphAddMemsetNode(&fill, graph, nullptr, 0, &threes));

    hipGraphNode_t order[] = {fill, kernel, child, copy, host};
    EXPECT_OK(hipGraphAddDependencies(graph, order, order + 1, 4));

    // The node has its own copy of the arguments.
    amount = 40;
    hipGraphExec_t executable = instantiate(graph);
    EXPECT_OK(hipGraphLaunch(executable, stream));
    EXPECT_OK(hipStreamSynchronize(stream));
    EXPECT(result[0] == -123 && result[COUNT - 1] == 123);

    EXPECT_OK(hipGraphExecKernelNodeSetParams(executable, kernel, &launch));
    EXPECT_OK(hipGraphLaunch(executable, stream));
    expect_all(143);
}

void updated() {
    hipGraphExec_t executable = instantiate(capture_additions(1));
    hipGraphNode_t culprit;
    hipGraphExecUpdateResult outcome;

    // An update does not reach a launch that is already in a stream.
    EXPECT_OK(hipGraphLaunch(executable, stream));
    EXPECT_OK(hipGraphExecUpdate(executable, capture_additions(10), &culprit, &outcome));
    EXPECT(outcome == hipGraphExecUpdateSuccess);
    EXPECT_OK(hipGraphLaunch(executable, stream));
    expect_all(11);

    hipGraph_t longer = capture_additions(100, 2);
    EXPECT_STATUS(hipGraphExecUpdate(executable, longer, &culprit, &outcome), hipErrorGraphExecUpdateFailure);
    EXPECT(outcome == hipGraphExecUpdateErrorTopologyChanged);
    EXPECT_OK(hipGraphLaunch(executable, stream));
    expect_all(21);
}

// The graph allocates and frees its own memory, each time that it runs.
void memory(bool uses_it_afterwards) {
    int *factors;
    hipGraph_t graph;
    EXPECT_OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    EXPECT_OK(hipMallocAsync(reinterpret_cast<void **>(&factors), BYTES, stream));
    EXPECT_OK(hipMemsetD32Async(factors, 5, COUNT, stream));
    add<<<1, COUNT, 0, stream>>>(values, 1);
    multiply<<<1, COUNT, 0, stream>>>(values, factors);
    EXPECT_OK(hipFreeAsync(factors, stream));
    EXPECT_OK(hipStreamEndCapture(stream, &graph));

    hipGraphExec_t executable = instantiate(graph);
    EXPECT_OK(hipGraphLaunch(executable, stream));
    EXPECT_OK(hipGraphLaunch(executable, stream));
    expect_all(30);

    // Its address stays valid for as long as the graph could allocate it again.
    EXPECT_OK(hipGraphExecDestroy(executable));
    EXPECT_OK(hipGraphDestroy(graph));
    if (uses_it_afterwards) {
        add<<<1, COUNT, 0, stream>>>(factors, 1);
        EXPECT_STATUS(hipStreamSynchronize(stream), hipErrorIllegalAddress);
    }
}

// Waiting for a stream that is being captured spoils the capture, but not the stream.
void interrupted() {
    hipGraph_t graph;
    EXPECT_OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    add<<<1, COUNT, 0, stream>>>(values, 1);
    EXPECT_STATUS(hipStreamSynchronize(stream), hipErrorStreamCaptureUnsupported);
    EXPECT_STATUS(hipStreamEndCapture(stream, &graph), hipErrorStreamCaptureInvalidated);
    expect_all(0);
}

void overrun() {
    EXPECT_OK(hipGraphLaunch(instantiate(capture_additions(1, 1, COUNT + 1)), stream));
    EXPECT_STATUS(hipStreamSynchronize(stream), hipErrorIllegalAddress);
}

int main(int argc, char **argv) {
    EXPECT_OK(hipStreamCreate(&stream));
    EXPECT_OK(hipMalloc(&values, BYTES));
    EXPECT_OK(hipMemset(values, 0, BYTES));

    run_case(argc, argv, {
        {"captured", captured},
        {"built", built},
        {"updated", updated},
        {"memory", [] { memory(false); }},
        {"freed", [] { memory(true); }},
        {"interrupted", interrupted},
        {"overrun", overrun},
    });
}
