// Kernels for the tests of the HIP library.

#define ITEM (__builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + __builtin_amdgcn_workitem_id_x())

kernel void nothing(void) {}

// The order of two launches shows in the result.
kernel void append_digit(global int *x, int digit) { x[ITEM] = 10 * x[ITEM] + digit; }

kernel void count_positive(global int *count, global const int *x) {
    if (x[ITEM] > 0) __opencl_atomic_fetch_add((global atomic_int *)count, 1, __ATOMIC_RELAXED, __OPENCL_MEMORY_SCOPE_DEVICE);
}

kernel void last_writer(global int *x) { x[0] = __builtin_amdgcn_workgroup_id_x(); }

kernel void await_flag(global atomic_int *flag) {
    while (!__opencl_atomic_load(flag, __ATOMIC_ACQUIRE, __OPENCL_MEMORY_SCOPE_ALL_SVM_DEVICES)) {}
}

kernel void follow(global int *global *table) { table[ITEM][0] += 1; }

global int weights[2] = {3, 4};

// What clang makes of HIP's `__managed__ int total = 5`.
global int *global total;
global int initial_total __asm__("total.managed") = 5;

kernel void add_weights(void) { *total += weights[0] + weights[1]; }
