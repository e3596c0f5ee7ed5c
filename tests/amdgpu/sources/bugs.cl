// Kernels for the checker. Each has a bug unless `mended` is set; a comment names each line that a finding shows.

#define ITEM __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define BARRIER() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \
                   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))

// Mended, the partner is in the same wave, which needs no barrier.
kernel void lockstep(global int *x, int mended) {
    volatile local int tile[64];
    tile[ITEM] = 0;
    BARRIER();
    tile[ITEM] = ITEM;                                     // lockstep
    x[GROUP * 64 + ITEM] = tile[ITEM ^ (mended ? 1 : 32)]; // lockstep
}

kernel void groups(global int *x, int mended) {
    x[GROUP * (mended ? 64 : 63) + ITEM] = ITEM; // groups
}

kernel void message(global int *x, int mended) {
    global atomic_int *flag = (global atomic_int *)&x[200];
    if (GROUP == 0) x[ITEM] = ITEM; // message
    if (mended) BARRIER();
    if (GROUP == 0 && ITEM == 0) __opencl_atomic_store(flag, 1, __ATOMIC_RELEASE, __OPENCL_MEMORY_SCOPE_DEVICE);
    if (GROUP == 1 && __opencl_atomic_load(flag, __ATOMIC_ACQUIRE, __OPENCL_MEMORY_SCOPE_DEVICE))
        x[64 + ITEM] = x[ITEM]; // message
}

// The last workgroup to take a ticket reads what both wrote.
kernel void ticket(global int *x, int mended) {
    global atomic_int *count = (global atomic_int *)&x[200];
    if (ITEM != 0) return;
    if (mended) x[GROUP] = 1;
    int mine = __opencl_atomic_fetch_add(count, 1, __ATOMIC_ACQ_REL, __OPENCL_MEMORY_SCOPE_DEVICE);
    if (!mended) x[GROUP] = 2;   // ticket
    if (mine == 1) x[2] = x[0];  // ticket
}

// Mended, one word of each wide load has been written, and not the first.
kernel void widened(global int *x, int mended) {
    local int4 tile[64];
    ((volatile local int *)tile)[mended ? 4 * ITEM + 2 : 0] = 1;
    BARRIER();
    int4 v = tile[ITEM]; // widened
    x[GROUP * 64 + ITEM] = v.x + v.y + v.z + v.w;
}

kernel void scratch(global int *x, int mended) {
    volatile int stack[8];
    for (int i = 0; i < 7 + mended; i++) stack[i] = i;
    x[GROUP * 64 + ITEM] = stack[ITEM % 8]; // scratch
}

kernel void barriers(global int *x, int mended) {
    if (__builtin_amdgcn_readfirstlane(ITEM) < 32 + 32 * mended) {
        x[GROUP * 64 + ITEM] = 1;
        BARRIER(); // barriers
        x[GROUP * 64 + ITEM] += 2;
    } else {
        BARRIER(); // barriers
        __builtin_amdgcn_s_sleep(1);
    }
}
