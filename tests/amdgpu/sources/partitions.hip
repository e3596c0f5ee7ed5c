// Two kernels that clang's new offload driver puts in two partitions. It needs no headers.

struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, struct ihipStream_t *);
extern "C" __attribute__((device)) int printf(const char *, ...);

__attribute__((global)) void first(unsigned value) { printf("first %u\n", value); }
__attribute__((global)) void second(unsigned value) { printf("second %u\n", value); }
