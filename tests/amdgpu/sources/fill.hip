#include <hip/hip_runtime.h>

__global__ void fill(int *out, int value) { out[threadIdx.x] = value + threadIdx.x; }
