// Small whole programs. They use no library, so the objects hold only this code.

#define ITEM __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define BARRIER() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \
                   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))

kernel void copy(global int *out, global const int *in) {
    out[ITEM] = in[ITEM];
}

__attribute__((noinline)) uint step(uint n) { return n & 1 ? 3 * n + 1 : n / 2; }

__attribute__((noinline)) uint steps(uint n) {
    uint count = 0;
    for (; n != 1; count++) n = n & 2 ? step(n) : step(n + count - count);
    return count;
}

kernel void collatz(global uint *out) { out[ITEM] = steps(ITEM + 1); }

// Reverses each workgroup's values twice over: through fixed group memory, then through dynamic.
kernel void exchange(global long *out, local char *pad, local long *dynamic, uint size) {
    local int fixed[97];
    fixed[ITEM] = 1000 * GROUP + ITEM;
    *pad = 1;
    BARRIER();
    dynamic[ITEM] = fixed[size - 1 - ITEM];
    BARRIER();
    out[GROUP * size + ITEM] = dynamic[(ITEM + 1) % size];
}

__attribute__((noinline)) void bump(int *anywhere) { *anywhere += 10; }

// One flat instruction reaches global, group and private memory in different lanes.
kernel void apertures(global int *out) {
    local int shared[32];
    int own = 3;
    out[ITEM] = 1, shared[ITEM] = 2;
    bump(ITEM % 3 == 0 ? (int *)&out[ITEM] : ITEM % 3 == 1 ? (int *)&shared[ITEM] : &own);
    out[ITEM] += 100 * shared[ITEM] + 10000 * own;
}

constant int primes[] = {2, 3, 5, 7};
constant int squares[] = {1, 4, 9, 16};
constant int *constant tables[] = {primes, squares + 1};
global int launches = 5;
global int zeros[100];

kernel void data(global int *out) {
    out[ITEM] = tables[ITEM & 1][ITEM / 2] + 100 * launches + zeros[99]++ / 1000;
    if (ITEM == 0) launches++;
}

kernel void overwrite(global int *out, int index) { ((global int *)(ulong)primes)[index] = *out; }

kernel void enqueue(global int *out) {
    *out = **(global int *constant *)((constant char *)__builtin_amdgcn_implicitarg_ptr() + 104);
}

kernel void stop(global int *out) {
    if (out[ITEM]) __builtin_trap();
}

// Unoptimised, it keeps more masks than one register has lanes for.
kernel void branches(global long *out) {
    int steps = 0;
#define STEP for (int i = 0; i < ITEM % 3; i++) if (i) steps++;
    STEP STEP STEP STEP STEP STEP STEP STEP
    out[ITEM] = steps;
}
