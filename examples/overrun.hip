// Rounds its grid up, and forgets to mask the last workgroup.
#include <hip/hip_runtime.h>

__global__ void fill(float *x) { x[blockIdx.x * blockDim.x + threadIdx.x] = 1; }

int main() {
    float *x;
    if (hipMalloc(&x, 1000 * sizeof(float)) != hipSuccess) return 2;
    fill<<<4, 256>>>(x);
    return hipDeviceSynchronize() != hipSuccess;
}
