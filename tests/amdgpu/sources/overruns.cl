// With a `shift` of 0 each kernel is correct. With another it overruns, on the line that has its name.

#define ID ((int)__builtin_amdgcn_workitem_id_x())
#define BARRIER                                                                                    \
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");                                           \
  __builtin_amdgcn_s_barrier();                                                                    \
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")

constant int squares[8] = {0, 1, 4, 9, 16, 25, 36, 49};
constant int cubes[8] = {0, 1, 8, 27, 64, 125, 216, 343};
constant int doubles[8] = {0, 2, 4, 6, 8, 10, 12, 14};
global int counts[8], totals[8], others[8];
global char flags[3], marks[3];
global int *global kept;

kernel void reads(global int *out, int shift) {
  out[ID] = cubes[ID % 8 + shift]; // reads
}

kernel void writes(global int *out, int shift) {
  if (ID < 8)
    totals[ID + shift] = ID; // writes
}

kernel void updates(global int *out, int shift) {
  __atomic_fetch_add(&totals[ID % 8 + shift], 1, __ATOMIC_RELAXED); // updates
}

// Each wave has one address. The first wave's is always right.
kernel void uniform(global int *out, int shift) {
  out[ID] = cubes[__builtin_amdgcn_readfirstlane(ID / 64) * (7 + shift)]; // uniform
}

// No access shows which variable is meant.
kernel void alone(global int *out, int shift) {
  int last = squares[7u ^ 15u * shift]; // alone
  out[ID] = last + cubes[ID % 8];
}

__attribute__((noinline)) int element(const int *table, int i) {
  return table[i]; // passed
}

kernel void passed(global int *out, int shift) {
  out[ID] = element(counts, ID % 8) + element(others, ID % 8) + element(totals, ID % 8 + shift);
}

kernel void walks(global int *out, int shift) {
  int sum = 0;
  for (constant int *p = cubes, *end = p + 1 + ID % 8 + shift; p < end; p++)
    sum += *p; // walks
  out[ID] = sum;
}

// Compilers fold these offsets, so that each address starts out in a neighbour.
kernel void folded(global int *out, int shift) {
  long i = ID % 8 + shift;
  out[ID] = (cubes - 8)[i + 8 + out[ID]] + (squares + 8)[out[ID] - 1 - i] + (doubles - 1)[i + 1 + out[ID]];
}

kernel void chooses(global int *out, int shift) {
  constant int *table = ID & 8 ? squares : cubes;
  out[ID] = table[ID % 8];
}

kernel void hops(global int *out, int shift) {
  unsigned long first = (unsigned long)squares, distance = (unsigned long)cubes - first;
  out[ID] = ((constant int *)(first + distance * (out[ID] + ID / 8 % 2)))[ID % 8];
}

// These are updated by whole words, which they share.
kernel void narrow(global int *out, int shift) {
  __atomic_fetch_or(&flags[ID % 3], 1, __ATOMIC_RELAXED);
  __atomic_fetch_or(&marks[ID % 3], 2, __ATOMIC_RELAXED);
}

kernel void keeps(global int *out, int shift) {
  if (ID == 0)
    kept = totals + 3;
}

kernel void parts(global int *out, local int *keys, local int *values, int4 shifts) {
  local int own[64];
  own[ID + shifts.x] = ID;
  keys[ID + shifts.y] = 100 * ID;
  values[ID + shifts.z] = 10000 * ID;
  BARRIER;
  out[ID] = own[63 - ID] + keys[63 - ID + shifts.w] + values[63 - ID];
}
