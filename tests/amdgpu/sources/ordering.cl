// Kernels that hand data over, for the checker. Each is correct if `mended` is set; a comment names each line that a
// finding may show otherwise. There are 4 workgroups of 128, and `x` has 1024 zeros.

#define ITEMS 128
#define GROUPS 4
#define OUT (GROUPS * ITEMS)
#define FLAG 1000
#define ITEM __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define FIRST (ITEM == 0)
#define LAST (ITEM == ITEMS - 1)

#define WORKGROUP __MEMORY_SCOPE_WRKGRP
#define DEVICE __MEMORY_SCOPE_DEVICE
#define LOAD(p, order, scope) __scoped_atomic_load_n(p, __ATOMIC_##order, scope)
#define STORE(p, value, order, scope) __scoped_atomic_store_n(p, value, __ATOMIC_##order, scope)
#define ADD(p, value, order, scope) __scoped_atomic_fetch_add(p, value, __ATOMIC_##order, scope)
#define FENCE(order, ...) __builtin_amdgcn_fence(__ATOMIC_##order, __VA_ARGS__)
#define MEET() __builtin_amdgcn_s_barrier()
#define BARRIER() (FENCE(RELEASE, "workgroup"), MEET(), FENCE(ACQUIRE, "workgroup"))
#define PAUSE() __builtin_amdgcn_s_sleep(1)

// The flag's load and store are the same instructions as plain ones. The data comes after it, unless mended.
#define FLAGGED(flag, data, writes, reads)                                    \
    if (FIRST) *(flag) = *(data) = 0;                                          \
    BARRIER();                                                                 \
    if (writes) {                                                              \
        if (mended) *(data) = 5;                                               \
        STORE(flag, 1, RELEASE, WORKGROUP);                                    \
        PAUSE();                                                               \
        if (!mended) *(data) = 6;                                              \
    }                                                                          \
    if (reads) {                                                               \
        while (!LOAD(flag, ACQUIRE, WORKGROUP)) PAUSE();                       \
        x[OUT + GROUP] = *(data) + 1;                                          \
    }

kernel void flag_in_group(global int *x, int mended) {
    local int flag, data;
    FLAGGED(&flag, &data, FIRST, LAST) // flag_in_group
}

kernel void flag_awaited(global int *x, int mended) {
    local int flag, data;
    FLAGGED(&flag, &data, LAST, FIRST) // flag_awaited
}

// One wave says that its workgroup is done while the other may still count. Both have been overtaken by later
// workgroups' updates when the last reads the sum.
kernel void early_signal(global int *x, int mended) {
    local int last;
    ADD(&x[ITEM % 8], 1, RELAXED, DEVICE); // early_signal
    FENCE(RELEASE, "agent");
    if (mended) BARRIER();
    if (FIRST) last = ADD(&x[FLAG], 1, ACQ_REL, DEVICE) == GROUPS - 1;
    BARRIER();
    if (last) x[OUT + ITEM] = x[ITEM % 8] + 1; // early_signal
}

// This has no bug. The flag's address is worked out in the loop, and it is set again while that may read it.
kernel void indexed_flag(global int *x, int mended) {
    local int flags[2], data;
    if (FIRST) flags[mended] = 0;
    BARRIER();
    if (FIRST) {
        data = 5;
        STORE(&flags[mended], 1, RELEASE, WORKGROUP);
    }
    BARRIER();
    if (FIRST) STORE(&flags[mended], 2, RELAXED, WORKGROUP);
    if (LAST) {
        while (!LOAD(&flags[mended], RELAXED, WORKGROUP)) PAUSE();
        x[GROUP] = data + 1;
    }
}

// Nor has this, in which the wave that waits runs first.
kernel void indexed_wait(global int *x, int mended) {
    local int flags[2];
    if (FIRST) flags[mended] = 0;
    BARRIER();
    if (FIRST) while (!LOAD(&flags[mended], RELAXED, WORKGROUP)) PAUSE();
    if (LAST) STORE(&flags[mended], 1, RELAXED, WORKGROUP);
}

// The unoptimised build has only those, to stay small.
#ifdef __OPTIMIZE__

// The last workgroup to finish reads what all wrote.
kernel void no_acquire(global int *x, int mended) {
    local int last;
    x[GROUP * ITEMS + ITEM] = 1; // no_acquire
    BARRIER();
    if (FIRST) {
        last = ADD(&x[FLAG], 1, RELEASE, DEVICE) == GROUPS - 1;
        if (mended) FENCE(ACQUIRE, "agent");
    }
    BARRIER();
    if (last) x[OUT + ITEM] = x[ITEM] + 1; // no_acquire
}

kernel void narrow_acquire(global int *x, int mended) {
    if (GROUP == 0 && FIRST) {
        x[0] = 1; // narrow_acquire
        STORE(&x[FLAG], 1, RELEASE, DEVICE);
    } else if (GROUP == 1) {
        while (!LOAD(&x[FLAG], RELAXED, DEVICE)) PAUSE();
        if (mended) FENCE(ACQUIRE, "agent"); else FENCE(ACQUIRE, "workgroup");
        x[OUT + ITEM] = x[ITEM] + 1; // narrow_acquire
    }
}

kernel void no_release(global int *x, int mended) {
    if (!FIRST) return;
    global int *count = &x[FLAG];
    x[GROUP] = 1; // no_release
    if (mended) FENCE(RELEASE, "agent");
    if (ADD(count, 1, ACQUIRE, DEVICE) == GROUPS - 1) x[OUT] = x[ITEM] + 1; // no_release
}

// Only gfx942 has a cache that a release for the workgroup leaves the data in.
kernel void narrow_release(global int *x, int mended) {
    if (!FIRST) return;
    x[GROUP] = 1; // narrow_release
    if (mended) FENCE(RELEASE, "agent"); else FENCE(RELEASE, "workgroup");
    if (ADD(&x[FLAG], 1, ACQUIRE, DEVICE) == GROUPS - 1) x[OUT] = x[ITEM] + 1; // narrow_release
}

// An update that gives nothing back is in flight like a store.
kernel void late_update(global int *x, int mended) {
    if (!FIRST) return;
    ADD(&x[ITEM], 1, RELAXED, DEVICE); // late_update
    if (mended) FENCE(RELEASE, "agent");
    if (ADD(&x[FLAG], 1, ACQUIRE, DEVICE) == GROUPS - 1) x[OUT] = x[ITEM] + 1; // late_update
}

kernel void bare_barrier(global int *x, int mended) {
    local int tile[ITEMS];
    __asm__ volatile("" : : "s"(x), "s"(mended) : "memory"); // The wait for these would do for the store too.
    tile[ITEM] = ITEM; // bare_barrier
    if (mended) FENCE(RELEASE, "workgroup");
    MEET();
    x[GROUP * ITEMS + ITEM] = tile[ITEMS - 1 - ITEM]; // bare_barrier
}

// Since it has a flag, each of its stores to group memory may be a release.
kernel void flag_and_bare_barrier(global int *x, int mended) {
    local int tile[ITEMS], flag;
    if (FIRST) STORE(&flag, 1, RELAXED, WORKGROUP);
    BARRIER();
    while (!LOAD(&flag, RELAXED, WORKGROUP)) PAUSE();
    __asm__ volatile("" : : "s"(x), "s"(mended) : "memory");
    tile[ITEM] = ITEM; // flag_and_bare_barrier
    if (mended) FENCE(RELEASE, "workgroup");
    MEET();
    x[GROUP * ITEMS + ITEM] = tile[ITEMS - 1 - ITEM]; // flag_and_bare_barrier
}

// The acquire that follows the load does not make it a flag's.
kernel void fence_for_barrier(global int *x, int mended) {
    local int tile[ITEMS];
    tile[ITEM] = ITEM;
    BARRIER();
    if (mended) return;
    int value = tile[ITEMS - 1 - ITEM]; // fence_for_barrier
    FENCE(ACQ_REL, "workgroup");
    tile[ITEM] = value; // fence_for_barrier
    BARRIER();
    x[GROUP * ITEMS + ITEM] = tile[ITEM ^ 1];
}

// These two are right as they are where the waves of a workgroup share a cache.
kernel void barrier_keeps_global(global int *x, int mended) {
    global int *own = &x[GROUP * 2 * ITEMS];
    own[ITEM] = ITEM; // barrier_keeps_global
    if (mended) FENCE(RELEASE, "workgroup"); else FENCE(RELEASE, "workgroup", "local");
    MEET();
    FENCE(ACQUIRE, "workgroup");
    own[ITEMS + ITEM] = own[ITEMS - 1 - ITEM] + 1; // barrier_keeps_global
}

kernel void barrier_leaves_stale(global int *x, int mended) {
    global int *own = &x[GROUP * 2 * ITEMS];
    own[ITEM] = ITEM; // barrier_leaves_stale
    FENCE(RELEASE, "workgroup");
    MEET();
    if (mended) FENCE(ACQUIRE, "workgroup"); else FENCE(ACQUIRE, "workgroup", "local");
    own[ITEMS + ITEM] = own[ITEMS - 1 - ITEM] + 1; // barrier_leaves_stale
}

// The first wave runs first, so in these three the default schedule gives the right result.
kernel void clear_then_count(global int *x, int mended) {
    local int bins[8];
    if (ITEM < 8) bins[ITEM] = 0; // clear_then_count
    if (mended) BARRIER();
    x[GROUP * ITEMS + ITEM] = ADD(&bins[ITEM % 8], 1, ACQ_REL, WORKGROUP) < 3; // clear_then_count
}

kernel void clear_then_claim(global int *x, int mended) {
    global int *slots = &x[OUT + 8 * GROUP];
    if (ITEM < 8) slots[ITEM] = -1; // clear_then_claim
    if (mended) BARRIER();
    x[GROUP * ITEMS + ITEM] = __sync_val_compare_and_swap(&slots[ITEM % 8], -1, ITEM) == -1; // clear_then_claim
}

// A counter that hands out slots orders nothing.
kernel void fill_then_take(global int *x, int mended) {
    local int next, table[8];
    if (FIRST) next = 0;
    BARRIER();
    if (ITEM < 8) table[ITEM] = ITEM; // fill_then_take
    if (mended) BARRIER();
    int slot = ADD(&next, 1, ACQ_REL, WORKGROUP);
    x[GROUP * ITEMS + slot] = table[ITEM % 8]; // fill_then_take
}

kernel void flag_in_global(global int *x, int mended) {
    FLAGGED(&x[FLAG + GROUP], &x[GROUP + ITEM / ITEMS], FIRST, LAST) // flag_in_global
}

// These have no bug.

// The compiler leaves no wait before this barrier.
kernel void barrier_in_loop(global int *x, int mended) {
    local int tiles[2][ITEMS];
    tiles[0][ITEM] = ITEM;
    BARRIER();
#pragma nounroll
    for (int round = 0; round < 3 + mended; round++) {
        BARRIER();
        tiles[~round & 1][ITEM] = tiles[round & 1][ITEMS - 1 - ITEM] + 1;
    }
    BARRIER();
    x[GROUP * ITEMS + ITEM] = tiles[0][ITEM];
}

// A store opens the lock.
kernel void lock_in_group(global int *x, int mended) {
    local int lock, count;
    if (FIRST) lock = count = 0;
    BARRIER();
    for (int round = 0; round < 2 && ITEM % 64 == 0; round++) {
        while (__sync_val_compare_and_swap(&lock, 0, 1)) PAUSE();
        count++;
        STORE(&lock, 0, RELEASE, WORKGROUP);
    }
    BARRIER();
    if (FIRST) x[GROUP] = count;
}

// The flag is polled by an update that changes nothing.
kernel void polled_by_update(global int *x, int mended) {
    local int flag, data;
    if (FIRST) flag = 0;
    BARRIER();
    if (LAST) {
        data = 5;
        STORE(&flag, 1, RELEASE, WORKGROUP);
    }
    if (FIRST) {
        while (!ADD(&flag, mended / 2, ACQUIRE, WORKGROUP)) PAUSE();
        x[GROUP] = data;
    }
}

// Data that is read past the caches needs no acquire, and the last to come may reset the count.
kernel void read_with_scope(global int *x, int mended) {
    if (!FIRST) return;
    x[GROUP] = 1;
    if (ADD(&x[FLAG], 1, RELEASE, DEVICE) == GROUPS - 1) {
        x[OUT] = *(volatile global int *)&x[0] + LOAD(&x[1], RELAXED, DEVICE);
        x[FLAG] = 0;
    }
}

// Atomic stores of different values meet, as in a parallel union-find.
kernel void racing_atomics(global int *x, int mended) {
    if (FIRST && LOAD(&x[0], RELAXED, DEVICE) <= GROUP) STORE(&x[0], GROUP + 1, RELAXED, DEVICE);
}

// The last wave of each workgroup speaks for it, and no barrier is passed.
kernel void two_levels(global int *x, int mended) {
    local int waves_done;
    if (FIRST) waves_done = 0;
    BARRIER();
    if (ITEM % 64) return;
    x[2 * GROUP + ITEM / 64] = 1;
    if (ADD(&waves_done, 1, ACQ_REL, WORKGROUP) == 1 && ADD(&x[FLAG], 1, ACQ_REL, DEVICE) == GROUPS - 1)
        x[OUT] = x[ITEM / ITEMS] + x[ITEM / ITEMS + 1];
}

#endif
