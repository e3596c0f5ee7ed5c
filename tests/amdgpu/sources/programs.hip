// HIP programs as people write them. They work in waves of either size.

#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

__global__ void reduce(const float *in, float *total, unsigned n) {
    __shared__ float partial[32];
    const unsigned lane = threadIdx.x % warpSize, wave = threadIdx.x / warpSize;
    float sum = 0;
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += in[i];
    for (int step = warpSize / 2; step > 0; step /= 2) sum += __shfl_down(sum, step);
    if (lane == 0) partial[wave] = sum;
    __syncthreads();
    if (wave != 0) return;
    sum = lane < blockDim.x / warpSize ? partial[lane] : 0;
    for (int step = warpSize / 2; step > 0; step /= 2) sum += __shfl_xor(sum, step);
    if (lane == 0) atomicAdd(total, sum);
}

// Keeps the positive values. A wave reserves room for all of its own at once.
__global__ void compact(const int *in, int *out, unsigned *count, unsigned n) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, lane = __lane_id();
    const int value = i < n ? in[i] : 0;
    const unsigned long long kept = __builtin_amdgcn_ballot_w64(value > 0);
    unsigned first = 0;
    if (lane == 0) first = atomicAdd(count, __popcll(kept));
    first = __shfl(first, 0);
    if (value > 0) out[first + __popcll(kept & ((1ull << lane) - 1))] = value;
}

// An inclusive scan in one pass: a block waits for the total of the blocks before it.
__global__ void scan(const unsigned *in, unsigned *out, unsigned *totals, unsigned *ready) {
    __shared__ unsigned sums[32], before;
    const unsigned block = blockIdx.x, i = block * blockDim.x + threadIdx.x;
    const unsigned lane = threadIdx.x % warpSize, wave = threadIdx.x / warpSize;
    unsigned sum = in[i];
    for (unsigned step = 1; step < warpSize; step *= 2) {
        const unsigned below = __shfl_up(sum, step);
        if (lane >= step) sum += below;
    }
    if (lane == warpSize - 1) sums[wave] = sum;
    __syncthreads();
    for (unsigned earlier = 0; earlier < wave; earlier++) sum += sums[earlier];
    if (threadIdx.x == blockDim.x - 1) {
        while (block > 0 && !__hip_atomic_load(&ready[block - 1], __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT)) {}
        before = block > 0 ? totals[block - 1] : 0;
        totals[block] = before + sum;
        __hip_atomic_store(&ready[block], 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
    }
    __syncthreads();
    out[i] = before + sum;
}

// c = a b, where `b` is stored by columns, and rows and columns are `pairs` pairs long.
__global__ void half_product(const __half2 *a, const __half2 *b, __half *c, unsigned pairs) {
    const unsigned column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    __half2 sum = __float2half2_rn(0);
    for (unsigned k = 0; k < pairs; k++) sum = __hfma2(a[row * pairs + k], b[column * pairs + k], sum);
    c[row * gridDim.x * blockDim.x + column] = __hadd(__low2half(sum), __high2half(sum));
}

namespace tiles {
template <typename T> __global__ void reverse(T *values) {
    extern __shared__ __align__(8) char bytes[];
    T *tile = reinterpret_cast<T *>(bytes), *own = values + blockIdx.x * blockDim.x + threadIdx.x;
    tile[threadIdx.x] = *own;
    __syncthreads();
    *own = tile[blockDim.x - 1 - threadIdx.x];
}
template __global__ void reverse(short *);
template __global__ void reverse(double *);
}

struct Polynomial {
    float *values;
    double shift;
    float coefficients[3];
    unsigned char terms;
};

__global__ void evaluate(Polynomial p) {
    float *value = p.values + blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
    for (int term = p.terms; term-- > 0;) sum = sum * *value + p.coefficients[term];
    *value = sum + p.shift;
}

__constant__ int weights[4] = {1, 2, 3, 4};
namespace tally {
__device__ unsigned long long weighed;
}

__global__ void weigh() { atomicAdd(&tally::weighed, (unsigned long long)weights[threadIdx.x % 4]); }
