// Kernels for the checker's judgement of uses. Each has two workgroups of ITEMS, and the arguments of ARGS.
// In one whose name starts with `bad`, comments mark the line of the read and the line of the use.

#define ITEMS 128
#define ITEM ((int)__builtin_amdgcn_workitem_id_x())
#define GROUP ((int)__builtin_amdgcn_workgroup_id_x())
#define ID (GROUP * ITEMS + ITEM)
#define BARRIER() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \
                   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
// `in` counts from 0, `out` is zeros, nothing has written `fresh`, and `n` is 100.
#define ARGS global const int *in, global int *out, global int *fresh, int n
// A tile whose elements from `n` on are not written.
#define TILE(type) volatile local type tile[ITEMS]; if (ITEM < n) tile[ITEM] = in[ITEM]; BARRIER()

#pragma OPENCL EXTENSION __cl_clang_bitfields : enable
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

typedef struct { char tag; long key; short rank; } Padded;
typedef struct { unsigned kind : 3, is_set : 1, spare : 28; } Fields;

kernel void discarded(ARGS) {
    TILE(float);
    float scaled = tile[ITEM] * 3 + 1;
    out[ID] = ITEM < n ? scaled : 0;
}

kernel void masked_test(ARGS) {
    TILE(int);
    int value = tile[ITEM];
    if ((ITEM < n) & (value > 7)) out[ID] = 1;
}

kernel void integer_times_zero(ARGS) {
    TILE(int);
    int keep = ITEM < n;
    __asm__ volatile("" : "+v"(keep));
    out[ID] = tile[ITEM] * keep + n;
}

kernel void low_half(ARGS) {
    volatile local int words[ITEMS];
    ((volatile local short *)words)[2 * ITEM] = in[ITEM];
    int word = words[ITEM];
    ((global short *)out)[ID] = word * word + n;
}

kernel void top_byte(ARGS) {
    volatile local int words[ITEMS];
    ((volatile local char *)words)[4 * ITEM + 3] = in[ID];
    if (words[ITEM] < 0) out[ID] = 1;
}

kernel void padding(ARGS) {
    local Padded items[ITEMS];
    items[ITEM].tag = ITEM;
    items[ITEM].key = n;
    items[ITEM].rank = 2;
    BARRIER();
    global Padded *copies = (global Padded *)out;
    copies[ID] = items[ITEMS - 1 - ITEM];
    BARRIER();
    fresh[ID] = copies[ID ^ 64].tag + copies[ID ^ 64].rank;
}

// Nothing writes the fourth element of either vector.
kernel void padding_beside_arithmetic(ARGS) {
    local float4 points[ITEMS];
    local uchar4 pixels[ITEMS];
    for (int k = 0; k < 3; k++) {
        ((volatile local float *)points)[4 * ITEM + k] = in[ID];
        ((volatile local uchar *)pixels)[4 * ITEM + k] = in[ID];
    }
    BARRIER();
    float4 point = points[ITEM ^ 1];
#ifdef __OPTIMIZE__
    point *= (float4)(3, 3, 3, 1);
#endif
    ((global float4 *)fresh)[ID] = point;
    out[ID] = ((local int *)pixels)[ITEM ^ 1] ^ 0xffffff;
}

kernel void padded_atomic_load(ARGS) {
    global long *slot = (global long *)fresh + ID;
    *(volatile global char *)slot = in[ID];
    out[ID] = (char)__atomic_fetch_add(slot, (long)(n - 100), __ATOMIC_RELAXED) + 1;
}

kernel void bitmap(ARGS) {
    int bit = 1 << ID % 32;
    if (in[ID] % 3) __atomic_fetch_or(fresh + ID / 32, bit, __ATOMIC_RELAXED);
    else __atomic_fetch_and(fresh + ID / 32, ~bit, __ATOMIC_RELAXED);
}

kernel void bit_fields(ARGS) {
    volatile Fields fields;
    fields.kind = in[ID];
    fields.is_set = 1;
    ((global Fields *)fresh)[ID] = fields;
    BARRIER();
    out[ID] = ((global Fields *)fresh)[ID ^ 64].kind;
}

kernel void tail_through_buffer(ARGS) {
    TILE(int);
    fresh[ID] = tile[ITEM];
    BARRIER();
    if (ITEM < n) out[ID] = fresh[GROUP * ITEMS + n - 1 - ITEM] + 1;
}

// The first wave reads before the last one writes, and keeps nothing.
kernel void early_read_unused(ARGS) {
    int old = ((volatile global int *)in)[0], theirs = out[GROUP];
    __asm__ volatile("" : "+v"(theirs));
    if (ITEM == ITEMS - 1) out[GROUP] = theirs + old + 1;
}

#ifdef __OPTIMIZE__
// Every wave reads what the first one updates, and branches on it. The others store nothing.
kernel void detour(ARGS) {
    int old = out[GROUP * ITEMS + ITEM % 32];
    if (old < n) __asm__ volatile("v_add_f32 %0, 1.0, %0" : "+v"(old));
    __asm__ volatile("" : "+v"(old));
    if (ITEM < 32) out[ID] = old;
}

// The same, but what they read decides where they load.
kernel void spare_gather(ARGS) {
    int old = out[GROUP * ITEMS + ITEM % 32];
    int found = in[old % 64 + 64];
    __asm__ volatile("" : "+v"(found));
    if (ITEM < 32) out[ID] = found;
}

// The branch has a loop that loads.
kernel void detour_that_loads(ARGS) {
    int old = out[GROUP * ITEMS + ITEM % 32], sum = 0;
    if (old > -n)
        for (int i = ITEM; i < 3 * n; i += n) sum += in[i];
    __asm__ volatile("" : "+v"(sum));
    if (ITEM < 32) out[ID] = sum;
}

// A sum of products by the lanes of a quad, with the DPP controls of its two steps. A lane's own
// product is not rounded.
static float quad_sum(global const int *in, bool is_butterfly) {
    float x = 1.0f / (in[ITEM % 4] + 3), y = in[ITEM % 4 + 7] + 0.1f;
#define STEP(value, pairs, down) __builtin_astype(is_butterfly \
        ? __builtin_amdgcn_update_dpp(0, __builtin_astype(value, int), pairs, 15, 15, true) \
        : __builtin_amdgcn_update_dpp(0, __builtin_astype(value, int), down, 15, 15, true), float)
    float half_sum = __builtin_fmaf(x, -y, STEP(x * y, 0xb1, 0x101));
    return half_sum + STEP(half_sum, 0x4e, 0x102);
}

// Every lane stores its copy of the sum, and so does every wave.
kernel void butterfly(ARGS) {
    volatile local float sum;
    sum = quad_sum(in, true);
    BARRIER();
    out[ID] = __builtin_astype(sum, int);
}

// Only the first lane has the sum.
kernel void bad_shifted_sum(ARGS) {
    volatile local float sum;
    if (ITEM < 4) sum = quad_sum(in, false); // bad_shifted_sum use
    BARRIER();
    out[ID] = __builtin_astype(sum, int);
}

// The waves have different sums.
kernel void bad_sums_of_waves(ARGS) {
    volatile local float sum;
    sum = quad_sum(in + __builtin_amdgcn_readfirstlane(ITEM), true); // bad_sums_of_waves use
    BARRIER();
    out[ID] = __builtin_astype(sum, int);
}

// The lanes of the tail branch on rubbish, and what they get is thrown away.
kernel void detour_in_tail(ARGS) {
    TILE(int);
    int value = tile[ITEM];
    if (value < 50) __asm__ volatile("v_add_f32 %0, 1.0, %0" : "+v"(value));
    __asm__ volatile("" : "+v"(value));
    if (ITEM < n) out[ID] = value;
}

// No lane takes the branch.
kernel void bad_detour_not_taken(ARGS) {
    TILE(int);
    int value = tile[ITEM], chosen = 0; // bad_detour_not_taken read
    if (value > n) __asm__ volatile("v_mov_b32 %0, 1" : "+v"(chosen));
    __asm__ volatile("" : "+v"(chosen));
    out[ID] = chosen; // bad_detour_not_taken use
}
#endif

kernel void guess(ARGS) {
    global float *sum = (global float *)out;
    int expected = *(global int *)sum;
    while (!__atomic_compare_exchange_n(out, &expected, __builtin_astype(__builtin_astype(expected, float) + in[ID], int),
                                        0, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
}

// The atomics on one byte leave its neighbour to a plain store.
kernel void narrow_neighbours(ARGS) {
    global char *bytes = (global char *)out;
    __atomic_fetch_add(bytes + 1, 1, __ATOMIC_RELAXED);
    __atomic_fetch_and(bytes + 2, n, __ATOMIC_RELAXED);
    if (ID == 70) bytes[3] = n;
}

kernel void same_store(ARGS) {
    int total = in[GROUP] + n;
    if (fresh != out) out[GROUP] = total;
}

kernel void same_update_after_barrier(ARGS) {
    volatile local int base;
    if (ITEM == 0) base = n;
    BARRIER();
    int old = base;
    BARRIER();
    base = old + 1;
    BARRIER();
    out[ID] = base;
}

// The lanes past the end share a counter, and add nothing to it.
kernel void update_by_nothing(ARGS) {
    volatile global int *counts = out + GROUP * ITEMS;
    counts[ITEM < n ? ITEM : n] += ITEM < n;
}

// It reads the last three elements of `in`, which has 2,047.
kernel void three_dwords(ARGS) {
    constant int *last = (constant int *)(long)(in + 2044);
    int2 pair = *(constant int2 *)last;
    out[ID] = pair.x * ID + pair.y * last[2];
}

kernel void four_dwords(ARGS) {
    int4 all = *(constant int4 *)(long)(in + n);
    out[ID] = all.x * ID + all.y * all.z + all.w;
}

// A negative `n` makes a race, and then an index that is out of bounds.
kernel void racing_index(ARGS) {
    if (ID == 0 && n < 0) out[0] = n;
    if (ID == ITEMS) fresh[0] = in[out[0]];
}

kernel void bad_branch(ARGS) {
    TILE(int);
    int value = tile[ITEM]; // bad_branch read
    if (value > 7) ((volatile global int *)out)[ID] = 1; // bad_branch use
}

kernel void bad_address(ARGS) {
    TILE(int);
    int index = tile[ITEM]; // bad_address read
    out[ID] = in[index & 63]; // bad_address use
}

// Its four copies are one finding.
kernel void bad_unrolled(ARGS) {
    TILE(int);
#pragma unroll
    for (int k = 0; k < 4; k++) {
        int value = tile[ITEM ^ k]; // bad_unrolled read
        ((volatile global int *)out)[ID] = value + k * n + 1; // bad_unrolled use
    }
}

kernel void bad_times_zero(ARGS) {
    TILE(float);
    float value = tile[ITEM]; // bad_times_zero read
    ((global float *)fresh)[ID] = value * (ITEM < n); // bad_times_zero use
}

kernel void bad_copy(ARGS) {
    TILE(int);
    int value = tile[ITEM]; // bad_copy read
    out[ID] = value; // bad_copy use
}

kernel void bad_narrow_copy(ARGS) {
    TILE(unsigned char);
    int value = tile[ITEM]; // bad_narrow_copy read
    out[ID] = value; // bad_narrow_copy use
}

kernel void bad_copy_of_nothing(ARGS) {
    int value = fresh[ID]; // bad_copy_of_nothing read
    fresh[1024 + ID] = value; // bad_copy_of_nothing use
}

kernel void bad_flags(ARGS) {
    TILE(int);
    int flags = tile[ITEM]; // bad_flags read
    fresh[ID] = flags | in[ID] + 1; // bad_flags use
}

kernel void bad_histogram(ARGS) {
    local int bins[8];
    __atomic_fetch_add(&bins[in[ID] & 7], 1, __ATOMIC_RELAXED); // bad_histogram read
    BARRIER();
    if (ITEM < 8) fresh[8 * GROUP + ITEM] = bins[ITEM]; // bad_histogram use
}

// The waves that the shadow remembers keep nothing, and one between them does.
kernel void bad_early_read(ARGS) {
    int theirs = out[0]; // bad_early_read read
    __asm__ volatile("" : "+v"(theirs));
    if (ID == 70) fresh[0] = theirs; // bad_early_read use
    if (ID == 2 * ITEMS - 1) out[0] = n;
}

#ifdef __OPTIMIZE__
// As `detour`, but the others store what the branch has chosen.
kernel void bad_detour(ARGS) {
    int old = out[GROUP * ITEMS + ITEM % 32], chosen = 0; // bad_detour read
    if (old < n) __asm__ volatile("v_mov_b32 %0, 1" : "+v"(chosen));
    __asm__ volatile("" : "+v"(chosen));
    out[ID] = chosen; // bad_detour use
}

// As `spare_gather`, but the others store what they have found.
kernel void bad_gather(ARGS) {
    int old = out[GROUP * ITEMS + ITEM % 32]; // bad_gather read
    out[ID] = in[old % 64 + 64]; // bad_gather use
}

// What the load gives is the reason why its wave stores nothing.
kernel void bad_gather_skips_store(ARGS) {
    if (ID == 0) {
        int which = out[0]; // bad_gather_skips_store read
        if (in[which]) ((volatile global int *)fresh)[0] = 1; // bad_gather_skips_store use
    }
    if (ID == ITEMS) out[0] = 1;
}
#endif

// The branch is not taken, so its wave stores nothing.
kernel void bad_skipped_store(ARGS) {
    if (ID == 0) {
        int flag = out[0]; // bad_skipped_store read
        if (flag) ((volatile global int *)fresh)[0] = 1; // bad_skipped_store use
    }
    if (ID == 2 * ITEMS - 1) out[0] = n;
}

kernel void bad_narrow_atomic(ARGS) {
    global char *bytes = (global char *)out;
    if (ID == 3) __atomic_fetch_or(bytes + 2, n, __ATOMIC_RELAXED);
    if (ID == 70) bytes[2] = n; // bad_narrow_atomic read, bad_narrow_atomic use
}

kernel void bad_lost_update(ARGS) {
    out[ID / 4] += 1; // bad_lost_update read, bad_lost_update use
}

kernel void bad_collision(ARGS) {
    out[ID / 2] = in[ID]; // bad_collision read, bad_collision use
}

kernel void bad_accumulator(ARGS) {
    float sum;
    for (int k = 0; k < n; k++) sum += in[k];
    fresh[ID] = sum; // bad_accumulator use
}

#ifdef __GFX12__
// Only the first `rows` rows of A and `columns` columns of B are written.
static float8 product(local half8 *a, local half8 *b, int rows, int columns) {
    if (ITEM % 16 < rows) a[ITEM] = 1;
    if (ITEM % 16 < columns) b[ITEM] = 2;
    BARRIER();
    half8 left = ((volatile local half8 *)a)[ITEM]; // bad_matrix_row read
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(left, ((volatile local half8 *)b)[ITEM], (float8)0);
}

kernel void matrix_edge(ARGS) {
    local half8 a[ITEMS], b[ITEMS];
    float8 d = product(a, b, n / 10, n / 20);
    for (int k = 0; k < 8; k++)
        if (ITEM % 32 / 16 * 8 + k < n / 10 && ITEM % 16 < n / 20) out[8 * ID + k] = d[k];
}

kernel void bad_matrix_row(ARGS) {
    local half8 a[ITEMS], b[ITEMS];
    float8 d = product(a, b, n / 10, n);
    out[ID] = d[2]; // bad_matrix_row use
}
#endif
