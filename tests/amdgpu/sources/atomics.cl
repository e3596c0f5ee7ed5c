// Atomics at the end of their memory, and at addresses that are not aligned.

#define ITEM __builtin_amdgcn_workitem_id_x()
#define ATOMIC(op, place, value) __scoped_atomic_fetch_##op(place, value, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE)

kernel void bytes(global uchar *counts, uint count) { ATOMIC(add, counts + ITEM % count, 1); }

kernel void shorts(global ushort *counts, uint count) { ATOMIC(add, counts + ITEM % count, 200); }

kernel void bits(global uchar *flags, uint at) {
    ATOMIC(or, flags + at, 0x0f);
    ATOMIC(xor, flags + at, 0x81);
    ATOMIC(and, flags + at, 0xfd);
}

kernel void group_bytes(global uchar *out) {
    local uchar counts[7];
    ATOMIC(add, counts + ITEM % 7, 1);
    __builtin_amdgcn_s_barrier();
    if (ITEM < 7) out[ITEM] = counts[ITEM];
}

kernel void or_word(global uint *words, uint at, uint value) { ATOMIC(or, words + at, value); }

kernel void add_word(global uint *words, uint at, uint value) { ATOMIC(add, words + at, value); }

kernel void read_word(global uint *words) { words[0] = words[ITEM + 1]; }

kernel void add_at_byte(global uchar *bytes, uint offset) { ATOMIC(add, (global uint *)(bytes + offset), 1); }
