// Kernels for the checker. Each has a bug unless `mended` is set; a comment names each line that a finding shows.
// A workgroup has two waves of LANES, and `x` has 8 times that many elements.

#define ITEMS (2 * LANES)
#define FLAG (7 * LANES)
#define ITEM __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define BARRIER() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \
                   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))

// Mended, the partner is in the same wave, which needs no barrier.
kernel void lockstep(global int *x, int mended) {
    volatile local int tile[ITEMS];
    tile[ITEM] = 0;
    BARRIER();
    tile[ITEM] = ITEM;                                     // lockstep
    x[GROUP * ITEMS + ITEM] = tile[ITEM ^ (mended ? 1 : LANES)]; // lockstep
}

kernel void groups(global int *x, int mended) {
    x[GROUP * (mended ? ITEMS : ITEMS - 1) + ITEM] = ITEM; // groups
}

kernel void message(global int *x, int mended) {
    global atomic_int *flag = (global atomic_int *)&x[FLAG];
    if (GROUP == 0) x[ITEM] = ITEM; // message
    if (mended) BARRIER();
    if (GROUP == 0 && ITEM == 0) __opencl_atomic_store(flag, 1, __ATOMIC_RELEASE, __OPENCL_MEMORY_SCOPE_DEVICE);
    if (GROUP == 1 && __opencl_atomic_load(flag, __ATOMIC_ACQUIRE, __OPENCL_MEMORY_SCOPE_DEVICE))
        x[ITEMS + ITEM] = x[ITEM]; // message
}

// Not mended, the message is written after the flag.
kernel void early(global int *x, int mended) {
    global atomic_int *flag = (global atomic_int *)&x[FLAG];
    if (ITEM != 0) return;
    if (GROUP == 0) {
        if (mended) x[0] = 1;
        __opencl_atomic_store(flag, 1, __ATOMIC_RELEASE, __OPENCL_MEMORY_SCOPE_DEVICE);
        __builtin_amdgcn_s_sleep(1); // In one clause, the two stores would have one line.
        if (!mended) x[0] = 2; // early
    } else if (__opencl_atomic_load(flag, __ATOMIC_ACQUIRE, __OPENCL_MEMORY_SCOPE_DEVICE)) {
        if (x[0] < 0) __builtin_trap(); // early
    }
}

// Two plain stores race in a kernel that has atomic ones too.
kernel void beside(global int *x, int mended) {
    global atomic_int *flag = (global atomic_int *)&x[FLAG];
    int seen = __opencl_atomic_load(flag, __ATOMIC_ACQUIRE, __OPENCL_MEMORY_SCOPE_DEVICE);
    if (ITEM == 0) x[GROUP * mended] = GROUP + seen; // beside
}

// The last workgroup to take a ticket reads what both wrote.
kernel void ticket(global int *x, int mended) {
    global atomic_int *count = (global atomic_int *)&x[FLAG];
    if (ITEM != 0) return;
    if (mended) x[GROUP] = 1;
    int mine = __opencl_atomic_fetch_add(count, 1, __ATOMIC_ACQ_REL, __OPENCL_MEMORY_SCOPE_DEVICE);
    if (!mended) x[GROUP] = 2;   // ticket
    if (mine == 1) x[2] = x[0];  // ticket
}

// Mended, one word of each wide load has been written, and only that one is used.
kernel void widened(global int *x, int mended) {
    local int4 tile[ITEMS];
    ((volatile local int *)tile)[mended ? 4 * ITEM + 2 : 0] = 1;
    BARRIER();
    int4 v = *(volatile local int4 *)&tile[ITEM]; // widened
    x[GROUP * ITEMS + ITEM] = mended ? v.z : v.x + v.y + v.z + v.w;
}

kernel void scratch(global int *x, int mended) {
    volatile int stack[8];
    for (int i = 0; i < 7 + mended; i++) stack[i] = i;
    x[GROUP * ITEMS + ITEM] = stack[ITEM % 8]; // scratch
}

kernel void barriers(global int *x, int mended) {
    if (__builtin_amdgcn_readfirstlane(ITEM) < LANES + LANES * mended) {
        x[GROUP * ITEMS + ITEM] = 1;
        BARRIER(); // barriers
        x[GROUP * ITEMS + ITEM] += 2;
    } else {
        BARRIER(); // barriers
        __builtin_amdgcn_s_sleep(1);
    }
}

// These have no bug.

// Each workgroup waits for the next, and so may read what all the later ones wrote.
kernel void chain(global int *x, int groups) {
    global atomic_long *flags = (global atomic_long *)&x[FLAG];
    if (ITEM == 0 && GROUP + 1 < groups)
        while (!__opencl_atomic_load(flags + GROUP + 1, __ATOMIC_ACQUIRE, __OPENCL_MEMORY_SCOPE_DEVICE)) {}
    BARRIER();
    if (ITEM == LANES) {
        int sum = 1;
        for (int later = GROUP + 1; later < groups; later++) sum += x[later];
        x[GROUP] = sum;
    }
    BARRIER();
    if (ITEM == 0) __opencl_atomic_store(flags + GROUP, -1, __ATOMIC_RELEASE, __OPENCL_MEMORY_SCOPE_DEVICE);
}

// A store opens the lock.
kernel void locked(global int *x, int groups) {
    global atomic_int *lock = (global atomic_int *)&x[FLAG];
    if (ITEM % LANES != 0) return;
    while (__opencl_atomic_exchange(lock, 1, __ATOMIC_ACQUIRE, __OPENCL_MEMORY_SCOPE_DEVICE)) {}
    x[0]++;
    __opencl_atomic_store(lock, 0, __ATOMIC_RELEASE, __OPENCL_MEMORY_SCOPE_DEVICE);
}

// A volatile flag between fences, as in code from before the scoped atomics.
kernel void fenced(global int *x, int groups) {
    volatile global int *turn = &x[FLAG];
    if (ITEM != 0) return;
    while (*turn != groups - 1 - GROUP) {}
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
    x[0] += 2;
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
    *turn = groups - GROUP;
}
